"""The sets of units that the others predict best, found by growing good sets one unit at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from liftwise.stats.arrays import Array

#: About this many sets of four are tried in a step. Larger sets cost more, so fewer are.
_TRIED = 12_000


def grown_sets(
    required: Array, eligible: Array, largest: int, scores: Callable[[Array], Array]
) -> Iterator[tuple[Array, Array]]:
    """For each size up to the largest, the sets that were tried, and their scores.

    `scores` gives sets x criteria, lower being better. The best sets by each criterion are grown.
    """
    sets, optional = required[None], np.setdiff1d(eligible, required)
    for size in range(len(required), largest + 1):
        if size:
            scored = scores(sets)
            yield sets, scored
            width = _TRIED * min(4 / size, 1) ** 2 / max(len(optional), 1) / scored.shape[1]
            sets = sets[np.unique(np.argsort(scored, axis=0, kind="stable")[: int(width) + 1])]
        if size < largest:
            sets = _with_one_more(sets, optional)


def _with_one_more(sets: Array, units: Array) -> Array:
    rows, added = np.repeat(sets, len(units), axis=0), np.tile(units, len(sets))[:, None]
    is_new = (rows != added).all(axis=1)
    return np.unique(np.sort(np.hstack([rows, added])[is_new], axis=1), axis=0)
