"""What the past tests show together, and the running test's effect with that bias taken off."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise.randomized.inference import Inference, is_testable
from liftwise.randomized.surrogates.scoring import Scored
from liftwise.results import Reading
from liftwise.results.surrogate import PooledBias
from liftwise.stats.arms import compare
from liftwise.stats.arrays import Array
from liftwise.stats.distributions import t_quantile
from liftwise.stats.estimate import map_matrix
from liftwise.stats.pooling import Pooled, pool
from liftwise.stats.surrogacy import widened

# A small test's error is itself unsure, so it is stretched to Student's at about the alarm's tail.
_TAIL = 0.001


@dataclass(frozen=True)
class PastBias:
    """The effect on the prediction less that on the outcome, averaged over past comparisons."""

    pooled: Pooled
    estimate: float
    #: Its variance from the past tests' units and from their spread, but not from history.
    variance: float
    #: How it moves with the coefficients that history gave.
    gradient: Array
    coefficient_cov: Array

    @classmethod
    def of(cls, tests: Sequence[Scored]) -> "PastBias | None":
        """None if no comparison has a measurable error."""
        parts = [part for part in map(_biases, tests) if len(part[0])]
        if not parts:
            return None
        from scipy.linalg import block_diag

        values, blocks, gradients = zip(*parts, strict=True)
        biases, own, gradient = np.concatenate(values), block_diag(*blocks), np.vstack(gradients)
        shared = tests[0].error.coefficient_cov  # one history lies behind them all
        pooled = pool(biases, own + map_matrix(gradient, shared))
        weights = pooled.weights
        variance = weights @ own @ weights + pooled.spread * weights @ weights
        return cls(pooled, float(weights @ biases), float(variance), weights @ gradient, shared)

    def summary(self) -> PooledBias:
        model = self.gradient @ self.coefficient_cov @ self.gradient
        return PooledBias(
            comparisons=len(self.pooled.weights),
            estimate=self.estimate,
            se=float(np.sqrt(self.variance + model)),
            p_value=self.pooled.mean_p,
            spread=float(np.sqrt(self.pooled.spread)),
            spread_p_value=self.pooled.spread_p,
        )

    def validated(self, scored: Scored, inference: Inference) -> list[Reading]:
        """For each arm but the control. The bias's error takes the place of the units' own."""
        gradients = scored.model_gradients(scored.cells("prediction"))
        gradients[:, 0] -= self.gradient  # what history got wrong in both cancels
        effect_alone, weights = np.diag([1.0, 0.0]), self.pooled.weights
        spread = self.pooled.spread * (1 + weights @ weights)
        noise = self.variance + self.pooled.spread - spread
        readings = []
        for estimates, gradient in zip(scored.estimates(), gradients, strict=True):
            added = map_matrix(gradient, self.coefficient_cov) + noise * effect_alone
            wider = widened(estimates.naive, added, scored.error.df)
            wider = widened(wider, spread * effect_alone, max(len(weights) - 1, 1))
            readings.append(inference.read(estimates.unadjusted, wider.shifted(-self.estimate)))
        return readings


def _biases(test: Scored) -> tuple[Array, Array, Array]:
    """One test's biases, their covariance from its own units, and their gradients."""
    cells = test.cells("bias")
    raw = compare(cells)
    kept = np.flatnonzero(is_testable(raw))
    raw, gradients = raw[kept], test.model_gradients(cells)[kept, 0]
    bias = raw.estimate
    errors = np.maximum(bias.se, (bias.pooled or bias).se)
    errors = errors * t_quantile(_TAIL, bias.df) / t_quantile(_TAIL)
    control = np.sqrt(raw.control.variance)  # the arms of one test share it
    cov = np.outer(control, control)
    np.fill_diagonal(cov, errors**2)
    return bias.effect, cov, gradients
