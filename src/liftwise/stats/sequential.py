"""Bounds that hold however often a test is looked at, and however long it overruns.

With t the share of the planned units that has been measured, two bounds share each side's level:

- The planned bound, z >= c max(sqrt(t), 1 / sqrt(t)), is O'Brien and Fleming's (1979) up to t = 1
  and its mirror image afterwards. It keeps most of the power of a single look.
- The normal mixture (Waudby-Smith et al. 2024) is wider at t = 1, but far narrower long before and
  after. It stops harm early, and keeps intervals shrinking through an overrun.

Neither needs a record of earlier looks.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array
from liftwise.stats.distributions import normal_quantile, t_cdf
from liftwise.stats.rules import Bounds
from liftwise.stats.search import bisect

# The shares of a side's level for (the planned bound, the mixture). For a gain they add up to one.
_FOR_GAIN = 0.98, 0.02
# For harm they overlap. By t = 2 the mixture has spent only a third of its level, mostly on paths
# that cross the planned bound too; a test integrates the two together.
_FOR_HARM, _FOR_LATE_HARM, _LATE = (0.75, 1.0), (0.75, 0.02), 2
# While units' values still grow, t does not measure the information, and a bound that dips at
# t = 1 could be met there day after day.
_WHILE_GROWING = 0.0, 1.0
# Siegmund (1985): a walk that is seen in steps passes a bound by this many steps' deviations.
_OVERSHOOT = 0.5826


@dataclass(frozen=True)
class Look:
    """Where one metric stands in a test that may be read at any time."""

    #: The units that have been measured, over the number that was planned.
    share: float
    #: 1 if a rise is a gain, and -1 if a fall is.
    direction: int = 1
    #: Whether units that are already counted go on adding to their values.
    is_growing: bool = False

    def shares_of_level(self, side: int) -> tuple[float, float]:
        if self.is_growing:
            return _WHILE_GROWING
        if side == self.direction:
            return _FOR_GAIN
        return _FOR_HARM if self.share <= _LATE else _FOR_LATE_HARM


@dataclass(frozen=True)
class Sequential(Bounds):
    """Wallace's z^2 = (df - 1/2) log(1 + t^2 / df) carries the bounds to Student's distribution."""

    df: Array | float
    look: Look
    #: The level at which the mixture is narrowest at the planned size.
    tuned_for: float

    def critical(self, alpha: float) -> tuple[Array, Array]:
        z_squared, df = (self._bound(side, alpha) ** 2 for side in (-1, 1)), self._df
        low, high = (np.sqrt(df * np.expm1(np.minimum(z2 / (df - 0.5), 100))) for z2 in z_squared)
        return np.asarray(-low), np.asarray(high)

    def tail(self, t: Array) -> Array:
        z, u = np.sqrt((self._df - 0.5) * np.log1p(t**2 / self._df)), self._precision
        planned = _planned_p(z / self._widening)
        mixture = math.sqrt(1 + u) * np.exp(-(z**2) * u / (2 * (1 + u)))

        def on_side(side: int) -> Array:
            for_planned, for_mixture = self.look.shares_of_level(side)
            return np.asarray(
                np.minimum(planned / for_planned if for_planned else 1, mixture / for_mixture)
            )

        return np.asarray(np.minimum(np.where(t > 0, on_side(1), on_side(-1)), 1))

    def _bound(self, side: int, alpha: float) -> float:
        (for_planned, for_mixture), u = self.look.shares_of_level(side), self._precision
        mixture = math.sqrt((1 + 1 / u) * math.log((1 + u) / (for_mixture * alpha) ** 2))
        if not for_planned:
            return mixture
        return min(_planned_constant(for_planned * alpha) * self._widening, mixture)

    @property
    def _widening(self) -> float:
        return math.sqrt(max(self.look.share, 1 / self.look.share))

    @property
    def _precision(self) -> float:
        u = 1.0
        for _ in range(40):  # the root of u - log(1 + u) = -2 log(alpha)
            u = math.log1p(u) - 2 * math.log(self.tuned_for)
        return u * self.look.share

    @property
    def _df(self) -> Array:
        return np.asarray(np.clip(self.df, 1, 1e15))


def _planned_p(c: ArrayLike) -> Array:
    """Twice the chance that Brownian motion W ever reaches c max(1, t).

    Given W(1) = w < c, the stretches before and after t = 1 are independent, and each reaches it
    with the chance exp(-2c (c - w)). Integrating over w gives 3 Q(c) - exp(4c^2) Q(3c).
    """
    from scipy import special

    c = np.minimum(c, 100)
    return np.asarray(2 * (3 * special.ndtr(-c) - np.exp(4 * c**2 + special.log_ndtr(-3 * c))))


@lru_cache(maxsize=256)
def _planned_constant(alpha: float) -> float:
    return bisect(lambda c: bool(_planned_p(c) <= alpha), 0.0, 40.0)[1]


def final_bound(alpha: float) -> float:
    """The z that a gain must reach at the planned size."""
    return _planned_constant(_FOR_GAIN[0] * alpha)


def power_over_looks(final_power: float, bound: float, looks: int) -> float:
    """The chance of a gain at any of so many even looks, from the chance at the last of them.

    By reflection, it adds the paths that crossed earlier and fell back (Siegmund 1985).
    """
    from scipy import special

    if not 0 < final_power < 1:
        return final_power
    drift, raised = bound + normal_quantile(final_power), bound + _OVERSHOOT / math.sqrt(looks)
    fell_back = math.exp(2 * drift * raised + special.log_ndtr(bound - 2 * raised - drift))
    return min(final_power + fell_back, 1.0)


def chance_of_crossing(z: float, share: float, bound: float) -> float:
    """The chance that today's z will be past a bound at the planned size, on a flat prior."""
    if share >= 1:
        return float(z >= bound * math.sqrt(share))
    return float(t_cdf((z - bound * math.sqrt(share)) / math.sqrt(1 - share)))
