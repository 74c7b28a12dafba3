"""A panel with a column for each unit, or for each period."""

from collections.abc import Sequence
from dataclasses import replace

from liftwise.io.dates import is_date
from liftwise.io.session import Session
from liftwise.specs.did import DidSpec
from liftwise.sql.executor import fetch
from liftwise.sql.instants import as_moment
from liftwise.sql.requests import Rows
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind
from liftwise.tables.panel.order import find_order
from liftwise.tables.stacked import Stacked


def as_long(source: Source, spec: DidSpec) -> Source:
    """Where the metric and one of `unit` and `time` name no column, they name what is spread."""
    unit, time = source.match(spec.unit), source.match(spec.time)
    metric = spec.metrics[0].strip()
    if (
        bool(unit) == bool(time)
        or source.match(metric)
        or not metric.replace(" ", "_").isidentifier()
    ):
        return source
    traits = (*spec.covariates, *spec.strata, spec.cluster, spec.arm)
    named = [source.match(name or "") for name in (spec.start, spec.treated, spec.weights, *traits)]
    columns = [name for name in source.columns if name not in (unit, time, *named)]
    columns = _unit_columns(source, spec, columns) if time else _period_columns(columns, spec)
    if len(columns) < 2:
        return source
    dates = _as_dates(columns, spec) if unit and is_date(columns[0]) else []
    spread = {metric: {name: name for name in columns}}
    return Stacked(source, spec.unit if time else spec.time, spread, dates)


def _as_dates(names: Sequence[str], spec: DidSpec) -> list[str]:
    """Names of columns, read as any column of dates would be."""
    with Session() as session:
        header = session.open(
            {"place": range(len(names)), spec.time: names}, replace(spec, db=None), "the header"
        )
        table = header.load(Selection(["place", spec.time]))
        rows = fetch(
            Rows(table, [table.number("place"), table.instant(spec.time)], is_ordered=True)
        )
    return [str(as_moment(time).date()) for _, time in rows]


def _unit_columns(source: Source, spec: DidSpec, columns: Sequence[str]) -> list[str]:
    """The columns of numbers. A long panel would have one of names, which rules this out."""
    if spec.treated or spec.start:
        return []
    values = source.load(Selection(columns)).values
    numbers = [
        name
        for name in columns
        if values[name].kind in (Kind.INTEGER, Kind.FLOAT) or values[name].is_mostly_numbers
    ]
    is_named = any(source.match(name) in numbers for name in spec.treated_units)
    return numbers if is_named or len(numbers) == len(columns) > 4 else []


def _period_columns(columns: Sequence[str], spec: DidSpec) -> list[str]:
    if dates := [name for name in columns if is_date(name)]:
        return dates
    # Columns that describe the units come first, and one that adds up the periods last.
    runs = (columns[start:stop] for start in range(8) for stop in (None, -1))
    ordered = (run for run in runs if len(run) > 2 and find_order(run, spec.time, spec.date_order))
    return list(next(ordered, []))
