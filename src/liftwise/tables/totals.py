"""The unit table of totals, in which one row stands for many units."""

import re
from collections.abc import Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import USED, Presumption
from liftwise.specs.ab import AbSpec
from liftwise.sql.dialect import flag, lookup
from liftwise.sql.executor import fetch, fetch_totals
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, find_metric, parse_filter, parse_metrics
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Table, alias
from liftwise.tables.assignment import Design, load_assignments
from liftwise.tables.exclusions import count_exclusions
from liftwise.tables.frequencies import is_frequency_table
from liftwise.tables.stacked import Stacked
from liftwise.tables.units import ARM, Audit, Measure, UnitTable

_COUNT = "unit_count"
_EMPTY = "is empty; leave such rows out with `where`"


def units_from_totals(source: Source, spec: AbSpec, design: Design) -> UnitTable:
    source = with_a_row_an_arm(source, spec)
    count = source.find(str(spec.count), "count")
    metrics = parse_metrics(spec.metrics, source)
    totals = {metric.name: _total_column(metric, count) for metric in metrics}
    squares = {
        find_metric(name, list(totals), "sum_squares"): source.find(column, "sum_squares")
        for name, column in spec.sum_squares.items()
    }
    variances = {
        find_metric(name, list(totals), "variances"): _variance(text, source)
        for name, text in spec.variances.items()
    }
    selection = Selection(values=[count, *totals.values(), *squares.values()])
    selection = selection.computing([("`variances`", formula) for formula in variances.values()])
    keep = parse_filter(spec.where, source)
    assigned = load_assignments(source, spec, design, metrics, keep, selection)
    table, arms = assigned.rows, assigned.arms
    n = table.number(count)
    # A day that the export left blank adds nothing, and is counted.
    blank = " and ".join(f"{table.number(name)} is null" for name in [count, *totals.values()])
    table = table.where(f"not ({blank})")
    _require(table, f"{n} >= 0 and {n} = floor({n})", count, "is not a whole number of units")
    table = _without_subtotals(table, assigned.of_row[ARM], n, [*totals.values()], bool(variances))
    columns = {**assigned.of_row, _COUNT: n}
    measures = []
    for place, metric in enumerate(metrics):
        measure = Measure(metric, alias("y", place, metric.name))
        column = totals[metric.name]
        if metric.name in variances:
            total, square = _from_moments(table, n, column, variances[metric.name].sql(table))
        elif metric.name not in squares and is_frequency_table(assigned, table, column):
            _require(table, f"{table.number(column)} is not null", column, _EMPTY)
            total, square = f"{table.number(column)} * {n}", ""
        else:
            _require_consistent(table, count, column, squares.get(metric.name))
            total = table.number(column)
            square = table.number(squares[metric.name]) if metric.name in squares else ""
        columns[measure.numerator] = total
        if square:
            measure = replace(measure, squares=alias("q", place, metric.name))
            columns[alias("q", place, metric.name)] = square
        measures.append(measure)

    relation = table.select(columns)
    by_arm = fetch(Aggregates(relation, [f"sum({_COUNT})", "count(*)"], by=[ARM]))
    sizes, kept = {arm: int(size) for arm, size, _ in by_arm}, sum(row[2] for row in by_arm)
    if not any(sizes.values()):
        raise InputError(f"Column {wording.quoted(count)} of {table.name} counts no units.")
    counts = tuple(sizes.get(arm, 0) for arm in range(len(arms.labels)))
    used = {arm: rows for arm, _, rows in by_arm}
    unused = {arm: rows - used.get(arm, 0) for arm, rows in enumerate(arms.rows)}
    fates = {
        USED: arms.by_label(used),
        "had no figures, or added up other rows": arms.by_label(unused),
    }
    audit = Audit(kept, exclusions=count_exclusions(assigned, row_is=n))
    units = assigned.unit_table(relation, [*columns], counts, measures, audit, fates)
    units = replace(units, multiplicity=_COUNT)
    if kept < sum(arms.rows):
        units = units.noting(
            f"Left out: {wording.counted(sum(arms.rows) - kept, 'row')} with no figures of its own."
        )
    if binary := [name for name in totals if name not in squares | variances]:
        units = units.noting(f"Read as 0 or 1 for each unit: {wording.joined(binary)}.")
    return units


