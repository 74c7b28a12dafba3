"""Rolls rows up to one cell for each unit and period, and lays the cells out as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from liftwise.sql.dialect import lookup
from liftwise.sql.engine import to_matrix
from liftwise.sql.executor import fetch_totals, stream
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, infinite_values
from liftwise.sql.requests import Rows
from liftwise.sql.table import Kind, Table
from liftwise.stats.arrays import Array, divide

if TYPE_CHECKING:
    import pyarrow as pa

#: Units x periods x metrics.
MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class Series:
    """One metric as units x periods, NaN where a cell has no value."""

    metric: Metric
    values: Array
    #: The cells' denominators, unless the metric has none or they are all one.
    denominators: Array | None
    is_rate: bool


@dataclass(frozen=True)
class Cells:
    """Arrays are units x periods, with NaN where there is no value."""

    names: Array
    present: Array
    #: How many of a cell's rows have a value. It is true or false if none has several.
    valued: Array
    matrices: dict[Formula, Array]
    #: The lowest and highest value of the marker among each cell's rows.
    extremes: tuple[Array, Array] | None

    def select(self, units: Array) -> "Cells":
        matrices = {formula: matrix[units] for formula, matrix in self.matrices.items()}
        extremes = self.extremes and (self.extremes[0][units], self.extremes[1][units])
        return Cells(self.names[units], self.present[units], self.valued[units], matrices, extremes)


@dataclass(frozen=True)
class CellIndex:
    """Where each row belongs."""

    table: Table
    unit: str
    #: The SQL of the condition that rows meet, and of the first position of a row's period.
    keep: str
    period: str
    firsts: Array
    rows: int
    #: The first metric's value on a row, if it passes over the rows without one.
    row_value: Formula | None

    def respelled(self, respellings: Mapping[str, str]) -> "CellIndex":
        table, column = self.table, self.table.labels[self.unit]
        string = table.dialect.string
        pairs = [(string(other), string(usual)) for other, usual in respellings.items()]
        unit = replace(column, sql=f"coalesce({lookup(column.sql, pairs)}, {column.sql})")
        return replace(self, table=replace(table, labels={**table.labels, self.unit: unit}))

    def count_units(self, within: str = "true") -> tuple[int, int]:
        """The number of units, and of their rows."""
        unit = self.table.labels[self.unit].sql
        kept = self.table.where(f"{self.keep} and {within}")
        units, rows = fetch_totals(kept, f"count(distinct {unit})", "count(*)")
        return units, rows

    def read(
        self, formulas: Sequence[Formula], counts: Sequence[Formula], marker: str | None
    ) -> Cells:
        """Each formula on each cell, and the row `counts` too unless every cell is one row.

        `marker` is the SQL of a row's launch, or of whether it is live.
        """
        table = self.table
        middle = table.dialect.constant(self.firsts[len(self.firsts) // 2])
        if len(set(self.count_units(f"{self.period} = {middle}"))) == 1 and self.rows <= MOST_CELLS:
            # A panel that seems to be one row a cell already is read faster without grouping.
            markers = [marker, marker] if marker else []
            cells = self._fetch({formula: formula.sql(table) for formula in formulas}, markers, ())
            if cells.present.sum() == self.rows:
                return cells
        markers = [f"min({marker})", f"max({marker})"] if marker else []
        columns = {formula: formula.grouped(table) for formula in (*formulas, *counts)}
        return self._fetch(columns, markers, ("1", "2"))

    def _fetch(self, columns: dict[Formula, str], markers: list[str], by: Sequence[str]) -> Cells:
        table = self.table
        tally = [f"count({self.row_value.sql(table) if self.row_value else '*'})"] if by else []
        distinct = list(dict.fromkeys([*columns.values(), *markers, *tally]))
        column = table.labels[self.unit]
        unit = column.sql if column.kind is Kind.INTEGER else table.label(self.unit)
        selected = [unit, self.period, *map(table.dialect.double, distinct)]
        named = {f"cell{place}": sql for place, sql in enumerate(selected)}
        request = Rows(table.where(self.keep).select(named, by), list(named))
        batches = [batch for batch in stream(request) if batch.num_rows]
        names, numbers = _numbered([batch.column(0) for batch in batches])

        shape = (len(names), len(self.firsts))
        matrices, present = {sql: np.full(shape, np.nan) for sql in distinct}, np.zeros(shape, bool)
        while batches:  # each is freed as soon as it is laid out
            period, *values = to_matrix(batches.pop().remove_column(0)).T
            cells = numbers.pop() * shape[1] + np.searchsorted(self.firsts, period)
            present.ravel()[cells] = True
            for matrix, column in zip(matrices.values(), values, strict=True):
                matrix.ravel()[cells] = column
        extremes = (matrices[markers[0]], matrices[markers[1]]) if markers else None
        by_formula = {formula: matrices[sql] for formula, sql in columns.items()}
        if tally:
            valued = np.nan_to_num(matrices[tally[0]])
        else:
            valued = ~np.isnan(by_formula[self.row_value]) if self.row_value else present
        return Cells(names, present, valued, by_formula, extremes)


def _numbered(chunks: list["pa.Array"]) -> tuple[Array, list[Array]]:
    """The distinct ids in order, as text, and each row's place among them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(chunks[0].type):
        chunks = [chunk.dictionary_decode() for chunk in chunks]
    encoded = pa.chunked_array(chunks).dictionary_encode().chunks
    ids = encoded[-1].dictionary
    order = pc.sort_indices(ids)
    places = np.empty(len(order), np.int32)
    places[_as_numpy(order)] = np.arange(len(order))
    names = np.array(ids.take(order).cast(pa.large_string()).to_pylist(), dtype=object)
    return names, [places[_as_numpy(chunk.indices)] for chunk in encoded]


def _as_numpy(integers: "pa.Array") -> Array:
    """Arrow's own `to_numpy` loads pandas."""
    return np.from_dlpack(integers)


def as_series(metric: Metric, numerators: Array, denominators: Array | None) -> Series:
    if np.isinf(numerators).any() or (denominators is not None and np.isinf(denominators).any()):
        raise infinite_values(metric.columns)
    if denominators is not None and metric.form == "rows" and not (denominators > 1).any():
        denominators = None
    values = numerators if denominators is None else divide(numerators, denominators)
    shares = not ((values > 1).any() or (values < 0).any())
    is_rate = shares and not (metric.is_rescaled or (numerators % 1 > 0).any())
    return Series(metric, values, denominators, is_rate)
