"""What a test on a prediction S of the outcome Y = S + e leaves out, after Duan et al. (2021).

An observation is a row or an event that gets a prediction. A unit's value is the sum over its own.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from liftwise.results.surrogate import VarianceParts
from liftwise.stats.arms import DENOMINATOR, stratum_weights
from liftwise.stats.arrays import Array, divide
from liftwise.stats.contrasts import against_control
from liftwise.stats.estimate import Estimate, map_matrix
from liftwise.stats.moments import Moments

_COLLINEAR = 1e-10


@dataclass(frozen=True)
class PredictionError:
    mse: float
    #: The covariance of the errors of two observations of one unit.
    shared: float
    #: The covariance of the coefficients that correct the prediction.
    coefficient_cov: Array
    #: The degrees of freedom with which these were measured.
    df: float = math.inf

    def of_units(self, counts: Array, squared_counts: Array) -> Array:
        """Units' error variances, added up, from the sums of their sizes and squared sizes."""
        return np.asarray(self.mse * counts + self.shared * (squared_counts - counts))


def correction(gram: Array, cross: Array, unit_scores: Array) -> tuple[Array, Array]:
    """The regression of out-of-fold errors e on terms A, and its sandwich covariance.

    The arguments are A'A, A'e, and the sum over units of the outer square of each unit's A'e.
    """
    scale = divide(1, np.sqrt(np.diagonal(gram)), otherwise=0.0)
    scales = scale * scale[:, None]
    inverse = scales * np.linalg.pinv(gram * scales, rcond=_COLLINEAR, hermitian=True)
    return inverse @ cross, map_matrix(inverse, unit_scores)


def _unit_weights(cells: Moments) -> tuple[Array, Array]:
    """What one unit counts for in the control's and the other arm's average: (arms, strata)."""
    weights = stratum_weights(cells, against_control(len(cells.n)))

    def side(arm: Moments) -> Array:
        denominator = (weights * arm.mean[..., DENOMINATOR]).sum(-1, keepdims=True)
        return divide(weights, arm.n * denominator, otherwise=0.0)

    return side(cells[:1, :]), side(cells[1:, :])


def error_covariance(cells: Moments, variances: Array) -> Array:
    """What the units' own errors add to the covariance of each arm's (effect, baseline).

    `cells` and `variances`, which are sums over units, have the axes (arm, stratum).
    """
    control, treated = _unit_weights(cells)
    before, after = (control**2 * variances[:1]).sum(-1), (treated**2 * variances[1:]).sum(-1)
    return np.stack([before + after, -before, -before, before], axis=-1).reshape(-1, 2, 2)


def model_gradients(cells: Moments, terms: Array) -> Array:
    """How each arm's (effect, baseline) move with the coefficients that history gave.

    `terms` are the sums of A by (arm, stratum, term).
    """
    control, treated = _unit_weights(cells)
    baseline = control @ terms[0]
    difference = np.einsum("as,ask->ak", treated, terms[1:]) - baseline
    return np.stack([difference, baseline], axis=1)


def widened(estimate: Estimate, added: Array, df: float) -> Estimate:
    """The estimate with independent noise in its (effect, baseline), measured with `df`."""
    extra = np.zeros_like(estimate.cov)
    extra[..., :2, :2] = added
    if estimate.parts is None:
        return replace(estimate, cov=estimate.cov + extra)
    covs, dfs = estimate.parts
    wider = Estimate.from_parts(
        estimate.value,
        np.concatenate([covs, extra[..., None, :, :]], axis=-3),
        np.concatenate([dfs, np.full_like(dfs[..., :1], df)], axis=-1),
    )
    pooled = estimate.pooled and widened(estimate.pooled, added, df)
    return replace(wider, third=estimate.third, pooled=pooled)


def traffic_for(parts: VarianceParts, variance: float) -> float | None:
    """The multiple of today's units that gets there. Only history shrinks the model term."""
    room = variance - parts.model
    return (parts.sampling + parts.error) / room if room > 0 else None


def r2_for(parts: VarianceParts, variance: float, r2: float) -> float | None:
    """The R2 at which the same naive result would have this corrected variance."""
    if variance <= parts.sampling or r2 <= 0 or not parts.error + parts.model:
        return None
    share_kept = (variance - parts.sampling) / (parts.error + parts.model)
    return r2 / (r2 + share_kept * (1 - r2))


def joint_p(*tests: Array) -> float | None:
    """One p-value for all tests of surrogacy: Bonferroni, with an equal level for each family."""
    families = [p[~np.isnan(p)] for p in tests if not np.isnan(p).all()]
    if not families:
        return None
    return min(1.0, len(families) * min(float(p.min()) * len(p) for p in families))
