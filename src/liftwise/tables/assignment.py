"""What describes a unit rather than measures it: its id, arm, stratum, segments and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import MOST_COVARIATES, UnitSpec
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, find_metric
from liftwise.sql.instants import DAY
from liftwise.sql.table import Kind, Source, Table, alias
from liftwise.tables.arms import Arms, Assignment, find_arms
from liftwise.tables.units import ARM, SEVERAL, STRATUM, UNIT_ID, Feature, Segment


@dataclass(frozen=True)
class Layout:
    """What a verb asks of the unit table, beyond the options that all verbs share."""

    arm: str | None = None
    control: str = ""
    segments: Sequence[str] = ()
    #: From logs, also measure this metric day by day; "" is the first.
    daily_metric: str | None = None


@dataclass(frozen=True)
class Trait:
    """A column of the unit table: its SQL on one row, and on a group of rows."""

    column: str
    row: str
    group: str


@dataclass(frozen=True)
class Described:
    table: Table
    arms: Arms
    unit: str | None
    traits: list[Trait]
    segments: tuple[Segment, ...]
    #: Each metric's covariates, by its name.
    features: dict[str, tuple[Feature, ...]]
    notes: tuple[str, ...]


def describe(
    source: Source,
    spec: UnitSpec,
    layout: Layout,
    metrics: Sequence[Metric],
    keep: Formula,
    *,
    values: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> Described:
    """Load the columns that describe units, along with any other `values` and `labels`."""
    unit = source.find(spec.unit, "unit") if spec.unit else None
    assignment = Assignment(source.find(layout.arm, "arm"), layout.control) if layout.arm else None
    strata = [source.find(name, "strata") for name in spec.strata]
    segments = list(dict.fromkeys(source.find(name, "segments") for name in layout.segments))
    covariates = _covariates(source, spec, metrics)
    columns = list(dict.fromkeys(name for names in covariates.values() for name in names))
    if len(columns) > MOST_COVARIATES:
        raise InputError(
            f"`covariates` names {len(columns)} columns; the limit is {MOST_COVARIATES}."
        )
    arm = [assignment.column] if assignment else []
    for option, names in (("covariates", columns), ("strata", strata), ("segments", segments)):
        if set(arm) & set(names):
            raise InputError(f"{wording.quoted(arm[0])} is the arm, so it cannot be in `{option}`.")

    named = [*arm, *filter(None, [unit]), *strata, *segments, *labels]
    table = source.load(values=[*values, *keep.columns, *columns], labels=named)
    arms = find_arms(table, assignment, keep.sql(table), unit)

    traits = [_single(ARM, arms.sql, str(SEVERAL))]
    if unit:
        identity = (
            table.labels[unit].sql if table.labels[unit].kind is Kind.INTEGER else table.label(unit)
        )
        traits.append(Trait(UNIT_ID, identity, f"min({identity})"))
    if strata:
        code = table.engine.dialect.key([f"lower({_group_label(table, name)})" for name in strata])
        traits.append(_single(STRATUM, code, str(SEVERAL)))
    cuts = tuple(Segment(name, alias("s", place, name)) for place, name in enumerate(segments))
    traits += [_single(cut.column, _group_label(table, cut.name), "'(several)'") for cut in cuts]
    features = {name: _feature(table, name, place) for place, name in enumerate(columns)}
    traits += [trait for _, trait in features.values()]
    by_metric = {
        key: tuple(features[name][0] for name in names) for key, names in covariates.items()
    }
    return Described(table, arms, unit, traits, cuts, by_metric, (*table.notes, *arms.notes))


def _covariates(source: Source, spec: UnitSpec, metrics: Sequence[Metric]) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {metric.name: [] for metric in metrics}
    for entry in spec.covariates:
        owner, equals, name = entry.partition("=")
        if source.match(entry) or not equals:
            owners, name = list(chosen), entry
        else:
            owners = [find_metric(owner, list(chosen), "covariates")]
        column = source.find(name, "covariates")
        for each in owners:
            chosen[each] += [column] * (column not in chosen[each])
    return chosen


def shared_by_rows(sql: str, otherwise: str) -> str:
    """The value that all of a group's rows have, or else `otherwise`."""
    return f"case when min({sql}) = max({sql}) then min({sql}) else {otherwise} end"


def _single(column: str, sql: str, otherwise: str) -> Trait:
    return Trait(column, sql, shared_by_rows(sql, otherwise))


def _group_label(table: Table, name: str) -> str:
    return f"coalesce({table.label(name)}, '(missing)')"


def _feature(table: Table, name: str, place: int) -> tuple[Feature, Trait]:
    column, stored = alias("x", place, name), table.values[name]
    if stored.kind is Kind.TEXT and not stored.is_mostly_numbers:
        return Feature(name, column, is_category=True), Trait(
            column, stored.sql, f"min({stored.sql})"
        )
    if stored.kind in (Kind.DATE, Kind.TIMESTAMP):
        sql = table.engine.dialect.divide(table.instant(name), str(DAY))
    else:
        sql = table.number(name)
    return Feature(name, column), Trait(column, sql, f"avg({sql})")
