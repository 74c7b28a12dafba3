"""Goes over the cases in batches, near the data, and brings back only sums that add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from liftwise.randomized.requests import Grouped, group_columns
from liftwise.randomized.surrogates.signals import Signal, coded
from liftwise.sql.dialect import KEY_BITS, flag
from liftwise.stats.arrays import Array
from liftwise.tables.observations import Cases
from liftwise.tables.units import KEY, listed

_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class Heads:
    """What belongs to a unit: its key, its (arm, stratum, 0) and its covariates."""

    columns: Array

    @property
    def keys(self) -> Array:
        return self.columns[:, 0].astype(np.int64)

    @property
    def groups(self) -> Array:
        return self.columns[:, 1:4]

    @property
    def covariates(self) -> Array:
        return self.columns[:, 4:]


@dataclass(frozen=True)
class Rows:
    heads: Heads
    is_usable: Array
    outcome: Array
    signals: Array

    @classmethod
    def of(cls, matrix: Array, signals: int) -> "Rows":
        heads, rest = np.split(matrix, [matrix.shape[1] - signals - 2], axis=1)
        return cls(Heads(heads), rest[:, 0] > 0, rest[:, 1], rest[:, 2:])


@dataclass(frozen=True)
class Tally:
    sums: Mapping[str, Array] = field(default_factory=dict)
    groups: Mapping[str, Grouped] = field(default_factory=dict)
    #: Rows that are kept as they are, of a bounded sample.
    kept: tuple[Array, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        sums, groups = dict(self.sums), dict(self.groups)
        for name, values in other.sums.items():
            sums[name] = sums[name] + values if name in sums else values
        for name, part in other.groups.items():
            groups[name] = Grouped.merged([groups[name], part]) if name in groups else part
        return Tally(sums, groups, self.kept + other.kept)


class Work(Protocol):
    """Runs wherever the batch is, so it holds only what can be pickled."""

    def of_rows(self, rows: Rows) -> tuple[Tally, Array]:
        """Sums over rows, and for each row the values to add up within its unit."""

    def of_units(self, heads: Heads, totals: Array) -> Tally: ...


def run(cases: Cases, signals: Sequence[Signal], work: Work, most_units: float = np.inf) -> Tally:
    """Do the work on every unit, or on about `most_units` of them."""
    query = _query(cases, signals, _drawn(KEY, most_units / cases.units.size))
    query += " order by c0" * cases.is_grouped
    total, ends = Tally(), list[tuple[Array, Array]]()
    for part, loose in cases.engine.map_batches(
        query, _Batch(work, len(signals), cases.is_grouped)
    ):
        total, ends = total + part, [*ends, *loose]
    if ends:
        heads, totals = (np.concatenate(each) for each in zip(*ends, strict=True))
        order = np.argsort(heads[:, 0], kind="stable")
        heads, totals = _by_unit(heads[order], totals[order])
        total += work.of_units(Heads(heads), totals)
    return total


def sample(cases: Cases, signals: Sequence[Signal], share: float) -> Rows:
    """About this share of the usable cases, in an order that does not depend on the table's."""
    values = [KEY, *coded(cases, signals), cases.outcome or "0"]
    draw = cases.engine.dialect.key(values) if cases.is_grouped else KEY
    matrix = cases.engine.matrix(
        _query(cases, signals, f"{cases.usable} and {_drawn(draw, share)}")
    )
    order = np.lexsort(matrix.T[::-1]) if cases.is_grouped else np.argsort(matrix[:, 0])
    return Rows.of(matrix[order], len(signals))


def _drawn(key: str, share: float) -> str:
    return f"{key} < {int(share * 2**KEY_BITS)}" if share < 1 else "true"


def _query(cases: Cases, signals: Sequence[Signal], condition: str) -> str:
    units = cases.units
    heads = [KEY, *group_columns(units, None), *(each.sql(units.engine) for each in units.features)]
    columns = [*heads, flag(cases.usable), cases.outcome or "0", *coded(cases, signals)]
    named = listed({f"c{place}": sql for place, sql in enumerate(columns)})
    return f"select {named} from {cases.sql} c where {condition}"


@dataclass(frozen=True)
class _Batch:
    """Rows come in the order of their units, so only a batch's first and last may be incomplete.

    Those two are handed back as partial totals, to be finished once all batches are in.
    """

    work: Work
    signals: int
    is_grouped: bool

    def __call__(self, batch: Array) -> tuple[Tally, list[tuple[Array, Array]]]:
        total, ends = Tally(), []
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            rows = Rows.of(batch[start : start + _ROWS_AT_ONCE], self.signals)
            part, totals = self.work.of_rows(rows)
            total, heads = total + part, rows.heads.columns
            if self.is_grouped:
                heads, totals = _by_unit(heads, totals)
                outer = sorted({0, len(heads) - 1})
                ends.append((heads[outer], totals[outer]))
                heads, totals = heads[1:-1], totals[1:-1]
            if len(heads):
                total += self.work.of_units(Heads(heads), totals)
        return total, ends


def _by_unit(heads: Array, values: Array) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.diff(heads[:, 0], prepend=-1))
    return heads[starts], np.add.reduceat(values, starts)
