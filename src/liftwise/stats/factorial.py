"""The contrasts of a factorial test, whose arms are all combinations of its factors' levels.

Cells are numbered as `itertools.product` gives them, and each factor's control is its level 0.
"""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np

from liftwise.stats.arms import Comparison, Side, compare
from liftwise.stats.arrays import Array
from liftwise.stats.contrasts import Contrasts
from liftwise.stats.estimate import Estimate
from liftwise.stats.moments import Moments


def differences(levels: Sequence[int], factors: Collection[int]) -> Contrasts:
    """Each level of these factors less its control, averaged evenly over the other factors.

    One factor gives its main effects, and two give their double differences.
    """
    parts = [
        np.eye(count)[1:] - np.eye(count)[0]
        if factor in factors
        else np.full((1, count), 1 / count)
        for factor, count in enumerate(levels)
    ]
    return Contrasts.of(reduce(np.kron, parts))


def compare_each(cells: Moments, level: Array | float, blocks: Sequence[Contrasts]) -> Comparison:
    """The comparisons of several blocks, in turn. Blocks may differ in their number of terms."""
    compared = [compare(cells, level, contrasts=contrasts) for contrasts in blocks]
    axis = cells.n.ndim - 2

    def side(sides: Sequence[Side]) -> Side:
        fields = zip(*(vars(own).values() for own in sides), strict=True)
        return Side(*(np.concatenate(field, axis) for field in fields))

    return Comparison(
        _joined([own.estimate for own in compared], axis),
        side([own.control for own in compared]),
        side([own.treated for own in compared]),
    )


def _joined(estimates: Sequence[Estimate], axis: int) -> Estimate:
    thirds = [own.third for own in estimates if own.third is not None]
    pooled = [own.pooled for own in estimates if own.pooled]
    parts = [own.parts for own in estimates if own.parts]
    dfs = [np.broadcast_to(own.df, own.effect.shape) for own in estimates]
    return Estimate(
        np.concatenate([own.value for own in estimates], axis),
        np.concatenate([own.cov for own in estimates], axis),
        np.concatenate(dfs, axis),
        np.concatenate(thirds, axis) if thirds else None,
        _joined(pooled, axis) if pooled else None,
        (_padded([covs for covs, _ in parts], axis), _padded([df for _, df in parts], axis))
        if parts
        else None,
    )


def _padded(arrays: Sequence[Array], axis: int) -> Array:
    """Joined along an axis, with zeros to make the next one equally long."""
    longest, filled = max(array.shape[axis + 1] for array in arrays), []
    for array in arrays:
        widths = [(0, 0)] * array.ndim
        widths[axis + 1] = 0, longest - array.shape[axis + 1]
        filled.append(np.pad(array, widths))
    return np.concatenate(filled, axis)
