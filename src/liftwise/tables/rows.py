"""The unit table of a plain table, whose rows are units or belong to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec
from liftwise.sql.executor import fetch, hold
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import alias
from liftwise.tables.assignment import Assignments, Design, load_assignments
from liftwise.tables.ids import find_repeats, has_repeats, suspected_ids
from liftwise.tables.units import ARM, SEVERAL, UNIT_ID, Audit, Measure, UnitTable


def units_from_rows(source: Source, spec: UnitSpec, design: Design) -> UnitTable:
    metrics, keep = parse_metrics(spec.metrics, source), parse_filter(spec.where, source)
    ids = [source.find(spec.unit, "unit")] if spec.unit else suspected_ids(source)
    selection = Selection().measuring(metrics)
    assigned = load_assignments(source, spec, design, metrics, keep, selection, ids)
    table, arms = assigned.rows, assigned.arms
    if assigned.unit and has_repeats(table, arms, assigned.unit):
        return _clustered(assigned, metrics)

    columns, measures = dict(assigned.of_row), []
    for place, metric in enumerate(metrics):
        # A row with a value counts once, so an average over single rows has no denominator.
        sides = [metric.numerator] if metric.form == "rows" else metric.formulas
        measure, own = measure_columns(metric, place, [side.sql(table) for side in sides])
        measures.append(replace(measure, features=assigned.covariates[metric.name]))
        columns |= own
    audit = Audit(sum(arms.rows), repeats=None if spec.unit else find_repeats(table, arms, ids))
    return assigned.unit_table(table.select(columns), [*columns], arms.rows, measures, audit)


def measure_columns(
    metric: Metric, place: int, sides: Sequence[str], role: str = "y"
) -> tuple[Measure, dict[str, str]]:
    """Name the SQL of a metric's numerator and, if it has one, its denominator."""
    numerator = alias(role, place, metric.name)
    if len(sides) == 1:
        return Measure(metric, numerator), {numerator: sides[0]}
    denominator = f"per_{numerator}"
    present = f"{sides[1]} > 0" if metric.form == "rows" else f"{sides[1]} is not null"
    columns = {numerator: f"case when {present} then {sides[0]} end", denominator: sides[1]}
    return Measure(metric, numerator, denominator), columns


def _clustered(assigned: Assignments, metrics: Sequence[Metric]) -> UnitTable:
    table, arms, identity = assigned.rows, assigned.arms, assigned.of_row[UNIT_ID]
    double = table.dialect.double
    columns, measures = {**assigned.of_group, "row_count": double("count(*)")}, []
    for place, metric in enumerate(metrics):
        if metric.form == "quantile" and not metric.numerator.aggregates:
            values = table.select({UNIT_ID: identity, "value": metric.numerator.sql(table)})
            measure = Measure(metric, alias("y", place, metric.name), row_values=values)
        else:
            sides = [side.grouped(table) for side in metric.formulas]
            measure, own = measure_columns(metric, place, sides)
            columns |= own
        if value := _row_value(metric):
            blanks = alias("b", place, metric.name)
            measure = replace(measure, blank_rows=(blanks, "row_count"))
            columns[blanks] = double(f"count(*) - count({value.sql(table)})")
        measures.append(replace(measure, features=assigned.covariates[metric.name]))
    grouped = hold(table.select(columns, by=[identity]))
    by_arm = dict(fetch(Aggregates(grouped, ["count(*)"], by=[ARM])))
    relation, counts, mixed = without_mixed(grouped, by_arm, len(arms.labels))
    return assigned.unit_table(relation, [*columns], counts, measures, Audit(sum(arms.rows), mixed))


def _row_value(metric: Metric) -> Formula | None:
    """What each row contributes, for a metric that leaves out the rows without it."""
    if not metric.is_per_row:
        return None
    is_quantile = metric.form == "quantile"
    return metric.numerator if is_quantile else metric.numerator.aggregates[0].argument


def without_mixed(
    units: Relation, by_arm: Mapping[int, int], arms: int
) -> tuple[Relation, tuple[int, ...], int]:
    """The units that kept to one arm, how many each arm has, and how many did not."""
    counts, mixed = tuple(by_arm.get(arm, 0) for arm in range(arms)), by_arm.get(SEVERAL, 0)
    if mixed and not any(counts):
        raise InputError(
            f"Every one of the {wording.counted(mixed, 'unit')} is in more than one arm. "
            "`unit` must be what was randomized; for paired days, use `strata` instead."
        )
    return units.where(f"{ARM} <> {SEVERAL}") if mixed else units, counts, mixed
