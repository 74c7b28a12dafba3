"""The unit table of totals, in which one row stands for many units."""

from collections.abc import Mapping
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch, fetch_totals
from liftwise.sql.expressions.metrics import Metric, find_metric, parse_filter, parse_metrics
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Table, alias
from liftwise.tables.assignment import Design, load_assignments
from liftwise.tables.units import ARM, Audit, Measure, UnitTable

_COUNT = "unit_count"


def units_from_totals(
    source: Source, spec: UnitSpec, design: Design, count: str, sum_squares: Mapping[str, str]
) -> UnitTable:
    count = source.find(count, "count")
    metrics = parse_metrics(spec.metrics, source)
    totals = {metric.name: _total_column(metric, count) for metric in metrics}
    squares = {
        find_metric(name, list(totals), "sum_squares"): source.find(column, "sum_squares")
        for name, column in sum_squares.items()
    }
    selection = Selection(values=[count, *totals.values(), *squares.values()])
    keep = parse_filter(spec.where, source)
    assigned = load_assignments(source, spec, design, metrics, keep, selection)
    table, arms = assigned.rows, assigned.arms
    n = table.number(count)
    # A day that the export left blank adds nothing, and is counted.
    blank = " and ".join(f"{table.number(name)} is null" for name in [count, *totals.values()])
    table = table.where(f"not ({blank})")
    _require(table, f"{n} >= 0 and {n} = floor({n})", count, "is not a whole number of units")
    columns = {**assigned.of_row, _COUNT: n}
    measures = []
    for place, metric in enumerate(metrics):
        measure = Measure(metric, alias("y", place, metric.name))
        columns[measure.numerator] = table.number(totals[metric.name])
        _require_consistent(table, count, totals[metric.name], squares.get(metric.name))
        if metric.name in squares:
            measure = replace(measure, squares=alias("q", place, metric.name))
            columns[alias("q", place, metric.name)] = table.number(squares[metric.name])
        measures.append(measure)

    relation = table.select(columns)
    by_arm = fetch(Aggregates(relation, [f"sum({_COUNT})", "count(*)"], by=[ARM]))
    sizes, kept = {arm: int(size) for arm, size, _ in by_arm}, sum(row[2] for row in by_arm)
    if not any(sizes.values()):
        raise InputError(f"Column {wording.quoted(count)} of {table.name} counts no units.")
    counts = tuple(sizes.get(arm, 0) for arm in range(len(arms.labels)))
    units = assigned.unit_table(relation, [*columns], counts, measures, Audit(kept))
    units = replace(units, multiplicity=_COUNT)
    if kept < sum(arms.rows):
        units = units.noting(
            f"Left out: {wording.counted(sum(arms.rows) - kept, 'row')} with no figures."
        )
    if binary := [name for name in totals if name not in squares]:
        units = units.noting(f"Read as 0 or 1 for each unit: {wording.joined(binary)}.")
    return units


def _total_column(metric: Metric, count: str) -> str:
    """The column that a metric totals. Dividing it by the count says the same."""
    sides = [wording.folded(side).strip('"') for side in metric.text.split("/")]
    columns = list(map(wording.folded, metric.columns))
    if columns == [wording.folded(metric.text).strip('"')]:
        return metric.columns[0]
    if sides == columns[::-1] and metric.columns[0] == count:
        return metric.columns[1]
    raise InputError(
        f"With `count`, a metric is a column of totals, and {wording.quoted(metric.text)} is not. "
        "For a ratio of daily totals, drop `count` and pair the days with `strata`."
    )


def _require_consistent(table: Table, count: str, total: str, squares: str | None) -> None:
    n, y = table.number(count), table.number(total)
    _require(table, f"{y} is not null", total, "is empty; leave such rows out with `where`")
    if squares:
        holds = f"{table.number(squares)} * {n} >= {y} * {y} * (1 - 1e-9)"
        _require(table, holds, squares, "is too small to be the sum of each unit's square")
    else:
        problem = "cannot be a count of units that did something, so it needs `sum_squares`"
        _require(table, f"{y} between 0 and {n} and {y} = floor({y})", total, problem)


def _require(table: Table, condition: str, column: str, problem: str) -> None:
    failing = table.where(f"{flag(condition)} = 0")
    count, example = fetch_totals(failing, "count(*)", f"min({table.number(column)})")
    if count:
        such_as = "" if example is None else f", such as {example:g},"
        raise InputError(
            f"In {wording.counted(count, 'row')} of {table.name}{such_as} column "
            f"{wording.quoted(column)} {problem}."
        )
