"""Aggregates within the groups of one block of rows."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from liftwise.sql.arrays.block import Block
from liftwise.sql.arrays.terms import TRUE, NotPlainError, Term
from liftwise.stats.arrays import Array

#: How each aggregate of two sets of rows gives that of both.
MERGES: dict[str, np.ufunc] = {"sum": np.add, "count": np.add, "min": np.fmin, "max": np.fmax}
_MOST_CODES = 1 << 16  # NumPy sorts integers this small in linear time
_FEW_CODES = 12  # a pass for each of these is quicker than one that tallies them all


class Grouped:
    """The rows in order of their keys, so that each group is one run of them."""

    def __init__(self, block: Block, keys: Sequence[Term]) -> None:
        self._unsorted = block
        self._codes, ranges = _codes([block.value(key) for key in keys])
        sizes = _counts(self._codes, math.prod(map(len, ranges)), block.size)
        codes = np.flatnonzero(sizes)
        self._sizes = sizes[codes]
        self._starts = self._sizes.cumsum() - self._sizes
        self._known: dict[Term, tuple[Array, Array, Array]] = {}
        #: By (group, key).
        self.keys = np.empty((len(codes), len(keys)))
        for place, values in reversed([*enumerate(ranges)]):
            codes, digits = np.divmod(codes, len(values))
            self.keys[:, place] = values[digits]

    @cached_property
    def _block(self) -> Block:
        if len(self._sizes) == 1:
            return self._unsorted
        return self._unsorted.taking(self._codes.argsort(kind="stable"))

    def forget(self) -> None:
        self._block.forget()
        self._known.clear()

    def aggregate(self, term: Term) -> Array:
        name, operand = term
        if name in ("min", "max"):
            return np.asarray(MERGES[name].reduceat(self._block.values(operand), self._starts))
        if name == "count":
            return self._sizes if operand == TRUE else self._summed(operand)[2]
        if operand[0] != "*":
            return self._summed(operand)[1]
        # A null factor adds nothing, just as a zero does.
        left, right = (self._summed(factor)[0] for factor in operand[1:])
        return np.asarray(np.add.reduceat(left * right, self._starts))

    def _summed(self, term: Term) -> tuple[Array, Array, Array]:
        """The values with zero for null, and each group's sum and count of them."""
        if (known := self._known.get(term)) is None:
            values, counts = self._block.values(term), self._sizes
            sums = np.add.reduceat(values, self._starts)
            if np.isnan(sums).any():
                is_null = np.isnan(values)
                values = np.where(is_null, 0.0, values)
                sums = np.add.reduceat(values, self._starts)
                counts = counts - np.add.reduceat(is_null, self._starts, dtype=np.int32)
            known = self._known[term] = values, sums, counts
        return known


def _codes(keys: Sequence[Array]) -> tuple[Array, list[Array]]:
    """A small number for each combination of keys, in their order, and each key's range."""
    codes, count, ranges = np.zeros((), np.uint16), 1, []
    for key in keys:
        low, high = key.min(), key.max()
        if not (high - low + 1) * count < _MOST_CODES:  # or a key is null
            raise NotPlainError
        span = int(high - low) + 1
        ranges.append(low + np.arange(span))
        if low == high:
            continue
        offsets = key - low if low else key
        code = offsets.astype(np.uint16)
        if (code != offsets).any():
            raise NotPlainError
        codes, count = codes * np.uint16(span) + code if count > 1 else code, count * span
    return codes.astype(np.uint8) if count < 256 else codes, ranges


def _counts(codes: Array, count: int, rows: int) -> Array:
    if count == 1:
        return np.array([rows])
    if count <= _FEW_CODES:
        return np.array([np.count_nonzero(codes == code) for code in range(count)])
    return np.bincount(codes, minlength=count)
