"""The Fieller bootstrap: resamples within arms and strata, through the usual estimator."""

import numpy as np

from liftwise import runs
from liftwise.errors import InputError
from liftwise.randomized.requests import Axis, random_buckets
from liftwise.stats.arrays import Array
from liftwise.stats.bootstrap import resampled_sums
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.tables.units import UnitTable

DEFAULT_DRAWS = 2000
_BUCKETS = 4096
_MOST_CELL_DRAWS = 2_000_000


def bootstrap_buckets(units: UnitTable, counts: Array, draws: int) -> Axis:
    """What is resampled. `counts` are the units by (arm, stratum)."""
    if counts.size * draws > _MOST_CELL_DRAWS:
        raise InputError(
            f"{draws:,} `draws` of {counts.size:,} groups of arm and stratum is past the limit of "
            f"{_MOST_CELL_DRAWS:,} for the bootstrap. Use fewer, or the default `interval`."
        )
    if counts.shape[1] > 1 and (counts == 1).any():
        raise InputError(
            "A stratum with one unit in an arm cannot be resampled; use the default `interval`."
        )
    return random_buckets(units, max(256, _BUCKETS // counts.shape[1]))


def resample(buckets: GroupedMoments, arms: int, draws: int, seed: int) -> Moments:
    """Moments with the batch axes (draw, arm, stratum)."""
    runs.step("Resampling")
    sums, of_arm, strata = buckets.moments.sums, buckets.code("arm"), buckets.place("stratum")
    drawn = np.zeros((draws, arms, strata.max() + 1, sums.shape[-1]))
    rng = np.random.default_rng(seed)
    for arm, stratum in np.ndindex(drawn.shape[1:3]):
        own = (of_arm == arm) & (strata == stratum) & (buckets.moments.n > 0)
        if own.any():
            drawn[:, arm, stratum] = resampled_sums(sums[own], draws, rng)
    return buckets.cells(arms).with_sums(drawn)
