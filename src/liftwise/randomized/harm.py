"""The canary's warning: harm that the verdict is too cautious to see in a small arm.

A small arm of a skewed metric usually lacks the few large values, so the verdict discounts its
shortfall heavily. Yet chance has a short reach on that side, and the pooled t can be held against
it. That also flags an arm with the same mean from fewer buyers, so it only warns.
"""

from collections.abc import Iterator

import numpy as np

from liftwise import wording
from liftwise.decisions.verdict import Goals
from liftwise.randomized.effects import Fit, fit_samples
from liftwise.randomized.inference import is_testable
from liftwise.randomized.readings import Evidence
from liftwise.results import Check
from liftwise.stats.distributions import pearson_score
from liftwise.stats.multiple import holm

# Of the estimate. Below the first, the verdict's own rule allows for all of it. Skew beyond the
# second comes from a few extreme units, which say little of the short tail.
_LEAST_SKEW, _MOST_SKEW = 0.3, 1.0
_UNEQUAL = 1.5


def harm(evidence: Evidence, goals: Goals) -> list[Check]:
    """The primary metric is one family of tests, and all others together are a second."""
    sizes = evidence.summary.counts.sum(axis=1)
    if sizes.max() < _UNEQUAL * sizes.min():
        return []
    samples = [sample for sample in evidence.overall() if not sample.measure.metric.quantile]
    families: dict[bool, list[tuple[float, str]]] = {True: [], False: []}
    for fit in fit_samples(samples, evidence.summary, evidence.inference):
        name = fit.sample.measure.name
        direction = -1 if name in goals.lower_is_better else 1
        for place, p in _p_values(fit, direction):
            families[name == goals.primary].append((p, _finding(fit, place, evidence)))
    findings = [
        finding
        for family in families.values()
        for (_, finding), p in zip(family, holm([p for p, _ in family]), strict=True)
        if p < goals.alpha
    ]
    if not findings:
        return []
    message = (
        f"{wording.joined(findings[:5])}{' and more' if len(findings) > 5 else ''}. Chance seldom "
        "does that, though the interval is wide for a small arm of a skewed metric. Look into it "
        "before you ramp up."
    )
    return [Check("harm", "warn", message)]


def _p_values(fit: Fit, direction: int) -> Iterator[tuple[int, float]]:
    """For each arm whose harm would lie in the short tail, its place and a two-sided p-value."""
    raw, pooled = fit.estimated.raw, fit.estimated.adjusted.pooled
    if pooled is None:
        return
    skews, gains = direction * pooled.skew, direction * pooled.t
    for place in np.flatnonzero(is_testable(raw) & (skews > _LEAST_SKEW)).tolist():
        score = pearson_score(gains[place], min(skews[place], _MOST_SKEW))
        rule = fit.inference.bounds(raw.control.n[place] + raw.treated.n[place] - 2)
        yield place, float(rule.tail(direction * np.minimum(score, 0)))


def _finding(fit: Fit, place: int, evidence: Evidence) -> str:
    name, estimate = fit.sample.measure.name, fit.estimated.adjusted[place]
    change = wording.amount(
        float(estimate.effect), rate=name in evidence.summary.rates, signed=True
    )
    if np.isfinite(estimate.lift):
        change = wording.percent(float(estimate.lift), signed=True)
    return f"{wording.quoted(evidence.compared[place])} may be harming {name} ({change})"
