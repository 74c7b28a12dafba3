"""The Estimate: where every design ends and every interval begins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array, divide, root


@dataclass(frozen=True)
class Estimate:
    """The vector (effect, baseline, ...) with its sampling distribution.

    Arrays may have leading batch axes, for thousands of draws at once. NaN marks what is
    undefined. Only `value` and `cov` are needed; the rest sharpens small-sample inference.
    """

    value: Array
    cov: Array
    df: Array | float = np.inf
    #: Third cumulants of the vector.
    third: Array | None = None
    #: The same estimate, had both arms' residuals come from one distribution.
    pooled: "Estimate | None" = None
    #: The independent parts that `cov` sums, and the degrees of freedom of each. With them, `df`
    #: follows the effect through adjustments.
    parts: tuple[Array, Array] | None = None

    @classmethod
    def from_parts(cls, value: Array, covs: Array, dfs: Array) -> Self:
        return cls(value, covs.sum(-3), satterthwaite(covs[..., 0, 0], dfs), parts=(covs, dfs))

    @classmethod
    def of(
        cls,
        effect: float,
        baseline: float,
        *,
        variance: float,
        baseline_variance: float,
        covariance: float,
        df: float = np.inf,
    ) -> Self:
        cov = [[variance, covariance], [covariance, baseline_variance]]
        return cls(np.array([effect, baseline], float), np.array(cov, float), df)

    def __getitem__(self, index: Any) -> "Estimate":
        """The index counts from the first batch axis."""
        return Estimate(
            self.value[index],
            self.cov[index],
            np.asarray(np.asarray(self.df)[index]) if np.ndim(self.df) else self.df,
            None if self.third is None else self.third[index],
            None if self.pooled is None else self.pooled[index],
            None if self.parts is None else (self.parts[0][index], self.parts[1][index]),
        )

    @property
    def effect(self) -> Array:
        return self.value[..., 0]

    @property
    def baseline(self) -> Array:
        return self.value[..., 1]

    @cached_property
    def se(self) -> Array:
        return root(self.cov[..., 0, 0])

    @property
    def lift(self) -> Array:
        return divide(self.effect, np.abs(self.baseline))

    @property
    def skew(self) -> Array:
        """Skewness of the effect's sampling distribution; zero if it was not measured."""
        third = 0.0 if self.third is None else self.third[..., 0, 0, 0]
        return divide(third, self.se**3, otherwise=0.0)

    @property
    def t(self) -> Array:
        return divide(self.effect, self.se)

    def subtract(self, component: int, times: ArrayLike) -> "Estimate":
        """The estimate whose effect is this one's, less a multiple of another component.

        With a covariate's arm difference this is CUPED. With the baseline and a lift r it is
        Fieller's N - rD, whose mean is zero when r is the true lift.
        """
        size = self.value.shape[-1]
        matrix = np.zeros((*np.shape(times), size, size)) + np.eye(size)
        matrix[..., 0, component] = np.negative(times)
        return self._transform(matrix)

    def combined(self, weights: Sequence[float]) -> "Estimate":
        """The estimate of a weighted sum of the first components, such as an arm's own mean."""
        row, first = np.asarray(weights, float), slice(len(weights))
        value, cov = self.value[..., first] @ row, self.cov[..., first, first] @ row @ row
        third = (
            None if self.third is None else self.third[..., first, first, first] @ row @ row @ row
        )
        return Estimate(
            np.asarray(value)[..., None],
            np.asarray(cov)[..., None, None],
            third=None if third is None else np.asarray(third)[..., None, None, None],
        )

    def shifted(self, change: ArrayLike) -> "Estimate":
        """The estimate with a known amount added to its effect."""
        value = self.value.copy()
        value[..., 0] += change
        return replace(self, value=value, pooled=self.pooled and replace(self.pooled, value=value))

    def beyond_lift(self, lift: ArrayLike) -> "Estimate":
        """The part of the effect that a relative lift of this size does not account for."""
        return self.subtract(1, np.where(self.baseline < 0, -1, 1) * np.asarray(lift))

    def _transform(self, matrix: Array) -> "Estimate":
        value = (matrix @ self.value[..., None])[..., 0]
        if self.parts is None:
            mapped = Estimate(value, map_matrix(matrix, self.cov), self.df)
        else:
            covs = map_matrix(matrix[..., None, :, :], self.parts[0])
            mapped = Estimate.from_parts(value, covs, self.parts[1])
        return replace(
            mapped,
            third=None if self.third is None else map_tensor(matrix, self.third),
            pooled=None if self.pooled is None else self.pooled._transform(matrix),
        )


def satterthwaite(variances: Array, dfs: Array) -> Array:
    """The degrees of freedom of a sum of independent variance estimates, along the last axis."""
    return divide(variances.sum(-1) ** 2, divide(variances**2, dfs, otherwise=0.0).sum(-1))


def map_matrix(matrix: Array, second: Array) -> Array:
    """Second moments of `matrix @ x`, from those of x."""
    return np.asarray(matrix @ second @ np.swapaxes(matrix, -1, -2))


def map_tensor(matrix: Array, third: Array) -> Array:
    """Third moments of `matrix @ x`, from those of x."""
    inner = map_matrix(matrix[..., None, :, :], third)
    return np.asarray(np.einsum("...ai,...ibc->...abc", matrix, inner))
