"""The unit table of a plain table, whose rows are units or belong to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import USED
from liftwise.specs.units import UnitSpec
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch, fetch_together, hold
from liftwise.sql.expressions.formulas import Aggregate, Formula
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, alias
from liftwise.tables import blanks
from liftwise.tables.assignment import Assignments, Design, load_assignments
from liftwise.tables.clusters import find_clusters
from liftwise.tables.exclusions import count_exclusions
from liftwise.tables.exposures import IN_SEVERAL_ARMS
from liftwise.tables.ids import find_repeats, has_repeats, suspected_ids
from liftwise.tables.ledger import Count
from liftwise.tables.spare import survey
from liftwise.tables.triggers import Trigger
from liftwise.tables.units import ARM, SEVERAL, UNIT_ID, Audit, Measure, Mixing, UnitTable
from liftwise.tables.uptake import Uptake

_HOME = "home_arm"


def units_from_rows(source: Source, spec: UnitSpec, design: Design) -> UnitTable:
    metrics, keep = parse_metrics(spec.metrics, source), parse_filter(spec.where, source)
    ids = [source.find(spec.unit, "unit")] if spec.unit else suspected_ids(source)
    factors = [source.match(arm) for arm in design.controls]
    kinds = blanks.kinds_of(source, metrics, [*ids, *factors]) if design.seeks_kinds else {}
    selection = blanks.selecting(Selection().measuring(metrics), kinds.values())
    uptake = Uptake.parse(design.took, source) if design.took else None
    selection = uptake.selecting(selection) if uptake else selection
    trigger = Trigger.of_rows(spec.trigger, source) if spec.trigger else None
    selection = trigger.selecting(selection) if trigger else selection
    assigned = load_assignments(source, spec, design, metrics, keep, selection, ids)
    assigned = trigger.marking(assigned) if trigger else assigned
    table, arms = assigned.rows, assigned.arms
    if assigned.unit and has_repeats(table, arms, assigned.unit):
        return _clustered(assigned, metrics, kinds, uptake)

    columns, measures = dict(assigned.of_row), []
    for place, metric in enumerate(metrics):
        # A row with a value counts once, so an average over single rows has no denominator.
        sides = [metric.numerator] if metric.form == "rows" else metric.formulas
        measure, own = measure_columns(metric, place, [side.sql(table) for side in sides])
        measures.append(replace(measure, features=assigned.covariates[metric.name]))
        columns |= own
    if uptake:
        measures, own = uptake.of_rows(assigned, measures, is_grouped=False)
        columns |= own

    def with_labels(factor: Design, names: Sequence[str]) -> Assignments:
        wider = replace(selection, labels=[*selection.labels, *names])
        return load_assignments(source, spec, replace(factor, segments=()), metrics, keep, wider)

    repeats, spare = None if spec.unit else find_repeats(table, arms, ids), []
    # One factor may have been given to whole clusters, though the others were not.
    for factor in design.factor_by_factor() if design.seeks_clusters else ():
        if repeats:
            break
        numbers = [name for name in table.values if table.values[name].kind is Kind.FLOAT]
        unique = [assigned.unit, *filter(arms.is_known_unique, ids)]
        named = [*unique, *selection.values, *numbers, *factors]
        spare = survey(source, named, source.match(str(factor.arm)))
        if design.experiment:  # the first rows hold other tests' arms too
            spare = [replace(column, mixed=0) for column in spare]
        repeats = find_clusters(spare, partial(with_labels, factor), metrics)
    exclusions = count_exclusions(assigned, row_is="1")
    searched = len({*(() if spec.unit else ids), *(column.name for column in spare)})
    audit = Audit(sum(arms.rows), exclusions=exclusions, searched=searched, repeats=repeats)
    fates = {USED: dict(zip(arms.labels, arms.rows, strict=True))}
    return assigned.unit_table(table.select(columns), [*columns], arms.rows, measures, audit, fates)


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


def _clustered(
    assigned: Assignments,
    metrics: Sequence[Metric],
    kinds: Mapping[Aggregate, Formula],
    uptake: Uptake | None,
) -> UnitTable:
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
            blank = alias("b", place, metric.name)
            measure = replace(measure, blank_rows=(blank, "row_count"))
            columns[blank] = double(f"count(*) - count({value.sql(table)})")
        else:
            counts = [
                (double(blank.over_rows(table)), double(rows.over_rows(table)))
                for aggregate in blanks.valued_aggregates(metric)
                for blank, rows in [blanks.blank_counts(aggregate, kinds.get(aggregate))]
            ]
            inside, own = blanks.blank_columns(metric, place, counts)
            measure = replace(measure, blank_inside=inside)
            columns |= own
        measures.append(replace(measure, features=assigned.covariates[metric.name]))
    if uptake:
        measures, own = uptake.of_rows(assigned, measures, is_grouped=True)
        columns |= own
    grouped = hold(table.select(columns | {_HOME: _home(arms.sql)}, by=[identity]))
    tallies = fetch(Aggregates(grouped, ["count(*)", "sum(row_count)"], by=[ARM]))
    by_arm, rows = ({row[0]: int(row[side]) for row in tallies} for side in (1, 2))
    relation, sizes, mixed = without_mixed(grouped, by_arm, len(arms.labels))
    audit = Audit(
        sum(arms.rows),
        mixed,
        mixing=_mixing(grouped, measures, len(sizes)) if mixed else None,
        exclusions=count_exclusions(assigned, row_is=None),
    )
    left_out = rows.pop(SEVERAL, 0)
    fates: dict[str, Count] = {USED: arms.by_label(rows), IN_SEVERAL_ARMS: left_out}
    return assigned.unit_table(relation, [*columns], sizes, measures, audit, fates)


def _home(arm: str) -> str:
    """Of a unit's two arms, the one that has two thirds of its rows."""
    low, high, total = f"min({arm})", f"max({arm})", f"3 * sum({arm})"
    return (
        f"case when {total} <= count(*) * (2 * {low} + {high}) then {low} "
        f"when {total} >= count(*) * ({low} + 2 * {high}) then {high} end"
    )


def _mixing(units: Relation, measures: Sequence[Measure], arms: int) -> Mixing:
    measure = next((measure for measure in measures if not measure.row_values), None)
    y = units.dialect.divide(measure.numerator, measure.denominator or "1") if measure else "0"
    is_mixed = f"{ARM} = {SEVERAL}"
    moments = [f"count({y})", f"sum({y})", f"sum({y} * {y})"]
    homes, outcomes = fetch_together(
        [
            Aggregates(units.where(f"{is_mixed} and {_HOME} is not null"), ["count(*)"], [_HOME]),
            Aggregates(units, moments, [flag(f"not {is_mixed}")]),
        ]
    )
    mostly_in = dict(homes.astype(int).tolist())
    return Mixing(tuple(mostly_in.get(arm, 0) for arm in range(arms)), outcomes[:, 1:])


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
            "`unit` must be what was randomized. For markets that were switched on and off, use "
            "switchback; for paired days, `strata`."
        )
    return units.where(f"{ARM} <> {SEVERAL}") if mixed else units, counts, mixed
