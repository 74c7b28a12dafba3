"""Compares randomized arms: from their moments to an Estimate.

Every metric is a ratio of totals. A mean has the denominator 1, and a clustered mean is a ratio
of sums, so the moments are always those of (numerator, denominator, covariate index).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array, divide
from liftwise.stats.contrasts import Contrasts, against_control
from liftwise.stats.distributions import two_sided_p
from liftwise.stats.estimate import Estimate, map_matrix, map_tensor
from liftwise.stats.moments import Moments

NUMERATOR, DENOMINATOR, INDEX = range(3)

# A variance this far below the size of the sums that gave it is rounding error.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Side:
    """The arm or arms on one side of a comparison, over the strata that hold all of them."""

    n: Array
    #: As many equal units as would measure the noise as well: less than n if denominators differ.
    effective_n: Array
    #: The share of the noise that residuals miss, because units pull the ratio to themselves.
    leverage: Array
    #: This side's share of the variance of the effect.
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


def stratum_weights(cells: Moments, contrasts: Contrasts) -> Array:
    """For each comparison, each stratum's share of the units in strata that hold all its arms.

    A stratum's share is divided among its stretches by their precision, nt nc / (nt + nc). By
    size, the few treated units of a ramp's first stretch would drown the rest in their noise.
    """
    counts = cells.n[..., contrasts.arms, :]
    shared = (counts > 0).all(-2)
    sizes = cells.n.sum(-2, keepdims=True) * shared
    if cells.parents is not None:
        variances = divide(contrasts.coefficients[..., None] ** 2, counts, otherwise=0.0).sum(-2)
        precisions = divide(shared, variances, otherwise=0.0)
        size, precision = (_among_siblings(part, cells.parents) for part in (sizes, precisions))
        sizes = size * divide(precisions, precision, otherwise=0.0)
    return divide(sizes, sizes.sum(-1, keepdims=True), otherwise=0.0)


def _among_siblings(values: Array, parents: Array) -> Array:
    """For each stretch along the last axis, the total over all stretches of its stratum."""
    totals = np.zeros_like(values)
    np.add.at(totals.T, parents, values.T)
    return totals[..., parents]


def compare(
    cells: Moments,
    level: Array | float = 0.0,
    slopes: ArrayLike = 1.0,
    contrasts: Contrasts | None = None,
) -> Comparison:
    """Contrasts of the arms' ratios, averaged over strata by `stratum_weights`.

    `cells` has the batch axes (..., arm, stratum), and the result (..., comparison). By default
    each arm is compared with the first. `level` is what was taken off the metric before summing.
    `slopes` turn each arm's ratio into the metric's units, where the ratio is only a stand-in, as
    for a quantile.

    Variances are Welch's, on the ratios as the delta method linearises them (Deng, Knoblich and
    Lu 2018).
    """
    counts = cells.n
    contrasts = contrasts or against_control(counts.shape[-2])
    weights = stratum_weights(cells, contrasts)
    shared = weights > 0
    slopes = np.broadcast_to(slopes, counts.shape[:-1])
    terms = zip(
        contrasts.arms.T, contrasts.coefficients.T, contrasts.baseline_weights.T, strict=True
    )
    arms = [_Arm(cells, weights, level, slopes, *term) for term in terms]

    own_error = reduce(np.logical_and, [arm.n > 1 for arm in arms], shared)
    paired, pairs = _spread_of_strata(_total(arm.deviation for arm in arms), weights, ~own_error)
    weights = weights * own_error
    parts = [arm.covariances(weights) for arm in arms]
    covs = np.concatenate([*parts, paired[..., None, :, :]], axis=-3)
    dfs = [np.broadcast_to(arm.n - 1, weights.shape) for arm in arms]
    dfs.append(np.maximum(pairs - 1, 1)[..., None])

    value = _total(arm.value for arm in arms)
    value[..., 1] += level
    estimate = Estimate.from_parts(value, covs, np.concatenate(dfs, axis=-1))
    controls = sum(arm.sign < 0 for arm in arms)
    return Comparison(
        _with_pooled(estimate, arms, weights, paired),
        _side(arms[:controls], parts[:controls], shared),
        _side(arms[controls:], parts[controls:], shared),
    )


def _total(arrays: Iterable[Array]) -> Array:
    return reduce(np.add, arrays)


class _Arm:
    """One term of each contrast. Its ratio is linearised, to give each stratum's contribution."""

    def __init__(
        self,
        cells: Moments,
        weights: Array,
        level: Array | float,
        slopes: Array,
        arm: Array,
        coefficient: Array,
        baseline_weight: Array,
    ) -> None:
        arm = arm[:1] if (arm == arm[0]).all() else arm  # a shared control is worked out once
        self.cells = cells = cells[..., arm, :]
        self.n, self.sign, slope = cells.n, np.sign(coefficient[0]), slopes[..., arm]
        # How the arm's (ratio, index) enter (effect, baseline, index difference).
        entry = np.zeros((len(coefficient), 1, 3, 2))
        entry[:, 0, 0, 0] = entry[:, 0, 2, 1] = coefficient
        entry[:, 0, 1, 0] = baseline_weight
        means, scatter = cells.mean, cells.scatter
        mean = (weights[..., None] * means).sum(-2)
        ratio = divide(mean[..., NUMERATOR], mean[..., DENOMINATOR])
        in_baseline = baseline_weight * ratio if self.sign < 0 else np.zeros_like(ratio)
        self.value = np.stack(
            [coefficient * ratio, in_baseline, coefficient * mean[..., INDEX]], -1
        )

        gradient = np.zeros((*ratio.shape, 1, 2, 3))
        gradient[..., 0, 0, NUMERATOR] = divide(slope, mean[..., DENOMINATOR])
        gradient[..., 0, 0, DENOMINATOR] = -ratio * gradient[..., 0, 0, NUMERATOR]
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


