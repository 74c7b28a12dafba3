"""The unit table as an analyst would audit it: with arms, metrics and features by name."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from liftwise.sql.dialect import lookup
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import ARM, STRATUM, UNIT_ID, UnitTable, listed

if TYPE_CHECKING:
    import pyarrow as pa


def unit_batches(units: UnitTable) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    columns = _columns(units)
    select = listed({f"c{place}": sql for place, sql in enumerate(columns.values())})
    for batch in units.engine.batches(f"select {select} from {units.sql} u"):
        arrays = dict(zip(columns, batch.columns, strict=True))
        if units.is_from_logs:
            arrays[EXPOSED] = arrays[EXPOSED].cast(pa.timestamp("us", "UTC"))
        yield pa.RecordBatch.from_pydict(arrays)


def _columns(units: UnitTable) -> dict[str, str]:
    string = units.engine.dialect.string
    named = [("unit", UNIT_ID)] * units.has_ids
    named.append(("arm", lookup(ARM, [(str(n), string(arm)) for n, arm in enumerate(units.arms)])))
    named += [(EXPOSED, EXPOSED)] * units.is_from_logs + [
        ("stratum", STRATUM)
    ] * units.is_stratified
    named += [("count", units.multiplicity)] if units.multiplicity else []
    for measure in units.measures:
        if measure.row_values:  # a quantile of rows has no value for a unit
            continue
        suffixes = (" (numerator)", " (denominator)") if measure.denominator else ("",)
        named += [
            (measure.name + end, sql) for end, sql in zip(suffixes, measure.columns, strict=True)
        ]
    named += [(each.name, each.column) for each in units.segments]
    named += [(each.name, each.column) for each in units.features]

    columns: dict[str, str] = {}
    for name, sql in named:
        while name in columns:
            name += "_"
        columns[name] = sql
    return columns
