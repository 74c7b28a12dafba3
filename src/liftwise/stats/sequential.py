"""Bounds that hold however often a test is looked at, and however long it overruns.

With t the share of the planned units that has been measured, two bounds share each side's level:

- The planned bound, z >= c max(sqrt(t), 1 / sqrt(t)), is O'Brien and Fleming's (1979) up to t = 1
  and its mirror image afterwards. It keeps most of the power of a single look.
- The normal mixture (Waudby-Smith et al. 2024) is wider at t = 1, but far narrower long before and
  after. It stops harm early, and keeps intervals shrinking through an overrun.

Neither needs a record of earlier looks.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array
from liftwise.stats.distributions import normal_quantile, t_cdf
from liftwise.stats.search import bisect

# The shares of a side's level for (the planned bound, the mixture). For a gain they add up to one.
_FOR_GAIN = 0.98, 0.02
# Siegmund (1985): a walk that is seen in steps passes a bound by this many steps' deviations.
_OVERSHOOT = 0.5826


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
    return float(t_cdf((z - bound * math.sqrt(share)) / math.sqrt(1 - share)))