def _side(arms: Sequence[_Arm], covariances: Sequence[Array], shared: Array) -> Side:
    n, first, second, *third = (
        _total((arm.cells.power_sum(DENOMINATOR, power) * shared).sum(-1) for arm in arms)
        for power in range(arms[0].cells.order + 1)
    )
    kish = divide(first**2, second, otherwise=0.0)
    variance = _total(covariances)[..., 0, 0].sum(-1)
    if not third:
        return Side(n, kish, divide(1, kish), variance)
    # Noise is weighted by squared size, so Kish's (1965) count is too kind to very unequal units.
    effective = divide(first * second, third[0], otherwise=0.0)
    return Side(n, effective, 2 * divide(1, effective) - divide(1, kish), variance)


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
    estimate: Estimate, arms: Sequence[_Arm], weights: Array, paired: Array
) -> Estimate:
    """With Student's pooled variance beside Welch's, and the third cumulants under each."""
    n = _total(arm.n for arm in arms)
    per_unit = [divide(1, arm.n, otherwise=0.0) for arm in arms]
    factor = divide(weights**2 * _total(per_unit), n - len(arms), otherwise=0.0)
    cov = (factor[..., None, None] * _total(arm.scatter for arm in arms)).sum(-3) + paired
    pooled = Estimate(estimate.value, cov)
    cubes = [arm.cubes for arm in arms if arm.cubes is not None]
    if not cubes:
        return replace(estimate, pooled=pooled)

    def over_strata(factor: Array, cubes: Array) -> Array:
        return np.asarray(((weights**3 * factor)[..., None, None, None] * cubes).sum(-4))

    own = _total(map(over_strata, [share**3 for share in per_unit], cubes))
    # A control's residuals enter the effect negated, so they are negated back to be pooled.
    all_cubes = _total(arm.sign * part for arm, part in zip(arms, cubes, strict=True))
    imbalance = _total(arm.sign * share**2 for arm, share in zip(arms, per_unit, strict=True))
    pooled = replace(pooled, third=over_strata(divide(imbalance, n, otherwise=0.0), all_cubes))
    return replace(estimate, third=own, pooled=pooled)


def imbalance_p(estimate: Estimate) -> Array:
    """The p-value that a quantity differs by arm, by the larger of the Welch and pooled errors.

    Either error alone raises false alarms when one arm is small and the quantity skewed.
    """
    se = np.maximum(estimate.se, (estimate.pooled or estimate).se)
    p = two_sided_p(divide(estimate.effect, se), estimate.df)
    differs = np.abs(estimate.effect) > 1e-9 * (1 + np.abs(estimate.baseline))
    return np.where(se > 0, p, np.where(differs, 0.0, np.nan))
