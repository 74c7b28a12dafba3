"""The unit table of a plain table, whose rows are units or belong to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec
from liftwise.sql.engine import Engine
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.table import Source, Table, alias
from liftwise.tables.assignment import Described, Layout, describe
from liftwise.tables.ids import MANY_ROWS, count_distinct, find_repeats, suspected_ids
from liftwise.tables.units import ARM, SEVERAL, STRATUM, UNIT_ID, Audit, Measure, UnitTable, listed

MOST_STRATA = 100_000


def units_from_rows(source: Source, spec: UnitSpec, layout: Layout) -> UnitTable:
    metrics = parse_metrics(spec.metrics, source)
    suspects = [] if spec.unit else suspected_ids(source)
    values = [column for metric in metrics for column in metric.columns]
    keep = parse_filter(spec.where, source)
    described = describe(source, spec, layout, metrics, keep, values=values, labels=suspects)
    table, arms, unit = described.table, described.arms, described.unit
    rows = sum(arms.rows)
    if unit and count_distinct(table, unit, arms.usable, rows > MANY_ROWS)[1] < rows:
        return _clustered(described, metrics)

    columns = {trait.column: trait.row for trait in described.traits}
    measures = []
    for place, metric in enumerate(metrics):
        # A row with a value counts once, so an average over single rows has no denominator.
        sides = [metric.numerator] if metric.form == "rows" else metric.formulas
        measure, sql = measure_columns(metric, place, [side.sql(table) for side in sides])
        measures.append(replace(measure, features=described.features[metric.name]))
        columns |= sql
    relation = f"(select {listed(columns)} from {table.sql} t where {arms.usable})"
    audit = Audit(rows, repeats=find_repeats(table, arms, suspects))
    return assemble(described, relation, columns, arms.rows, measures, audit)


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


def _clustered(described: Described, metrics: Sequence[Metric]) -> UnitTable:
    table, arms = described.table, described.arms
    identity = next(trait.row for trait in described.traits if trait.column == UNIT_ID)
    rows = f"from {table.sql} t where {arms.usable}"
    columns = {trait.column: trait.group for trait in described.traits} | {UNIT_ID: identity}
    columns["row_count"] = table.engine.dialect.double("count(*)")
    measures = []
    for place, metric in enumerate(metrics):
        if metric.form == "quantile" and not metric.numerator.aggregates:
            values = (
                f"(select {identity} as {UNIT_ID}, {metric.numerator.sql(table)} as value {rows})"
            )
            measure = Measure(metric, alias("y", place, metric.name), row_values=values)
        else:
            sides = [side.grouped(table) for side in metric.formulas]
            measure, sql = measure_columns(metric, place, sides)
            columns |= sql
        if value := _row_value(metric):
            measure = replace(measure, blank_rows=(alias("b", place, metric.name), "row_count"))
            columns[alias("b", place, metric.name)] = _blank_rows(value, table)
        measures.append(replace(measure, features=described.features[metric.name]))
    grouped = table.engine.hold(f"select {listed(columns)} {rows} group by {identity}")
    relation, counts, mixed = without_mixed(table.engine, grouped, len(arms.labels))
    return assemble(described, relation, columns, counts, measures, Audit(sum(arms.rows), mixed))


def _row_value(metric: Metric) -> Formula | None:
    """What each row contributes, for a metric that leaves out the rows without it."""
    if not metric.is_per_row:
        return None
    return (
        metric.numerator.aggregates[0].argument if metric.form != "quantile" else metric.numerator
    )


def _blank_rows(value: Formula, table: Table) -> str:
    return table.engine.dialect.double(f"count(*) - count({value.sql(table)})")


def without_mixed(engine: Engine, relation: str, arms: int) -> tuple[str, tuple[int, ...], int]:
    """The units that kept to one arm, how many each arm has, and how many did not."""
    found = dict(engine.rows(f"select {ARM}, count(*) from {relation} u group by {ARM}"))
    counts, mixed = tuple(found.get(arm, 0) for arm in range(arms)), found.get(SEVERAL, 0)
    if mixed and not any(counts):
        raise InputError(
            f"Every one of the {wording.counted(mixed, 'unit')} is in more than one arm. "
            "`unit` must be what was randomized; for paired days, use `strata` instead."
        )
    kept = f"(select * from {relation} u where {ARM} <> {SEVERAL})" if mixed else relation
    return kept, counts, mixed


def assemble(
    described: Described,
    relation: str,
    columns: Iterable[str],
    counts: tuple[int, ...],
    measures: Sequence[Measure],
    audit: Audit,
) -> UnitTable:
    engine = described.table.engine
    is_stratified = any(trait.column == STRATUM for trait in described.traits)
    if is_stratified:
        _require_sound_strata(engine, relation)
    return UnitTable(
        engine,
        relation,
        tuple(columns),
        described.arms.labels,
        counts,
        tuple(measures),
        audit,
        has_ids=described.unit is not None,
        is_stratified=is_stratified,
        segments=described.segments,
        notes=described.notes,
    )


def _require_sound_strata(engine: Engine, relation: str) -> None:
    split = f"count(case when {STRATUM} = {SEVERAL} then 1 end)"
    strata, straddling = engine.rows(
        f"select count(distinct {STRATUM}), {split} from {relation} u"
    )[0]
    if strata > MOST_STRATA:
        raise InputError(f"`strata` makes {strata:,} groups; the limit is {MOST_STRATA:,}.")
    if straddling:
        raise InputError(
            f"{wording.counted(straddling, 'unit')} have rows in more than one of the `strata`. "
            "A stratum is what a unit was in when it was randomized, such as its first day."
        )
