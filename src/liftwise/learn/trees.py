"""Boosted decision tables (Lou and Obukhov 2017): trees that make one split across each level.

A unit's leaf is then a few comparisons away, for a whole column of units at once. Bins are
columns by units, and the units come in no meaningful order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise.learn.encoding import BIN_COUNT, Bins, Floats, Ints
from liftwise.learn.ridge import first_best

_MOST_TREES = 32
_DEPTH = 5
_RATE = 0.7
_LEAF_PENALTY = 50.0  # in units that pull a leaf's value towards zero
_MOST_ROWS, _MOST_CELLS = 16_000, 1_000_000  # that choose one tree's splits
_LEAST_EVIDENCE = 1.0  # the z-scores of the last two trees, added
_GOLDEN = 0.618  # steps of this share never come back to the same place

#: A column, and the last bin that goes left.
Split = tuple[int, int]


@dataclass(frozen=True)
class Tree:
    splits: Sequence[Split]
    values: Floats

    def predict(self, bins: Bins) -> Floats:
        return self.values[_leaves(bins, self.splits)]


def boost(bins: Bins, residuals: Floats, weights: Floats) -> tuple[list[Tree], Floats]:
    """The trees, and the residuals that they leave.

    Each tree's splits are chosen on some of the units, judged on the rest, and valued on all.
    """
    rows = min(len(residuals) // 2, _MOST_ROWS, _MOST_CELLS // len(bins))
    trees, last_z = [], _LEAST_EVIDENCE
    for step in range(_MOST_TREES):
        start = int(step * _GOLDEN % 1 * (len(residuals) - rows))
        chosen, weighted = slice(start, start + rows), weights * residuals
        splits = _grow(bins[:, chosen], weighted[chosen], weights[chosen])
        leaves = _leaves(bins, splits)
        whole = _leaf_sums(leaves, weighted, weights)
        own = _leaf_sums(leaves[chosen], weighted[chosen], weights[chosen])
        z = _held_out_z(_values(own), whole - own, noise=weighted @ weighted / weights.sum())
        if z > 0:
            trees.append(Tree(splits, _RATE * _values(whole)))
            residuals = residuals - trees[-1].values[leaves]
        if z + last_z < _LEAST_EVIDENCE:
            break
        last_z = z
    return trees, residuals


def _grow(bins: Bins, weighted: Floats, weights: Floats) -> list[Split]:
    """Level by level, the split that explains most over all the leaves so far."""
    leaves = np.zeros(len(weights), np.int64)
    left = _running_sums(bins, leaves, 1, weighted, weights)
    splits = [_best_split(left)]
    while len(splits) < _DEPTH:
        # Only the smaller side of a split is summed. The other has the rest (Ke and others 2017).
        column, cut = splits[-1]
        is_above, count = bins[column] > cut, left.shape[1]
        rows = np.flatnonzero(is_above if is_above.mean() < 0.5 else ~is_above)
        moved = _running_sums(
            bins.take(rows, 1), leaves[rows], count, weighted[rows], weights[rows]
        )
        left = np.concatenate([left - moved, moved], axis=1)
        leaves[rows] += count
        splits.append(_best_split(left))
    return splits


def _running_sums(bins: Bins, leaves: Ints, count: int, *addends: Floats) -> Floats:
    """Each addend's total in a bin and those below, by (addend, leaf, column, bin)."""
    size = len(bins) * BIN_COUNT
    cells = np.arange(0, size, BIN_COUNT)[:, None] + leaves * size
    cells += bins
    sums = [np.bincount(cells.ravel(), np.tile(x, len(bins)), count * size) for x in addends]
    return np.reshape(sums, (len(addends), count, len(bins), BIN_COUNT)).cumsum(axis=-1)


def _best_split(left: Floats) -> Split:
    right = left[..., -1:] - left
    gains = (left[0] * _values(left) + right[0] * _values(right)).sum(axis=0)
    return divmod(int(first_best(gains.ravel())), BIN_COUNT)


def _leaves(bins: Bins, splits: Sequence[Split]) -> Ints:
    leaves = np.zeros(bins.shape[1], np.uint8)
    for column, cut in splits:
        leaves = 2 * leaves + (bins[column] > cut)
    return leaves.astype(np.int64)


def _leaf_sums(leaves: Ints, weighted: Floats, weights: Floats) -> Floats:
    return np.array([np.bincount(leaves, x, 2**_DEPTH) for x in (weighted, weights)], np.float64)


def _values(sums: Floats) -> Floats:
    """From each leaf's total of weighted residuals, and of weights."""
    values: Floats = sums[0] / (sums[1] + _LEAF_PENALTY)
    return values


def _held_out_z(values: Floats, sums: Floats, noise: float) -> float:
    """How clearly the residuals of other units go with these leaves' values."""
    return float(values @ sums[0] / np.sqrt(noise * np.abs(values**2 @ sums[1]) + 1e-12))