def with_a_row_an_arm(source: Source, spec: AbSpec) -> Source:
    """Arms side by side, as in count_c, count_t, mean_c and mean_t, stacked."""
    if not isinstance(spec.arm, str) or source.match(spec.arm) or source.match(str(spec.count)):
        return source

    def by_arm(name: str) -> dict[str, str]:
        stem = re.escape(name.strip())
        pattern = re.compile(rf"{stem}[ _.](.+)|(.+)[ _.]{stem}", re.IGNORECASE)
        matches = filter(None, map(pattern.fullmatch, source.columns))
        return {match[1] or match[2]: match[0] for match in matches}

    arms = by_arm(str(spec.count))
    words = re.findall(r"\w+", " ".join([*spec.metrics, *spec.variances.values()]))
    names = [str(spec.count), *spec.metrics, *spec.sum_squares.values(), *words]
    spread = {
        name: {arm: columns[arm] for arm in arms}
        for name in names
        if (columns := by_arm(name)).keys() >= arms.keys() and not source.match(name)
    }
    return Stacked(source, spec.arm, spread) if len(arms) > 1 else source


def _variance(text: str, source: Source) -> Formula:
    """A column, or an expression such as sd * sd."""
    (metric,) = parse_metrics([text], source, "variances")
    if metric.form != "rows":
        raise InputError(f"{wording.quoted(text)} in `variances` must be a column, or one squared.")
    return metric.numerator


def _from_moments(table: Table, n: str, column: str, variance: str) -> tuple[str, str]:
    """The total and the sum of squares of units that have this mean and sample variance."""
    mean = table.number(column)
    _require(table, f"{n} = 0 or {mean} is not null", column, _EMPTY)
    _require(table, f"{n} < 2 or {variance} >= 0", column, "has no variance, or one below zero")
    spread = f"case when {n} > 1 then ({n} - 1) * {variance} else 0 end"
    return f"coalesce({n} * {mean}, 0)", f"coalesce({spread} + {n} * {mean} * {mean}, 0)"


def _without_subtotals(
    table: Table, arm: str, n: str, totals: Sequence[str], has_means: bool
) -> Table:
    """Without the row that adds up an arm's other rows, if every arm has one."""
    sums = [n] if has_means else [n, *map(table.number, totals)]
    halves = " and ".join(f"abs(sum({sql}) - 2 * max({sql})) <= 1e-4 * max({sql})" for sql in sums)
    # Two rows alike and one of twice their size are likelier to be round numbers.
    is_varied = f"count(*) > 3 or (count(*) = 3 and 2 * min({n}) <> max({n}))"
    arms = fetch(Aggregates(table, [f"max({n})", flag(f"{halves} and ({is_varied})")], by=[arm]))
    if not arms or not all(has_total for *_, has_total in arms):
        return table
    presumed = f"that each arm's largest row in {table.name} is its total, and left it out"
    evidence = "it is the sum of the arm's other rows"
    table.engine.presumptions.append(Presumption("where", presumed, evidence))
    largest = [(str(number), table.dialect.constant(size)) for number, size, _ in arms]
    return table.where(f"{n} < {lookup(arm, largest)}")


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
    _require(table, f"{y} is not null", total, _EMPTY)
    if squares:
        holds = f"{table.number(squares)} * {n} >= {y} * {y} * (1 - 1e-9)"
        _require(table, holds, squares, "is too small to be the sum of each unit's square")
    else:
        problem = "cannot be a count of units that did something, so it needs `sum_squares`"
        problem += " or, if it is a mean, `variances`"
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
