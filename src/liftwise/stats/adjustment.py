"""How much of a covariate's arm difference to take off the effect: CUPED's theta."""

import numpy as np

from liftwise.stats.arms import DENOMINATOR, INDEX, NUMERATOR, Comparison
from liftwise.stats.arrays import Array, divide, root
from liftwise.stats.estimate import Estimate, map_matrix
from liftwise.stats.moments import Moments

_COLLINEAR = 1e-10
# An arm's own slope gets half the weight when it rests on this many effective units.
_HALF_TRUST = 20


def pooled_scatter(cells: Moments) -> Array:
    """Scatter of (linearised metric, covariates...) with the arms merged, within strata."""
    merged = cells.total(-2)
    mean = merged.total(-1).mean
    linearise = np.zeros((*mean.shape[:-1], 1, 1)) + np.delete(np.eye(cells.size - 1), 1, axis=0)
    linearise[..., 0, NUMERATOR] = divide(1, mean[..., DENOMINATOR], otherwise=0.0)
    linearise[..., 0, DENOMINATOR] = -mean[..., NUMERATOR] * linearise[..., 0, NUMERATOR] ** 2
    return map_matrix(linearise, merged.scatter.sum(-3))


def regression_slopes(scatter: Array) -> Array:
    """Least-squares slopes of the first variable on the rest, ignoring collinear directions."""
    scale = divide(1, root(np.diagonal(scatter)[1:]), otherwise=0.0)
    correlations = scatter[1:, 1:] * scale * scale[:, None]
    inverse = np.linalg.pinv(correlations, rcond=_COLLINEAR, hermitian=True)
    return np.asarray(scale * (inverse @ (scale * scatter[0, 1:])))


def pooled_theta(cells: Moments) -> Array:
    """cov(Y, X) / var(X) over all arms together (Deng et al. 2013)."""
    scatter = pooled_scatter(cells)
    return divide(scatter[..., 0, 1], scatter[..., 1, 1], otherwise=0.0)[..., None]


def correlation(cells: Moments) -> Array:
    scatter = pooled_scatter(cells)
    return divide(scatter[..., 0, 1], root(scatter[..., 0, 0] * scatter[..., 1, 1]))


def best_theta(estimate: Estimate) -> Array:
    """The theta that minimises the effect's variance (Deng et al. 2023)."""
    return divide(estimate.cov[..., 0, INDEX], estimate.cov[..., INDEX, INDEX], otherwise=0.0)


def stable_theta(comparison: Comparison, cells: Moments) -> Array:
    """The variance-minimising theta, drawn towards the pooled one when an arm is too small.

    That theta leans on the smaller arm's slope. In a skewed covariate a handful of units set the
    slope, and fitting them hides their noise instead of removing it.
    """
    estimate, everyone = comparison.estimate, cells.total((-2, -1))
    smaller = np.minimum(comparison.control.n, comparison.treated.n)
    cubes = everyone.cubes
    if cubes is None:  # the arms are equal, and so are the two thetas
        return best_theta(estimate)
    spread = everyone.scatter[..., INDEX, INDEX]
    skew_squared = divide(everyone.n * cubes[..., INDEX, INDEX, INDEX] ** 2, spread**3, 0.0)
    effective = smaller / (1 + skew_squared[..., None])
    shared = best_theta(estimate.pooled or estimate)
    return np.asarray(
        shared + (best_theta(estimate) - shared) * effective / (effective + _HALF_TRUST)
    )


def adjust(estimate: Estimate, theta: Array) -> tuple[Estimate, Array]:
    """The adjusted estimate, and the theta used: none if the index is constant or is the metric."""
    variance, cov = estimate.cov[..., 0, 0], estimate.cov
    left = variance - 2 * theta * cov[..., 0, INDEX] + theta**2 * cov[..., INDEX, INDEX]
    theta = np.where((cov[..., INDEX, INDEX] > 0) & (left > _COLLINEAR * variance), theta, 0.0)
    return estimate.subtract(INDEX, theta), theta
