"""Placebo splits of units, each read out by the estimator and the rules of `ab`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import runs, wording
from liftwise.decisions.false_positives import Draws, error_rates
from liftwise.randomized.cuped import Index
from liftwise.randomized.inference import Estimated, Inference, estimate, is_testable
from liftwise.randomized.splits import random_splits
from liftwise.results.aa import ErrorRates
from liftwise.specs.aa import AaSpec
from liftwise.stats.arms import DENOMINATOR, NUMERATOR
from liftwise.stats.arrays import Array, divide
from liftwise.stats.dunnett import Bonferroni, Dunnett
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.stats.power import Outcome
from liftwise.stats.sequential import Look


@dataclass(frozen=True)
class PlaceboMetric:
    """One metric, ready to be split at random."""

    name: str
    index: Index
    #: What was taken off its values before they were summed.
    level: float
    buckets: GroupedMoments
    #: None if it does not vary.
    outcome: Outcome | None
    #: The change to plant, in the metric's units.
    change: float


@dataclass(frozen=True)
class Splits:
    """What one block of splits showed."""

    placebos: Draws
    planted: Draws | None
    variance_reductions: Array
    #: If another interval is being tried, where the default one found an effect.
    found_by_default: Array | None
    #: In a monitored test with a planted effect, the share of the units used when it stopped.
    used: Array | None = None


def plausible_counts(size: int, shares: Array) -> list[float]:
    """Arms as unequal as chance often makes them, which is what `ab` would meet."""
    control, *others = (size * shares).tolist()
    return [control + 3 * math.sqrt(control), *others]


def split_at_random(
    metrics: Sequence[PlaceboMetric], spec: AaSpec, shares: Array, draws: int
) -> list[ErrorRates]:
    inference, blocks = Inference(spec.alpha, spec.interval), []
    smallest_arm = int(shares[1:].argmin()) + 1
    if spec.looks:
        inference = replace(inference, look=Look(1.0))
    level, read = level_for_each(shares, inference), _watch if spec.looks else _read
    buckets = [metric.buckets for metric in metrics]
    for cells in random_splits(buckets, shares, draws, spec.seed, spec.looks):
        runs.stop_if_cancelled()
        pairs = zip(metrics, cells, strict=True)
        blocks.append([read(metric, own, inference, smallest_arm, level) for metric, own in pairs])
    return list(map(rates_of, metrics, zip(*blocks, strict=True)))


def _read(
    metric: PlaceboMetric, cells: Moments, inference: Inference, arm: int, level: float
) -> Splits:
    """`arm` gets the planted change, and it is the one whose coverage is counted.

    An arm is significant if its p-value is below `level`.
    """
    outcome = metric.outcome

    def draws(estimated: Estimated, lift: float | None = None) -> Draws:
        p_values, own = _p_values(inference, estimated), estimated[:, arm - 1]
        significant = p_values < level
        if lift is None:
            found = np.asarray(significant.any(axis=1))
        else:
            found = significant[:, arm - 1] & (own.adjusted.effect * metric.change > 0)
        return Draws(p_values, found, covers(inference, own, lift or 0.0), own.adjusted.lift)

    estimated = estimate(cells, metric.level, metric.index.is_pooled)
    placebos, lifted, by_default = draws(estimated), None, None
    if inference.interval != "auto":
        by_default = np.any(
            _p_values(replace(inference, interval="auto"), estimated) < level, axis=1
        )
    if outcome and metric.change:
        moved = planted(cells, arm, outcome, metric.change, metric.level)
        lift = float(divide(metric.change, abs(outcome.baseline)))
        lifted = draws(estimate(moved, metric.level, metric.index.is_pooled), lift)
    return Splits(placebos, lifted, estimated.variance_reduction, by_default)


def _watch(
    metric: PlaceboMetric, running: Moments, inference: Inference, arm: int, level: float
) -> Splits:
    """Reads each split at every look. The planted change is taken for a gain."""
    count, direction = len(running.n), -1 if metric.change < 0 else 1
    looks = [
        _read(metric, running[place], replace(inference, look=Look(share, direction)), arm, level)
        for place, share in enumerate(np.arange(1, count + 1) / count)
    ]
    lifted = [look.planted for look in looks if look.planted]
    by_default = [look.found_by_default for look in looks if look.found_by_default is not None]
    return Splits(
        _at_any([look.placebos for look in looks]),
        _at_any(lifted) if lifted else None,
        looks[-1].variance_reductions,
        np.any(by_default, axis=0) if by_default else None,
        (_stops(lifted) + 1) / count if lifted else None,
    )


def _stops(looks: Sequence[Draws]) -> Array:
    """For each draw, the first look that found an effect, or else the last."""
    found = np.array([look.found for look in looks])
    return np.where(found.any(axis=0), found.argmax(axis=0), len(looks) - 1)


def _at_any(looks: Sequence[Draws]) -> Draws:
    """Found at any look, covered at every one, and with the lift as it was on stopping."""
    stops = _stops(looks)
    return Draws(
        np.fmin.reduce([look.p_values for look in looks]),
        np.any([look.found for look in looks], axis=0),
        np.fmin.reduce([look.covered for look in looks]),
        np.array([look.lifts for look in looks])[stops, np.arange(len(stops))],
    )


def rates_of(metric: PlaceboMetric, blocks: Sequence[Splits]) -> ErrorRates:
    placebos = Draws.joined([block.placebos for block in blocks])
    lifted = [block.planted for block in blocks if block.planted]
    by_default = [block.found_by_default for block in blocks if block.found_by_default is not None]
    reductions = np.concatenate([block.variance_reductions for block in blocks])
    reductions = reductions[np.isfinite(reductions)]
    used = [block.used for block in blocks if block.used is not None]
    with_effect = Draws.joined(lifted) if lifted else None
    return replace(
        error_rates(metric.name, metric.index.method, placebos, with_effect, len(placebos.found)),
        variance_reduction=float(np.median(reductions)) if len(reductions) else None,
        default_rate=float(np.concatenate(by_default).mean()) if by_default else None,
        share_used=float(np.concatenate(used).mean()) if used else None,
    )


def planted(cells: Moments, arm: int, outcome: Outcome, change: float, level: float) -> Moments:
    """The moments had one arm's mean moved by `change`, and its spread as the outcome's does."""
    spread = outcome.spread(change)
    matrix = np.eye(cells.size)[1:]
    matrix[NUMERATOR, 1 + NUMERATOR] = spread
    matrix[NUMERATOR, 1 + DENOMINATOR] = change + (1 - spread) * (outcome.baseline - level)
    sums = cells.sums.copy()
    sums[:, arm] = cells[:, arm, :].project(matrix).sums
    return cells.with_sums(sums)


def _p_values(inference: Inference, estimated: Estimated) -> Array:
    raw, adjusted = estimated.raw, estimated.adjusted
    return np.where(is_testable(raw), inference.rule(raw, adjusted).p_value(adjusted), np.nan)


def level_for_each(shares: Array, inference: Inference) -> float:
    """For each arm, as `ab` shares it among them."""
    if len(shares) == 2 or inference.look:
        return Bonferroni(len(shares) - 1).level(inference.alpha)
    return Dunnett(shares[1:] / (shares[0] + shares[1:])).level(inference.alpha)


def covers(inference: Inference, estimated: Estimated, lift: float) -> Array:
    """For each draw, 1 if the lift's confidence set holds `lift`; NaN if there is no set."""
    raw, adjusted = estimated.raw, estimated.adjusted
    exists = is_testable(raw) & np.isfinite(adjusted.lift) & math.isfinite(lift)
    if not exists.any():
        return np.full(exists.shape, np.nan)
    if inference.interval in ("auto", "fieller"):  # the set is the lifts that the rule accepts
        held = inference.rule(raw, adjusted).p_value(adjusted.beyond_lift(lift)) >= inference.alpha
    else:
        sets = (inference.read(raw[draw], adjusted[draw]).lift_set for draw in range(len(exists)))
        held = np.array([any(low <= lift <= high for low, high in pieces or ()) for pieces in sets])
    return np.where(exists, held, np.nan)


def advice(spec: AaSpec, rate: ErrorRates, shares: Array) -> str:
    """What to change if the false positives are too many."""
    if rate.default_rate is not None and rate.default_rate < (rate.false_positive_rate or 0):
        return (
            "Use the default, `interval='auto'`, which corrects for skew: on the same splits it "
            f"gave {wording.percent(rate.default_rate)}."
        )
    remedies = {
        "split more evenly": shares.max() > 1.5 * shares.min(),
        "cap the largest values with `cap=0.99`": spec.cap is None,
        "use `adjust='auto'`": spec.adjust == "cuped",
        "test more units": True,
    }
    applicable = [remedy for remedy, applies in remedies.items() if applies]
    return f"A few units drive the metric: {wording.joined(applicable, 'or')}."
