"""Rolls rows up to one cell for each unit and period, and lays the cells out as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise.data.engine import to_matrix
from liftwise.data.formulas import Formula
from liftwise.data.metrics import Metric
from liftwise.data.table import Table
from liftwise.data.units.quantiles import infinite_values
from liftwise.stats.arrays import Array, divide


@dataclass(frozen=True)
class Series:
    """One metric as units x periods, NaN where a cell has no value."""

    metric: Metric
    values: Array
    #: The cells' denominators, unless the metric has none or they are all one.
    denominators: Array | None
    is_rate: bool


@dataclass(frozen=True)
class Grid:
    """Where each row belongs."""

    table: Table
    #: What follows FROM, with its filter, and the SQL of a row's unit number and period.
    rows: str
    unit: str
    period: str
    units: int
    firsts: Array

    def read(self, formulas: Sequence[Formula], rows: int) -> tuple[list[Array], Array]:
        """Each formula on each cell, and which cells have rows."""
        if rows <= self.units * len(self.firsts):
            # A panel that is already one row a cell is read faster without grouping.
            found, present = self._fetch([each.sql(self.table) for each in formulas], "")
            if present.sum() == rows:
                return found, present
        return self._fetch([each.grouped(self.table) for each in formulas], " group by 1, 2")

    def _fetch(self, columns: list[str], grouping: str) -> tuple[list[Array], Array]:
        engine, shape = self.table.engine, (self.units, len(self.firsts))
        distinct = list(dict.fromkeys(columns))
        selected = [self.unit, self.period, *map(engine.dialect.double, distinct)]
        listed = ", ".join(f"{sql} as c{place}" for place, sql in enumerate(selected))
        found, present = {sql: np.full(shape, np.nan) for sql in distinct}, np.zeros(shape, bool)
        for batch in engine.batches(f"select {listed} from {self.rows}{grouping}"):
            unit, period, *values = to_matrix(batch).T
            cells = unit.astype(int) * shape[1] + np.searchsorted(self.firsts, period)
            present.ravel()[cells] = True
            for matrix, column in zip(found.values(), values, strict=True):
                matrix.ravel()[cells] = column
        return [found[sql] for sql in columns], present


def as_series(metric: Metric, numerators: Array, denominators: Array | None) -> Series:
    if np.isinf(numerators).any() or (denominators is not None and np.isinf(denominators).any()):
        raise infinite_values(metric.columns)
    if denominators is not None and metric.form == "rows" and not (denominators > 1).any():
        denominators = None
    values = numerators if denominators is None else divide(numerators, denominators)
    shares = not ((values < 0).any() or (values > 1).any())
    is_rate = shares and (metric.form == "ratio" or not (numerators % 1 > 0).any())
    return Series(metric, values, denominators, is_rate)


def value_without_rows(metric: Metric, table: Table) -> float | None:
    """What a total or a count comes to in a cell that has no rows. None for other metrics."""
    aggregates = metric.numerator.aggregates
    if metric.form != "units" or not all(each.is_zero_without_rows for each in aggregates):
        return None
    sql = table.engine.dialect.double(metric.numerator.filled(table, lambda _: "0"))
    value: float | None = table.engine.rows(f"select {sql} as empty_cell")[0][0]
    return value


def between_rows(present: Array) -> Array:
    """The cells without rows that lie between a unit's first rows and its last."""
    begun = np.logical_or.accumulate(present, axis=1)
    unfinished = np.logical_or.accumulate(present[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(begun & unfinished & ~present)
