"""From one Estimate and a rule to the numbers that a reader sees."""

import math
from dataclasses import replace
from functools import partial

from liftwise import wording
from liftwise.results import Interval, Reading
from liftwise.stats import delta
from liftwise.stats.arrays import Array, finite
from liftwise.stats.estimate import Estimate
from liftwise.stats.fieller import fieller_set
from liftwise.stats.rules import Rule

_LINEARISED = ("delta", "delta-bc", "edgeworth")
# Above this value of Fieller's g, the delta interval is visibly off.
_NOTICEABLE_G = 0.05


def read(estimate: Estimate, rule: Rule, alpha: float, interval: str = "fieller") -> Reading:
    """The effect, its interval and p-value, and the lift with its confidence set."""
    lift = finite(estimate.lift)
    point = partial(
        Reading, baseline=finite(estimate.baseline), estimate=finite(estimate.effect), lift=lift
    )
    if not estimate.se > 0:
        return point(note="The error cannot be measured, so there is no p-value.")

    limits = _floats(rule.critical(alpha))
    pooled = rule.pooled_critical(alpha)
    pooled_limits = _floats(pooled) if pooled else None
    tested = partial(
        point,
        se=float(estimate.se),
        ci=_absolute_interval(estimate, limits, pooled_limits),
        p_value=finite(rule.p_value(estimate)),
    )
    if lift is None:
        return tested(note="The baseline is zero, so there is no finite lift.")

    lift_set = fieller_set(estimate, limits, pooled_limits)
    if interval in _LINEARISED:
        return _with_linearised_lift(tested(), estimate, limits, interval, lift_set)
    unbounded = any(math.isinf(end) for piece in lift_set for end in piece)
    note = "The baseline is too near zero to bound the lift; read the absolute effect."
    return tested(lift_set=lift_set or None, note=note if unbounded else None)


def _floats(limits: tuple[Array, Array]) -> Interval:
    return float(limits[0]), float(limits[1])


def _absolute_interval(
    estimate: Estimate, limits: Interval, pooled_limits: Interval | None
) -> Interval:
    below, above = (limit * float(estimate.se) for limit in limits)
    if pooled_limits and estimate.pooled:
        pooled_se = float(estimate.pooled.se)
        below = min(below, pooled_limits[0] * pooled_se)
        above = max(above, pooled_limits[1] * pooled_se)
    return float(estimate.effect) - above, float(estimate.effect) - below


def _with_linearised_lift(
    reading: Reading,
    estimate: Estimate,
    limits: Interval,
    interval: str,
    fieller: tuple[Interval, ...],
) -> Reading:
    g = limits[1] ** 2 * estimate.cov[1, 1] / estimate.baseline**2
    note = f"The baseline is noisy, and Fieller's set differs: {wording.lifts(fieller)}."
    bias = delta.lift_bias(estimate) if interval == "delta-bc" else 0.0
    if interval == "edgeworth":
        limits = delta.edgeworth_limits(estimate, limits[1])
    low, high = delta.delta_interval(estimate, limits, shift=bias)
    reading = replace(reading, lift=float(estimate.lift) - bias, lift_set=((low, high),))
    if fieller and reading.ci and (low <= 0 <= high) != (reading.ci[0] <= 0 <= reading.ci[1]):
        ends = (fieller[0][0], high) if estimate.effect > 0 else (low, fieller[-1][1])
        note = "The lift's end nearer zero is Fieller's, so that it agrees with the p-value."
        return replace(reading, lift_set=(ends,), note=note)
    return replace(reading, note=note if g > _NOTICEABLE_G else None)
