"""Intervals for the lift from its linear approximation (Deng, Knoblich and Lu 2018)."""

import math

import numpy as np

from liftwise.results import Interval
from liftwise.stats.distributions import t_cdf
from liftwise.stats.estimate import Estimate
from liftwise.stats.search import bisect


def lift_se(estimate: Estimate) -> float:
    return float(estimate.beyond_lift(estimate.lift).se / abs(estimate.baseline))


def lift_bias(estimate: Estimate) -> float:
    """How far the ratio of two estimates overshoots the true ratio, on average."""
    cov, baseline = estimate.cov, estimate.baseline
    return float((estimate.lift * cov[1, 1] - np.sign(baseline) * cov[0, 1]) / baseline**2)


def delta_interval(estimate: Estimate, limits: Interval, shift: float = 0.0) -> Interval:
    centre, se = float(estimate.lift) + shift, lift_se(estimate)
    return centre - limits[1] * se, centre - limits[0] * se


def edgeworth_limits(estimate: Estimate, q: float) -> Interval:
    """Quantiles of the one-term Edgeworth expansion, at the tail areas that -q and q cut off."""
    skew = float(estimate.beyond_lift(estimate.lift).skew)
    return _lower_quantile(-q, skew), -_lower_quantile(-q, -skew)


def _lower_quantile(z: float, skew: float) -> float:
    """The expansion need not be monotone, so take its first crossing on the way out from zero."""
    target = float(t_cdf(z))

    def is_above(t: float) -> bool:
        density = math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
        return float(t_cdf(t)) - skew * (t * t - 1) * density / 6 > target

    outer = 0.0
    while is_above(outer):
        outer -= 0.25
    return bisect(is_above, outer, outer + 0.25)[0]
