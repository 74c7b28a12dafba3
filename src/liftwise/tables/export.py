"""The unit table as an analyst would audit it: with arms, metrics and features by name."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from liftwise.sql.dialect import lookup
from liftwise.sql.executor import fetch_together, stream
from liftwise.sql.requests import Aggregates, Rows
from liftwise.stats.arrays import Array
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import ARM, STRATUM, TRIGGERED, UNIT_ID, UnitTable

if TYPE_CHECKING:
    import pyarrow as pa

#: Sums of the same numbers in another order differ by less than this share.
_ROUNDING = 1e-9


def unit_batches(units: UnitTable) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    columns = _named_columns(units)
    for batch in stream(Rows(units, list(columns.values()))):
        arrays = dict(zip(columns, batch.columns, strict=True))
        if units.is_from_logs:
            arrays[EXPOSED] = arrays[EXPOSED].cast(pa.timestamp("us", "UTC"))
        yield pa.RecordBatch.from_pydict(arrays)


def _named_columns(units: UnitTable) -> dict[str, str]:
    arms = [(str(number), units.dialect.string(arm)) for number, arm in enumerate(units.arms)]
    own = {"unit": UNIT_ID, "arm": ARM, EXPOSED: EXPOSED, "stratum": STRATUM}
    own["triggered"] = TRIGGERED
    named = [
        (name, sql)
        for name, sql in own.items()
        if sql in (*units.columns, *units.design_axes.values())
    ]
    named += [("count", units.multiplicity)] if units.multiplicity else []
    for measure in units.measures:
        if not measure.row_values:  # a quantile of rows has no value for a unit
            ends = (" (numerator)", " (denominator)") if measure.denominator else ("",)
            named += zip([measure.name + end for end in ends], measure.columns, strict=True)
    uptakes = {measure.uptake: measure.name for measure in units.measures if measure.uptake}
    named += [
        (f"took ({name})" if len(uptakes) > 1 else "took", sql) for sql, name in uptakes.items()
    ]
    named += [(segment.name, segment.column) for segment in units.segments]
    named += [(feature.name, feature.column) for feature in units.features]
    columns: dict[str, str] = {}
    for name, sql in named:
        while name in columns:
            name += "_"
        columns[name] = lookup(ARM, arms) if sql == ARM else sql
    return columns


def checksum_aggregates(units: UnitTable) -> list[str]:
    """The count, then each exported number's sum and sum of squares, which analyses need anyway.

    A hash of each unit's labels counts as a number, alone and tied to the first true one. The
    numbers themselves cannot be hashed, as totals of events vary in their last digits.
    """
    labels = {UNIT_ID, EXPOSED, STRATUM, *(segment.column for segment in units.segments)}
    labels |= {feature.column for feature in units.features if feature.is_category}
    exported = [sql for sql in _named_columns(units).values() if sql.isidentifier()]
    numbers = [sql for sql in exported if sql not in labels]
    if hashed := [sql for sql in exported if sql in labels]:
        code = units.dialect.double(units.dialect.key(hashed))
        numbers += [code, *(f"({code} * {sql})" for sql in numbers[:1])]
    return ["count(*)", *(f"sum({term})" for sql in numbers for term in (sql, f"{sql} * {sql}"))]


def checksums(arms: Array, aggregates: Array) -> tuple[float, ...]:
    """Those aggregates by (group, aggregate), added up with another weight for each arm."""
    return tuple(((1 + arms) @ aggregates).tolist())


def is_unchanged(units: UnitTable, before: Sequence[float]) -> bool:
    (table,) = fetch_together([Aggregates(units, checksum_aggregates(units), by=[ARM])])
    then, now = np.array(before), np.array(checksums(table[:, 0], table[:, 1:]))
    if len(now) != len(then) or now[0] != then[0]:
        return False
    sums_agree = np.abs(now - then)[1::2] <= _ROUNDING * np.sqrt(then[0] * then[2::2])
    return bool(sums_agree.all()) and np.allclose(now[2::2], then[2::2], rtol=_ROUNDING, atol=0)
