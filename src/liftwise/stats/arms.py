"""Compares randomized arms: from their moments to an Estimate.

Every metric is a ratio of totals. A mean has the denominator 1, and a clustered mean is a ratio
of sums, so the moments are always those of (numerator, denominator, covariate index).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array, divide
from liftwise.stats.distributions import two_sided_p
from liftwise.stats.estimate import Estimate, map_matrix, map_tensor
from liftwise.stats.moments import Moments

NUMERATOR, DENOMINATOR, INDEX = range(3)

# A variance this far below the size of the sums that gave it is rounding error.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Side:
    """One arm of a comparison, over the strata that hold both arms."""

    n: Array
    #: As many equal units as would measure the noise as well: less than n if denominators differ.
    effective_n: Array
    #: The share of the noise that residuals miss, because units pull the ratio to themselves.
    leverage: Array
    ratio: Array
    #: This arm's share of the variance of the effect.
    variance: Array


@dataclass(frozen=True)
class Comparison:
    """The estimate is (effect, baseline, the index's arm difference)."""

    estimate: Estimate
    control: Side
    treated: Side

    def __getitem__(self, index: Any) -> "Comparison":
        control, treated = (
            Side(*(np.asarray(field[index]) for field in vars(side).values()))
            for side in (self.control, self.treated)
        )
        return Comparison(self.estimate[index], control, treated)


def stratum_weights(counts: Array) -> Array:
    """For each arm but the control, the share of each stratum among those that hold both."""
    shared = (counts[..., :1, :] > 0) & (counts[..., 1:, :] > 0)
    sizes = counts.sum(-2, keepdims=True) * shared
    return divide(sizes, sizes.sum(-1, keepdims=True), otherwise=0.0)


def compare(cells: Moments, level: Array | float = 0.0, slopes: ArrayLike = 1.0) -> Comparison:
    """Each arm against the control, averaged over strata by their size.

    `cells` has the batch axes (..., arm, stratum), with the control first; the result has
    (..., other arms). `level` is what was taken off the metric before summing. `slopes` turn each
    arm's ratio into the metric's units, where the ratio is only a stand-in, as for a quantile.
    """
    counts = cells.n
    weights = stratum_weights(counts)
    shared = weights > 0
    slope = np.broadcast_to(slopes, counts.shape[:-1])
    control = _Arm(cells[..., :1, :], weights, level, slope[..., :1], _CONTROL)
    treated = _Arm(cells[..., 1:, :], weights, level, slope[..., 1:], _TREATED)

    own_error = shared & (control.n > 1) & (treated.n > 1)
    paired, pairs = _spread_of_strata(control.deviation + treated.deviation, weights, ~own_error)
    weights = weights * own_error
    parts = [arm.covariances(weights) for arm in (control, treated)]
    covs = np.concatenate([*parts, paired[..., None, :, :]], axis=-3)
    dfs = [np.broadcast_to(arm.n - 1, weights.shape) for arm in (control, treated)]
    dfs.append(np.maximum(pairs - 1, 1)[..., None])
    effect = treated.ratio - control.ratio
    value = np.stack([effect, control.ratio + level, treated.index - control.index], axis=-1)
    estimate = Estimate.from_parts(value, covs, np.concatenate(dfs, axis=-1))
    return Comparison(
        _with_pooled(estimate, control, treated, weights, paired),
        *(arm.side(part, shared) for arm, part in zip((control, treated), parts, strict=True)),
    )


# How an arm's (ratio, index) enter (effect, baseline, index difference).
_CONTROL = np.array([[-1.0, 0], [1, 0], [0, -1]])
_TREATED = np.array([[1.0, 0], [0, 0], [0, 1]])


class _Arm:
    """One arm's ratio, linearised: each stratum's contribution to the estimate."""

    def __init__(
        self, cells: Moments, weights: Array, level: Array | float, slope: Array, entry: Array
    ) -> None:
        self.cells, self.n = cells, cells.n
        means, scatter = cells.mean, cells.scatter
        mean = (weights[..., None] * means).sum(-2)
        self.ratio = divide(mean[..., NUMERATOR], mean[..., DENOMINATOR])
        self.index = mean[..., INDEX]

        gradient = np.zeros((*self.ratio.shape, 1, 2, 3))
        gradient[..., 0, 0, NUMERATOR] = divide(slope, mean[..., DENOMINATOR])
        gradient[..., 0, 0, DENOMINATOR] = -self.ratio * gradient[..., 0, 0, NUMERATOR]
        gradient[..., 0, 1, INDEX] = 1
        self.deviation = (entry @ gradient @ (means - mean[..., None, :])[..., None])[..., 0]

        products = np.abs(cells.products)
        products[..., 0, 0] += _ROUNDING * np.square(level)[..., None] * products[..., 1, 1] / 100
        size = np.diagonal(map_matrix(np.abs(gradient), products), axis1=-2, axis2=-1)
        varies = np.diagonal(map_matrix(gradient, scatter), axis1=-2, axis2=-1) > _ROUNDING * size
        influence = entry @ np.where(varies[..., None], gradient, 0.0)
        self.scatter = map_matrix(influence, scatter)
        cubes = cells.cubes
        self.cubes = None if cubes is None else map_tensor(influence, cubes)

    def covariances(self, weights: Array) -> Array:
        factor = divide(weights**2, self.n * (self.n - 1), otherwise=0.0)
        return np.asarray(factor[..., None, None] * self.scatter)

    def side(self, covariances: Array, shared: Array) -> Side:
        n, first, second, *third = (
            (self.cells.power_sum(DENOMINATOR, power) * shared).sum(-1)
            for power in range(self.cells.order + 1)
        )
        kish = divide(first**2, second, otherwise=0.0)
        variance = covariances[..., 0, 0].sum(-1)
        if not third:
            return Side(n, kish, divide(1, kish), self.ratio, variance)
        # Noise is weighted by squared size, so Kish's count is too kind to very unequal units.
        effective = divide(first * second, third[0], otherwise=0.0)
        leverage = 2 * divide(1, effective) - divide(1, kish)
        return Side(n, effective, leverage, self.ratio, variance)


def _spread_of_strata(deviations: Array, weights: Array, thin: Array) -> tuple[Array, Array]:
    """Strata with one unit in an arm (paired days) take their error from how they differ."""
    weights = weights * thin
    count = np.count_nonzero(weights, axis=-1)
    deviations = np.where(weights[..., None] > 0, deviations, 0.0)
    centre = divide((weights[..., None] * deviations).sum(-2), weights.sum(-1)[..., None], 0.0)
    spread = weights[..., None] * (deviations - (centre * (count > 1)[..., None])[..., None, :])
    factor = np.maximum(count, 1) / np.maximum(count - 1, 1)
    return factor[..., None, None] * (np.swapaxes(spread, -1, -2) @ spread), count


def _with_pooled(
    estimate: Estimate, control: _Arm, treated: _Arm, weights: Array, paired: Array
) -> Estimate:
    n = control.n + treated.n
    per_control, per_treated = (divide(1, arm.n, otherwise=0.0) for arm in (control, treated))
    factor = divide(weights**2 * (per_control + per_treated), n - 2, otherwise=0.0)
    cov = (factor[..., None, None] * (control.scatter + treated.scatter)).sum(-3) + paired
    pooled = Estimate(estimate.value, cov)
    if control.cubes is None or treated.cubes is None:
        return replace(estimate, pooled=pooled)

    def summed(factor: Array, cubes: Array) -> Array:
        return np.asarray(((weights**3 * factor)[..., None, None, None] * cubes).sum(-4))

    own = summed(per_control**3, control.cubes) + summed(per_treated**3, treated.cubes)
    # The control's residuals enter the effect negated, so they are negated back to be pooled.
    imbalance = divide(per_treated**2 - per_control**2, n, otherwise=0.0)
    pooled = replace(pooled, third=summed(imbalance, treated.cubes - control.cubes))
    return replace(estimate, third=own, pooled=pooled)


def imbalance_p(estimate: Estimate) -> Array:
    """The p-value that a quantity differs by arm, by the larger of the Welch and pooled errors.

    Either error alone raises false alarms when one arm is small and the quantity skewed.
    """
    se = np.maximum(estimate.se, (estimate.pooled or estimate).se)
    p = two_sided_p(divide(estimate.effect, se), estimate.df)
    differs = np.abs(estimate.effect) > 1e-9 * (1 + np.abs(estimate.baseline))
    return np.where(se > 0, p, np.where(differs, 0.0, np.nan))
