"""Goes over observations in batches, near the data, and brings back only sums that add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from liftwise.randomized.surrogates.signals import Signal, coded
from liftwise.sql.dialect import flag
from liftwise.sql.executor import Tally, added, fetch_samples, scan
from liftwise.sql.requests import Rows
from liftwise.stats.arrays import Array
from liftwise.stats.grouped import Groups
from liftwise.tables.observations import Observations
from liftwise.tables.units import ARM, KEY, STRATUM, among_first

_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Units:
    """What belongs to a unit, and not to its observations."""

    #: Its key, arm and stratum, and then its covariates.
    columns: Array

    @property
    def keys(self) -> Array:
        return self.columns[:, 0].astype(np.int64)

    @property
    def arms(self) -> Array:
        return self.columns[:, 1].astype(np.int64)

    @property
    def covariates(self) -> Array:
        return self.columns[:, 3:]

    def groups(self, **codes: Array) -> Groups:
        """By arm and stratum, and along any further axes."""
        matrix = np.column_stack([self.columns[:, 1:3], *codes.values()])
        return Groups.of(["arm", "stratum", *codes], matrix)


@dataclass(frozen=True)
class Batch:
    """Some observations, each beside its unit."""

    units: Units
    is_usable: Array
    outcome: Array
    signals: Array

    @classmethod
    def of(cls, matrix: Array, signals: int) -> "Batch":
        units, rest = np.split(matrix, [matrix.shape[1] - signals - 2], axis=1)
        return cls(Units(units), rest[:, 0] > 0, rest[:, 1], rest[:, 2:])


class Work(Protocol):
    """Runs wherever the batch is, so it holds only what can be pickled."""

    def of_rows(self, batch: Batch) -> tuple[Tally, Array]:
        """Sums over observations, and for each the values to add up within its unit."""

    def of_units(self, units: Units, totals: Array) -> Tally: ...


def tally(
    jobs: Sequence[tuple[Observations, Work]], signals: Sequence[Signal], most_units: float = np.inf
) -> list[Tally]:
    """Do each table's work on every unit, or on about `most_units` of them."""
    requests = [
        _rows(table, signals, among_first(most_units / table.units.size), table.is_grouped)
        for table, _ in jobs
    ]
    reducers = [_Reducer(work, len(signals), table.is_grouped) for table, work in jobs]
    return list(map(_Reducer.finish, reducers, scan(requests, reducers)))


def sample(shares: Sequence[tuple[Observations, float]], signals: Sequence[Signal]) -> list[Batch]:
    """About a share of each table's usable rows, in an order that does not depend on its own."""
    requests = []
    for table, share in shares:
        values = [KEY, *coded(table, signals), table.outcome or "0"]
        drawn = among_first(share, table.dialect.key(values) if table.is_grouped else KEY)
        requests.append(_rows(table, signals, f"{table.usable} and {drawn}"))
    batches = []
    for (table, _), matrix in zip(shares, fetch_samples(requests), strict=True):
        order = np.lexsort(matrix.T[::-1]) if table.is_grouped else np.argsort(matrix[:, 0])
        batches.append(Batch.of(matrix[order], len(signals)))
    return batches


def _rows(
    table: Observations, signals: Sequence[Signal], condition: str, is_ordered: bool = False
) -> Rows:
    columns = [KEY, ARM, STRATUM if table.units.is_stratified else "0"]
    columns += [feature.sql(table.dialect) for feature in table.units.features]
    columns += [flag(table.usable), table.outcome or "0", *coded(table, signals)]
    return Rows(table.where(condition), columns, is_ordered)


@dataclass(frozen=True)
class _Reducer:
    """Rows come in the order of their units, so only a batch's first and last may be incomplete.

    Those two are handed back as partial totals, to be finished once all batches are in.
    """

    work: Work
    signals: int
    is_grouped: bool

    def __call__(self, matrix: Array) -> Tally:
        parts = []
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            batch = Batch.of(matrix[start : start + _ROWS_AT_ONCE], self.signals)
            (sums, totals), units = self.work.of_rows(batch), batch.units.columns
            parts.append(sums)
            if self.is_grouped:
                units, totals = _by_unit(units, totals)
                ends = sorted({0, len(units) - 1})
                parts.append({"partial units": [(units[ends], totals[ends])]})
                units, totals = units[1:-1], totals[1:-1]
            if len(units):
                parts.append(self.work.of_units(Units(units), totals))
        return added(*parts)

    def finish(self, sums: Tally) -> Tally:
        if not self.is_grouped:
            return sums
        units, totals = map(np.concatenate, zip(*sums.pop("partial units"), strict=True))
        order = np.argsort(units[:, 0], kind="stable")
        units, totals = _by_unit(units[order], totals[order])
        return added(sums, self.work.of_units(Units(units), totals))


def _by_unit(units: Array, values: Array) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.diff(units[:, 0], prepend=-1))
    return units[starts], np.add.reduceat(values, starts)
