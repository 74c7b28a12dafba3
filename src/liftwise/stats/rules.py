"""Decision rules: which t statistics are too extreme to be chance.

A rule gives critical values and the p-value that matches them, so an interval excludes zero
exactly when the p-value is below its level.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from liftwise.stats.arrays import Array, divide
from liftwise.stats.distributions import t_quantile, two_sided_p
from liftwise.stats.estimate import Estimate


class Rule(ABC):
    @abstractmethod
    def critical(self, alpha: float) -> tuple[Array, Array]:
        """The lowest and highest t that are accepted."""

    @abstractmethod
    def p_value(self, estimate: Estimate) -> Array:
        """The two-sided p-value of no effect."""

    def pooled_critical(self, alpha: float) -> tuple[Array, Array] | None:
        """If given, a side rejects only when the pooled-variance t is beyond its limit too."""
        return None


@dataclass(frozen=True)
class Tabulated(Rule):
    """A rule worked out for a whole batch of estimates at one level, to be read one by one."""

    #: (..., 5): the critical values, the pooled ones, and the p-value.
    table: Array

    @classmethod
    def of(cls, rule: Rule, estimate: Estimate, alpha: float) -> "Tabulated":
        pooled = rule.pooled_critical(alpha) or (np.inf, -np.inf)
        columns = np.broadcast_arrays(*rule.critical(alpha), *pooled, rule.p_value(estimate))
        return cls(np.stack(columns, axis=-1))

    def __getitem__(self, batch_index: tuple[int, ...]) -> "Tabulated":
        return Tabulated(self.table[batch_index])

    def critical(self, alpha: float) -> tuple[Array, Array]:
        return self.table[..., 0], self.table[..., 1]

    def pooled_critical(self, alpha: float) -> tuple[Array, Array]:
        return self.table[..., 2], self.table[..., 3]

    def p_value(self, estimate: Estimate) -> Array:
        return self.table[..., 4]


class Bounds(Rule):
    """A rule that needs only the t statistic."""

    @abstractmethod
    def tail(self, t: Array) -> Array:
        """The two-sided p-value of a t statistic. Its sign may matter."""

    def p_value(self, estimate: Estimate) -> Array:
        return self.tail(estimate.t)


@dataclass(frozen=True)
class Student(Bounds):
    df: Array | float = np.inf

    def multiplier(self, alpha: float) -> Array:
        """How many standard errors an interval reaches to either side."""
        return -t_quantile(alpha / 2, self.df)

    def critical(self, alpha: float) -> tuple[Array, Array]:
        q = self.multiplier(alpha)
        return -q, q

    def tail(self, t: Array) -> Array:
        return two_sided_p(t, self.df)


@dataclass(frozen=True)
class Stretched(Bounds):
    """A rule for a standard error that is known to be too small by a factor."""

    base: Bounds
    factor: Array

    def critical(self, alpha: float) -> tuple[Array, Array]:
        low, high = self.base.critical(alpha)
        return np.asarray(low * self.factor), np.asarray(high * self.factor)

    def tail(self, t: Array) -> Array:
        return self.base.tail(t / self.factor)


# Skew beyond the first of these comes from a few extreme units, which a small arm seldom holds.
# Correcting for units that it lacks would find gains that are not there. So on the side that the
# skew points to, the correction goes further only as far as the arms themselves show that skew;
# on the other, the pooled-variance t takes over. Past the second, Hall's curve turns back.
_SAFE_SKEW, _MOST_SKEW = 0.3, 0.8


@dataclass(frozen=True)
class SkewCorrected(Rule):
    """Bounds that are moved by Hall's (1992) transformation for the effect's skewness."""

    base: Bounds
    #: From both arms' residuals pooled, and from each arm's own.
    skew: Array
    own_skew: Array | float = 0.0
    #: Where the pooled-variance t must agree on both sides, whatever the skew.
    is_guarded: Array | bool = False

    def critical(self, alpha: float) -> tuple[Array, Array]:
        low, high = self.base.critical(alpha)
        return _hall_inverse(low, self._capped(-1)), _hall_inverse(high, self._capped(1))

    def pooled_critical(self, alpha: float) -> tuple[Array, Array]:
        low, high = self.base.critical(alpha)
        return (
            np.where(self._needs_pooled(-1), low, np.inf),
            np.where(self._needs_pooled(1), high, -np.inf),
        )

    def p_value(self, estimate: Estimate) -> Array:
        below, above = (self._evidence(estimate, side) for side in (-1, 1))
        return self.base.tail(np.where(above > below, above, -below))

    def _evidence(self, estimate: Estimate, side: int) -> Array:
        """How far the corrected t reaches to this side; zero if it lies on the other."""
        beyond = side * _hall(estimate.t, self._capped(side))
        pooled = np.minimum(beyond, side * (estimate.pooled or estimate).t)
        return np.asarray(np.maximum(np.where(self._needs_pooled(side), pooled, beyond), 0))

    def _capped(self, side: int) -> Array:
        """The skew to correct for in the upper tail (1) or the lower (-1)."""
        most = np.clip(side * self.own_skew, _SAFE_SKEW, _MOST_SKEW)
        return np.asarray(side * np.clip(side * self.skew, -_SAFE_SKEW, most))

    def _needs_pooled(self, side: int) -> Array:
        return np.asarray((side * self.skew < -_SAFE_SKEW) | self.is_guarded)


def _hall(t: Array, skew: Array) -> Array:
    return np.asarray(t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6)


def _hall_inverse(x: Array, skew: Array) -> Array:
    # (3 / k) (cbrt(1 + k (x - k/6)) - 1), rearranged so that it holds at k = 0.
    shifted = x - skew / 6
    cube_root = np.cbrt(1 + skew * shifted)
    return np.asarray(3 * shifted / (cube_root**2 + cube_root + 1))


@dataclass(frozen=True)
class Resampled(Rule):
    """The distribution of t over bootstrap resamples."""

    sorted_draws: Array

    def critical(self, alpha: float) -> tuple[Array, Array]:
        padded = np.concatenate([[-np.inf], self.sorted_draws, [np.inf]])
        rank = math.ceil(round(alpha / 2 * (len(self.sorted_draws) + 1), 9)) - 1
        return padded[rank], padded[-1 - rank]

    def p_value(self, estimate: Estimate) -> Array:
        count = len(self.sorted_draws)
        below = np.searchsorted(self.sorted_draws, estimate.t, side="right")
        above = count - np.searchsorted(self.sorted_draws, estimate.t, side="left")
        return np.asarray(np.minimum(divide(2 * (1 + np.minimum(below, above)), count + 1), 1))
