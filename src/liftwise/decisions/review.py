"""From past lifts to their review. It reads no file, so any store of results can feed it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Verdict
from liftwise.results.review import (
    FEWEST_TESTS,
    ONLY_METRIC,
    MetricReview,
    PastLift,
    ReviewedLift,
    ReviewResult,
)
from liftwise.specs.review import ReviewSpec
from liftwise.stats.dunnett import Dunnett
from liftwise.stats.mixture import SHARED_CONTROL, Estimates
from liftwise.stats.shrinkage import DRAWS, Posterior, Prior


@dataclass(frozen=True)
class Experience:
    """What past tests say about the next one on the same metric."""

    tests: int
    #: `prior.shrink(lift, se)` reads one more lift, in a few milliseconds.
    prior: Prior
    #: As in `MetricReview`: below zero if lower is better.
    effect_to_plan: float | None
    #: The past lifts themselves, shrunk, by test and arm.
    shrunk: Mapping[tuple[str, str | None], float]


def experience(lifts: Iterable[PastLift], metric: str, alpha: float = 0.05) -> Experience | None:
    """None with too few tests of the metric."""
    tests = _grouped((past for past in lifts if past.metric == metric), lambda past: past.test)
    if len(tests) < FEWEST_TESTS:
        return None
    posterior = Posterior(_estimates(tests))
    gain = posterior.typical_gain(_direction(tests[0][0]), alpha)
    arms = [(past.test, past.arm) for test in tests for past in test]
    shrunk = {arm: own.lift for arm, own in zip(arms, posterior.each(alpha), strict=True)}
    return Experience(len(tests), posterior.prior, gain, shrunk)


def review(lifts: Sequence[PastLift], spec: ReviewSpec) -> ReviewResult:
    """Each metric is reviewed alone. Of `spec` it reads `confidence`, `draws` and `seed`."""
    if not lifts:
        raise InputError("There is no test with a lift and a standard error to review.")
    reviewed: dict[PastLift, ReviewedLift] = {}
    metrics = []
    for of_metric in _grouped(lifts, lambda past: past.metric):
        tests = _grouped(of_metric, lambda past: past.test)
        arms, metric = _review_metric(tests, spec)
        reviewed.update(zip((past for test in tests for past in test), arms, strict=True))
        metrics.append(metric)
    knows_shipped = any(past.shipped is not None for past in lifts)
    return ReviewResult(
        spec=spec,
        verdict=Verdict("inconclusive", _sentence(metrics[0], knows_shipped, spec.confidence)),
        tests=tuple(reviewed[past] for past in lifts),
        metrics=tuple(metrics),
        knows_shipped=knows_shipped,
    )


def _review_metric(
    tests: Sequence[Sequence[PastLift]], spec: ReviewSpec
) -> tuple[list[ReviewedLift], MetricReview]:
    arms = [arm for test in tests for arm in _judged(test, spec.alpha)]
    wins, direction = len({arm.test for arm in arms if arm.won}), _direction(arms[0])
    shipped = np.array([bool(arm.shipped) for arm in arms])
    metric = MetricReview(
        metric=arms[0].metric,
        lower_is_better=arms[0].lower_is_better,
        tests=len(tests),
        wins=wins,
        win_rate=wins / len(tests),
        shipped=int(shipped.sum()),
        claimed_total=float(sum(arm.lift for arm in arms if arm.shipped)),
    )
    if len(tests) < FEWEST_TESTS:
        return arms, metric

    posterior = Posterior(_estimates(tests), spec.draws or DRAWS, spec.seed)
    arms = [
        replace(
            arm,
            shrunk_lift=shrunk.lift,
            shrunk_interval=shrunk.interval,
            chance_better=shrunk.chance_better(arm.lower_is_better),
        )
        for arm, shrunk in zip(arms, posterior.each(spec.alpha), strict=True)
    ]
    total = posterior.total(shipped, spec.alpha)
    return arms, replace(
        metric,
        shrunk_total=total.lift,
        shrunk_total_interval=total.interval,
        effect_to_plan=posterior.typical_gain(direction, spec.alpha),
    )


def _judged(test: Sequence[PastLift], alpha: float) -> list[ReviewedLift]:
    critical, direction = _critical(len(test), alpha), _direction(test[0])
    winners = [
        past
        for past in test
        if (direction * past.lift > critical * past.se if past.won is None else past.won)
    ]
    best = max(winners, key=lambda past: direction * past.lift, default=None)
    return [
        replace(
            ReviewedLift(**vars(past)),
            won=past in winners,
            shipped=past is best if past.shipped is None else past.shipped,
        )
        for past in test
    ]


@cache
def _critical(arms: int, alpha: float) -> float:
    level = alpha if arms == 1 else Dunnett(np.full(arms, SHARED_CONTROL)).level(alpha)
    return float(-ndtri(level / 2))


def _direction(past: PastLift) -> int:
    return -1 if past.lower_is_better else 1


def _grouped(lifts: Iterable[PastLift], key: Callable[[PastLift], str]) -> list[list[PastLift]]:
    groups = defaultdict(list)
    for past in lifts:
        groups[key(past)].append(past)
    return list(groups.values())


def _estimates(tests: Sequence[Sequence[PastLift]]) -> Estimates:
    lift, se = np.array([(past.lift, past.se) for test in tests for past in test]).T
    return Estimates(lift, se, np.repeat(np.arange(len(tests)), list(map(len, tests))))


def _sentence(metric: MetricReview, knows_shipped: bool, confidence: float) -> str:
    on = "" if metric.metric == ONLY_METRIC else f"On {metric.metric}, "
    won = f"{on}{metric.wins:,} of {wording.counted(metric.tests, 'test')} won."
    claims = "What was shipped claims" if knows_shipped else "The winners claim"
    claim = f"{claims} {wording.percent(metric.claimed_total, signed=True)} in all"
    if not metric.shipped:
        return f"{won} Nothing was shipped." if knows_shipped else won
    if metric.shrunk_total_interval is None:
        return (
            f"{won} {claim}. Part of that is likely to be luck, and it takes {FEWEST_TESTS} tests "
            "to say how much."
        )
    return (
        f"{won} {claim}; the honest total is {wording.percent(metric.shrunk_total, signed=True)} "
        f"({wording.level(confidence)} interval {wording.lifts([metric.shrunk_total_interval])})."
    )
