"""The Fieller bootstrap: resamples within arms and strata, through the usual estimator."""

import numpy as np

from liftwise import progress
from liftwise.errors import InputError
from liftwise.randomized.adjustment import random_buckets
from liftwise.randomized.cupac import Cut
from liftwise.randomized.requests import Grouped
from liftwise.randomized.summary import Survey
from liftwise.stats.bootstrap import resampled_sums
from liftwise.stats.moments import Moments

DEFAULT_DRAWS = 2000
_BUCKETS = 4096
_MOST_CELL_DRAWS = 2_000_000


def bootstrap_cut(survey: Survey, draws: int) -> Cut:
    counts = survey.counts
    if counts.size * draws > _MOST_CELL_DRAWS:
        raise InputError(
            f"{draws:,} `draws` of {counts.size:,} groups of arm and stratum is past the limit of "
            f"{_MOST_CELL_DRAWS:,} for the bootstrap. Use fewer, or the default `interval`."
        )
    if counts.shape[1] > 1 and (counts == 1).any():
        raise InputError(
            "A stratum with one unit in an arm cannot be resampled; use the default `interval`."
        )
    return random_buckets(survey.units, max(256, _BUCKETS // counts.shape[1]))


def resample(grouped: Grouped, arms: int, draws: int, seed: int) -> Moments:
    """Moments with the batch axes (draw, arm, stratum)."""
    progress.step("Resampling")
    sums, strata = grouped.moments.sums, grouped.strata
    drawn = np.zeros((draws, arms, strata.max() + 1, sums.shape[-1]))
    rng = np.random.default_rng(seed)
    for arm, stratum in sorted(
        set(zip(grouped.codes[:, 0].tolist(), strata.tolist(), strict=True))
    ):
        own = (grouped.codes[:, 0] == arm) & (strata == stratum) & (grouped.moments.n > 0)
        if own.any():
            drawn[:, arm, stratum] = resampled_sums(sums[own], draws, rng)
    return grouped.moments.with_sums(drawn)
