"""Random splits without rows: an arm's moments are its assignment weights times bucket sums."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from liftwise.errors import InputError
from liftwise.randomized.requests import Axis, random_buckets
from liftwise.stats.arrays import Array
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.tables.units import UnitTable

_USUAL_BUCKETS, _MOST_BUCKETS = 1 << 14, 1 << 17
_BUCKETS_IN_SMALLEST_ARM = 300
_MOST_METRIC_BUCKETS = 1 << 21
_SHORT_LOT_SHARE = 0.004
_MOST_CELL_DRAWS = 5_000_000
# Blocks: of (draw, arm, stratum) cells for inference, and of weights that fit the cache.
_BLOCK_CELLS, _BLOCK_SUMS, _BLOCK_WEIGHTS = 1 << 15, 1 << 23, 1 << 17


def split_buckets(
    units: UnitTable, counts: Array, shares: Array, draws: int, looks: int = 0
) -> Axis:
    """Enough buckets that even the smallest arm is drawn from hundreds.

    `counts` are the units by (arm, stratum).
    """
    groups = len(shares) * counts.shape[1] * max(looks, 1)
    if draws * groups > _MOST_CELL_DRAWS:
        kinds = "arm, stratum and look" if looks else "arm and stratum"
        raise InputError(
            f"{draws:,} `draws` of {groups:,} groups of {kinds} is past the "
            f"limit of {_MOST_CELL_DRAWS:,}. Use fewer `draws` or coarser `strata`."
        )
    wanted = max(_USUAL_BUCKETS, int(_BUCKETS_IN_SMALLEST_ARM / shares.min()))
    count = min(wanted, _MOST_BUCKETS, _MOST_METRIC_BUCKETS // len(units.measures))
    if units.size > count:
        # Each stratum has buckets of its own: the largest sets how many.
        least = min(count, int(_BUCKETS_IN_SMALLEST_ARM / 4 / shares.min()))
        count = max(int(count * counts.max() / units.size), least)
    return random_buckets(units, count)


def random_splits(
    buckets: Sequence[GroupedMoments], shares: Array, draws: int, seed: int, looks: int = 0
) -> Iterator[list[Moments]]:
    """Blocks of splits: for each metric, moments with the batch axes (draw, arm, stratum).

    With `looks`, the units arrive in a random order, and a first axis has the moments so far.
    """
    rng, strata = np.random.default_rng(seed), buckets[0].place("stratum")
    sums = np.concatenate([metric.moments.sums for metric in buckets], axis=1)
    # Means have a denominator of 1, and may have no index, so many columns repeat.
    places: dict[bytes, int] = {}
    distinct = [places.setdefault(column.tobytes(), len(places)) for column in sums.T]
    columns = np.stack([np.frombuffer(column) for column in places], axis=1)
    parts = np.split(columns, np.flatnonzero(np.diff(strata)) + 1)
    edges = np.cumsum([metric.moments.sums.shape[1] for metric in buckets])[:-1]

    cells = min(_BLOCK_CELLS, _BLOCK_SUMS // sums.shape[1])
    block = max(1, cells // (len(shares) * len(parts) * max(looks, 1)))
    for start in range(0, draws, block):
        size = min(block, draws - start)
        split = partial(_arm_sums, shares=shares, draws=size, rng=rng, is_fixed=len(parts) > 1)
        drawn = [_running(part, looks, split, rng) if looks else split(part) for part in parts]
        by_metric = np.split(np.stack(drawn, axis=-2)[..., distinct], edges, axis=-1)
        yield [
            metric.moments.with_sums(own) for metric, own in zip(buckets, by_metric, strict=True)
        ]


def _running(
    sums: Array, looks: int, split: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """(look, draw, arm, column) totals of the buckets that have arrived by each look."""
    arrival = rng.permutation(len(sums)) + rng.random()
    look_of = (arrival * looks / len(sums)).astype(int)
    return np.cumsum([split(sums[look_of == look]) for look in range(looks)], axis=0)


def _arm_sums(
    sums: Array, shares: Array, draws: int, rng: np.random.Generator, is_fixed: bool
) -> Array:
    """(draw, arm, column) totals of one stratum's buckets."""
    totals = np.empty((draws, len(shares), sums.shape[1]))
    # Drawing the lots is much of the work, so they are as short as the smallest share allows.
    kind = np.dtype(np.uint16 if shares.min() > _SHORT_LOT_SHARE else np.uint32)
    edges = [round(edge * 256**kind.itemsize) for edge in np.cumsum([0, *shares]).tolist()]
    largest = int(shares.argmax())
    block = max(8, _BLOCK_WEIGHTS // max(len(sums), 1))
    for start in range(0, draws, block):
        rows = totals[start : start + block]
        lots = _lots((len(rows), len(sums)), kind, rng, is_fixed)
        for arm in range(len(shares)):
            if arm != largest:
                rows[:, arm] = ((lots >= edges[arm]) & (lots < edges[arm + 1])).astype(float) @ sums
    # The largest arm is what is left, less the rounding error that would pass for a variance.
    totals[:, largest] = 0
    rest = sums.sum(0) - totals.sum(1)
    totals[:, largest] = np.where(np.abs(rest) > 1e-13 * np.abs(sums).sum(0), rest, 0)
    return totals


def _lots(
    shape: tuple[int, int], kind: np.dtype[Any], rng: np.random.Generator, is_fixed: bool
) -> Array:
    """A number for each draw and bucket, uniform over the range of an unsigned type.

    They are independent, as when ids are hashed, or else evenly spaced, which fixes the split.
    """
    if is_fixed:
        spaced = (np.arange(shape[1]) + rng.random((shape[0], 1))) / shape[1]
        return rng.permuted((spaced * 256**kind.itemsize).astype(kind), axis=1)
    count = shape[0] * shape[1]
    words = np.asarray(rng.bit_generator.random_raw(count * kind.itemsize // 8 + 1))
    return words.view(kind)[:count].reshape(shape)
