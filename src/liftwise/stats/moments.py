"""Moments: sums of products, which is all that most statistics need to see of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement, product
from typing import Any, Self

import numpy as np

from liftwise.stats.arrays import Array, divide
from liftwise.stats.estimate import map_matrix, map_tensor


@cache
def monomials(size: int, order: int) -> tuple[tuple[int, ...], ...]:
    """Each distinct product of `order` variables out of `size`, of which variable 0 is 1."""
    return tuple(combinations_with_replacement(range(size), order))


@cache
def _places(size: int, order: int) -> Array:
    """Where in the list of monomials each entry of the symmetric tensor stands."""
    place = {monomial: index for index, monomial in enumerate(monomials(size, order))}
    entries = [place[tuple(sorted(entry))] for entry in product(range(size), repeat=order)]
    return np.reshape(entries, (size,) * order)


@dataclass(frozen=True)
class Moments:
    """Sums over units of the products of (1, v1, v2, ...), with any leading batch axes.

    Sums add, so groups merge and resamples are weights times sums. They are not centred: whoever
    makes them first moves each variable near zero.
    """

    #: (..., monomials), in the order of `monomials(size, order)`.
    sums: Array
    size: int
    order: int = 2
    #: Where the last batch axis is strata that a ramp cut into stretches: for each, the number of
    #: the stratum that it was cut from.
    parents: Array | None = None

    @classmethod
    def of_rows(cls, values: Array, groups: Array, group_count: int, order: int = 2) -> Self:
        """The moments of each group of rows. A row with a NaN is left out."""
        present = ~np.isnan(values).any(axis=1)
        if not present.all():
            values, groups = values[present], groups[present]
        size = values.shape[1] + 1
        if order == 1 and 8 * group_count < size and np.isfinite(values).all():
            # Many variables in few groups are summed quickest by one product of matrices.
            members = np.equal.outer(np.arange(group_count), groups).astype(float)
            return cls(np.column_stack([members.sum(axis=1), members @ values]), size, order)
        products: dict[tuple[int, ...], Array] = {(): np.ones(len(values))}
        for monomial in monomials(size, order):
            factors = tuple(filter(None, monomial))
            if factors:  # its prefix came earlier in the list
                products[factors] = products[factors[:-1]] * values[:, factors[-1] - 1]
        sums = [np.bincount(groups, weights, group_count) for weights in products.values()]
        return cls(np.stack(sums, axis=-1), size, order)

    @classmethod
    def stack(cls, parts: Sequence["Moments"]) -> Self:
        first = parts[0]
        return cls(np.stack([part.sums for part in parts]), first.size, first.order, first.parents)

    def with_sums(self, sums: Array) -> "Moments":
        return Moments(sums, self.size, self.order, self.parents)

    def __getitem__(self, batch_index: Any) -> "Moments":
        index = batch_index if isinstance(batch_index, tuple) else (batch_index,)
        return self.with_sums(self.sums[(*index, slice(None))])

    def total(self, axis: int | tuple[int, ...]) -> "Moments":
        """Merge the groups along batch axes; -1 is the last of them."""
        axes = axis if isinstance(axis, tuple) else (axis,)
        return self.with_sums(self.sums.sum(tuple(number - (number < 0) for number in axes)))

    def project(self, matrix: Array) -> "Moments":
        """The moments of new variables: `matrix` times (1, v1, ...), with the 1 kept in front.

        The matrix may have batch axes too.
        """
        one = np.broadcast_to(np.eye(self.size)[0], (*matrix.shape[:-2], 1, self.size))
        full, size = np.concatenate([one, matrix], axis=-2), matrix.shape[-2] + 1
        mapped = (map_matrix if self.order == 2 else map_tensor)(full, self._tensor)
        entries = np.transpose(monomials(size, self.order))
        return Moments(mapped[(..., *entries)], size, self.order, self.parents)

    @property
    def _tensor(self) -> Array:
        return self.sums[..., _places(self.size, self.order)]

    @property
    def n(self) -> Array:
        return self.sums[..., 0]

    def power_sum(self, variable: int, power: int) -> Array:
        """The sum of a power of one of v1, v2, ..., which are numbered from 0."""
        factors = (0,) * (self.order - power) + (variable + 1,) * power
        return self.sums[..., _places(self.size, self.order)[factors]]

    @cached_property
    def mean(self) -> Array:
        """Of v1, v2, ...; zero in an empty group."""
        return divide(self.sums[..., 1 : self.size], self.n[..., None], otherwise=0.0)

    @cached_property
    def products(self) -> Array:
        """Sums of v_i v_j."""
        return self.sums[..., _places(self.size, 2)[1:, 1:]]

    @property
    def scatter(self) -> Array:
        """Sums of products about the group's means."""
        return np.asarray(
            self.products - self.mean[..., None] * self.sums[..., None, 1 : self.size]
        )

    @property
    def cubes(self) -> Array | None:
        """Sums of triple products about the group's means, if they were collected."""
        if self.order < 3:
            return None
        identity = np.zeros((*self.n.shape, 1, 1)) + np.eye(self.size - 1)
        return map_tensor(np.concatenate([-self.mean[..., None], identity], axis=-1), self._tensor)
