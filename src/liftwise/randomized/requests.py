"""Reduces the unit table to moments, in the engine."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from liftwise.stats.arrays import Array
from liftwise.stats.moments import Moments, monomials
from liftwise.tables.units import ARM, STRATUM, UnitTable

_SMALL_CODE = 1 << 18


@dataclass(frozen=True)
class Block:
    """Variables whose products are wanted, as SQL on the unit table. "1" and "0" cost nothing."""

    variables: tuple[str, ...]
    #: The condition that a unit counts, if not all do.
    present: str | None = None
    order: int = 2


@dataclass(frozen=True)
class Grouped:
    """Moments for each combination of arm, stratum and one further code that has any unit."""

    #: (groups, 3): the arm number, the stratum code and the further code.
    codes: Array
    moments: Moments

    @classmethod
    def merged(cls, parts: Sequence["Grouped"]) -> "Grouped":
        codes, place = group_rows(np.concatenate([part.codes for part in parts]))
        sums = np.zeros((len(codes), parts[0].moments.sums.shape[-1]))
        np.add.at(sums, place, np.concatenate([part.moments.sums for part in parts]))
        return cls(codes, parts[0].moments.with_sums(sums))

    @property
    def strata(self) -> Array:
        """Each group's stratum, numbered from 0."""
        return _numbered(self.codes[:, 1])[1]

    def by_code(self, arms: int) -> tuple[Array, Moments]:
        """The further codes, and moments with the batch axes (code, arm, stratum)."""
        codes, place = _numbered(self.codes[:, 2])
        strata = self.strata
        sums = np.zeros((len(codes), arms, strata.max() + 1, self.moments.sums.shape[-1]))
        sums[place, self.codes[:, 0], strata] = self.moments.sums
        return codes, self.moments.with_sums(sums)

    def cells(self, arms: int) -> Moments:
        """Without a further code: moments with the batch axes (arm, stratum)."""
        return self.by_code(arms)[1][0]


def _numbered(codes: Array) -> tuple[Array, Array]:
    """The distinct codes in order, and each one's place among them. Small codes need no sort."""
    if len(codes) and codes.min() >= 0 and codes.max() < _SMALL_CODE:
        is_present = np.bincount(codes) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[codes]
    return np.unique(codes, return_inverse=True)


def group_rows(codes: Array) -> tuple[Array, Array]:
    """The distinct rows of a matrix of codes, in order, and each row's place among them."""
    codes, combined = codes.astype(np.int64), np.zeros(len(codes), np.int64)
    for column in codes.T:
        if column.any():
            distinct, place = _numbered(column)
            combined = combined * len(distinct) + place
    distinct, place = _numbered(combined)
    example = np.zeros(len(distinct), np.int64)
    example[place] = np.arange(len(codes))
    return codes[example], place


def group_columns(units: UnitTable, by: str | None) -> list[str]:
    return [ARM, STRATUM if units.is_stratified else "0", by or "0"]


class Reducer:
    """Fetches whatever blocks it has not fetched already, together in one pass."""

    def __init__(self, units: UnitTable) -> None:
        self.units = units
        self._known: dict[tuple[Block, str | None], Grouped] = {}
        self._cells: dict[Block, Moments] = {}

    def cells(self, blocks: Sequence[Block]) -> list[Moments]:
        """Each block's moments, with the batch axes (arm, stratum)."""
        if new := [block for block in blocks if block not in self._cells]:
            for block, grouped in zip(new, self.grouped(new), strict=True):
                self._cells[block] = grouped.cells(len(self.units.arms))
        return [self._cells[block] for block in blocks]

    def grouped(self, blocks: Sequence[Block], by: str | None = None) -> list[Grouped]:
        self.fetch(blocks, by)
        return [self._known[block, by] for block in blocks]

    def remember(self, block: Block, grouped: Grouped) -> None:
        self._known[block, None] = grouped

    def fetch(
        self, blocks: Iterable[Block], by: str | None = None, extras: Sequence[str] = ()
    ) -> dict[str, Array]:
        """Fetch the blocks, and return each group's value of any `extras`, which are aggregates."""
        variables: dict[str, str] = {}
        wanted = {
            block: self._sums(block, variables)
            for block in blocks
            if (block, by) not in self._known
        }
        aggregates = list(
            dict.fromkeys([*(sql for each in wanted.values() for sql in each), *extras])
        )
        if not aggregates:
            return {}
        codes, columns = self._run([sql for sql in aggregates if sql != "0"], variables, by)
        columns["0"] = np.zeros(len(codes))
        for block, sums in wanted.items():
            stacked = np.stack([columns[sql] for sql in sums], axis=-1)
            moments = Moments(stacked, len(block.variables) + 1, block.order)
            self._known[block, by] = Grouped(codes, moments)
        return {sql: columns[sql] for sql in extras}

    def _sums(self, block: Block, variables: dict[str, str]) -> list[str]:
        """The aggregate for each monomial. Variables are named once, in an inner query."""

        def named(sql: str) -> str:
            sql = f"case when {block.present} then {sql} end" if block.present else sql
            return sql if sql.isidentifier() else variables.setdefault(sql, f"m{len(variables)}")

        names = ["1", *(sql if sql in ("0", "1") else named(sql) for sql in block.variables)]
        count = f"count({named('1')})" if block.present else "count(*)"
        sums = []
        for monomial in monomials(len(names), block.order):
            factors = sorted(names[place] for place in monomial if names[place] != "1")
            sums.append("0" if "0" in factors else self._sum(factors, count))
        return sums

    def _sum(self, factors: list[str], count: str) -> str:
        if self.units.multiplicity is None:
            return f"sum({' * '.join(factors)})" if factors else count
        if not factors:
            return f"sum({self.units.multiplicity})"
        # Totals hold the sums already; every power of a 0/1 value is the value.
        squares = next(each.squares for each in self.units.measures if each.numerator == factors[0])
        return f"sum({squares if squares and len(factors) == 2 else factors[0]})"

    def _run(
        self, aggregates: list[str], variables: dict[str, str], by: str | None
    ) -> tuple[Array, dict[str, Array]]:
        engine = self.units.engine
        columns: dict[str, Array] = {}
        keys = [
            sql if sql == "0" or sql.isidentifier() else variables.setdefault(sql, "group_code")
            for sql in group_columns(self.units, by)
        ]
        grouping = ", ".join(key for key in keys if key != "0")
        width = engine.dialect.most_columns // 4  # leaves room for the inner query's columns
        for start in range(0, len(aggregates), width):
            chunk = aggregates[start : start + width]
            select = ", ".join([*keys, *chunk])
            used = set(re.findall(r"\w+", select))
            inner = {name: sql for sql, name in variables.items() if name in used}
            source = self.units.with_columns(inner).sql if inner else self.units.sql
            found = engine.rows(f"select {select}\nfrom {source} u\ngroup by {grouping}")
            table = np.array([[cell or 0 for cell in row] for row in found], float)
            table = table[np.lexsort(table[:, 2::-1].T)]
            columns |= dict(zip(chunk, table[:, 3:].T, strict=True))
        return table[:, :3].astype(np.int64), columns
