"""Sufficient statistics: the moments of groups of units, along axes that have names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from liftwise.stats.arrays import Array
from liftwise.stats.moments import Moments

_SMALL_CODE = 1 << 18


@dataclass(frozen=True)
class GroupedMoments:
    """Moments for each combination of codes that has any unit. They add, and hold only arrays."""

    #: Such as ("arm", "stratum", "week"). An axis that is absent has the one code 0.
    axes: tuple[str, ...]
    #: Whole numbers by (group, axis), in order. An arm's code is its number.
    codes: Array
    #: With the one batch axis (group).
    moments: Moments

    def __add__(self, other: "GroupedMoments") -> "GroupedMoments":
        groups = Groups.of(self.axes, np.concatenate([self.codes, other.codes]))
        sums = np.zeros((len(groups.codes), self.moments.sums.shape[-1]))
        sums[groups.of_row[: len(self.codes)]] = self.moments.sums
        sums[groups.of_row[len(self.codes) :]] += other.moments.sums
        return GroupedMoments(self.axes, groups.codes, self.moments.with_sums(sums))

    def code(self, axis: str) -> Array:
        """Each group's code along an axis."""
        if axis not in self.axes:
            return np.zeros(len(self.codes), np.int64)
        return self.codes[:, self.axes.index(axis)]

    def levels(self, axis: str) -> Array:
        """The distinct codes along an axis, in order."""
        return _numbered(self.code(axis))[0]

    def place(self, axis: str) -> Array:
        """Each group's place among those."""
        return _numbered(self.code(axis))[1] if axis in self.axes else self.code(axis)

    def cells(self, arms: int, *leading: str) -> Moments:
        """Moments with the batch axes (*leading, arm, stratum), added up over any other axis."""
        if self.axes == ("arm",) and len(self.codes) == arms and not leading:
            return self.moments.with_sums(self.moments.sums[:, None].copy())
        places = [*map(self.place, leading), self.code("arm"), self.place("stratum")]
        shape = [place.max() + 1 for place in places]
        shape[-2] = arms
        sums = np.zeros((*shape, self.moments.sums.shape[-1]))
        np.add.at(sums, tuple(places), self.moments.sums)
        parents = None
        if "parent" in self.axes:
            parents = np.zeros(shape[-1], np.int64)
            parents[places[-1]] = self.place("parent")
        return replace(self.moments, sums=sums, parents=parents)

    def project(self, matrix: Array) -> "GroupedMoments":
        return GroupedMoments(self.axes, self.codes, self.moments.project(matrix))


@dataclass(frozen=True)
class Groups:
    """Rows sorted into groups by their codes, ready to sum any values of those rows."""

    axes: tuple[str, ...]
    codes: Array
    #: Each row's group.
    of_row: Array

    @classmethod
    def of(cls, axes: Sequence[str], codes: Array) -> Self:
        """`codes` is by (row, axis)."""
        codes, combined = codes.astype(np.int64), np.zeros(len(codes), np.int64)
        for column in codes.T:
            if column.any():
                distinct, place = _numbered(column)
                combined = combined * len(distinct) + place
        distinct, of_row = _numbered(combined)
        example = np.zeros(len(distinct), np.int64)
        example[of_row] = np.arange(len(codes))
        return cls(tuple(axes), codes[example], of_row)

    def moments(self, *variables: Array, order: int = 2) -> GroupedMoments:
        """A row with a NaN is left out."""
        moments = Moments.of_rows(np.stack(variables).T, self.of_row, len(self.codes), order)
        return GroupedMoments(self.axes, self.codes, moments)


def _numbered(codes: Array) -> tuple[Array, Array]:
    """The distinct codes in order, and each one's place among them. Small codes need no sort."""
    if len(codes) and codes.min() >= 0 and codes.max() < _SMALL_CODE:
        is_present = np.bincount(codes) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[codes]
    return np.unique(codes, return_inverse=True)
