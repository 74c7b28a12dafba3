"""Loads a table's cases: the rows or events that get a prediction, each beside its unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.specs.units import UnitSpec
from liftwise.sql.engine import Engine
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.table import Source
from liftwise.tables.assignment import Layout, describe
from liftwise.tables.attributes import require_one_engine
from liftwise.tables.ids import require_shared_ids
from liftwise.tables.rows import units_from_rows
from liftwise.tables.units import UNIT_ID, Feature, UnitTable, listed

# What stands in for a metric where the outcome is not known, or not in this table.
_ROW_COUNT = "rows=count(*)"


@dataclass(frozen=True)
class Cases:
    name: str
    #: Keyed. Their features are the covariates; in a running test their measure counts rows.
    units: UnitTable
    #: What follows FROM: the unit table's columns, the signals and the outcome.
    sql: str
    signals: tuple[Feature, ...]
    outcome: str | None
    #: Whether a row is a case. A unit without events has one row that is not.
    present: str = "true"
    #: Whether a unit may have several rows.
    is_grouped: bool = False
    #: Whether a unit's cases are added up, rather than averaged over all cases.
    is_summed: bool = False
    #: In a table from the past, the column that was read as the unit.
    unit: str | None = None

    @property
    def engine(self) -> Engine:
        return self.units.engine

    @property
    def usable(self) -> str:
        return f"{self.present} and {self.outcome} is not null" if self.outcome else self.present


def find_outcome(spec: SurrogateSpec, source: Source) -> Metric:
    text = str(spec.outcome)
    if text.isidentifier():
        source.find(text, "outcome")
    metric = parse_metrics([text], source, "outcome")[0]
    if metric.form != "rows":
        raise InputError(
            f"`outcome` must be a value of each row, such as hired or paid=(revenue > 0); "
            f"{wording.quoted(text)} is a ratio or an aggregate."
        )
    return metric


def load_test(spec: SurrogateSpec, source: Source, events: Source | None) -> Cases:
    options = UnitSpec(
        unit=spec.unit, where=spec.where, strata=spec.strata, covariates=spec.covariates
    )
    return _load(spec, options, Layout(spec.arm, str(spec.control)), source, events, None)


def load_history(spec: SurrogateSpec, source: Source) -> Cases:
    has_unit = spec.events is not None or source.match(spec.unit or "")
    return _load_past(spec, UnitSpec(unit=spec.unit if has_unit else None), Layout(), source, None)


def load_past_test(
    spec: SurrogateSpec, source: Source, events: Source | None, history: Cases | None
) -> Cases:
    """Keyed as history is, so that a unit in both is scored by the model that did not see it."""
    if history and history.engine.dialect.name != source.engine.dialect.name:
        raise InputError(
            f"{source.name} and {history.name} are kept in different places, so units that are in "
            "both cannot be recognised. Give `validation` and `history` both as files or frames, "
            "or both as tables of one database."
        )
    keyed_by = history.unit if history else None
    unit = next((name for name in (spec.unit, keyed_by) if name and source.match(name)), None)
    options = UnitSpec(
        unit=unit or (spec.unit if events or keyed_by else None),
        strata=list(filter(source.match, spec.strata)),
    )
    layout = Layout(spec.arm, str(spec.control))
    cases = _load_past(spec, options, layout, source, events)
    if history and cases.unit and not (keyed_by or cases.is_grouped):
        return _load_past(spec, replace(options, unit=None), layout, source, events)
    return cases


def _load_past(
    spec: SurrogateSpec, options: UnitSpec, layout: Layout, source: Source, events: Source | None
) -> Cases:
    """Rows that share a person's id are one unit even if it was not named, or they would leak."""
    outcome = find_outcome(spec, events or source)
    cases = _load(spec, options, layout, source, events, outcome)
    if repeats := cases.units.audit.repeats:
        cases = _load(spec, replace(options, unit=repeats.column), layout, source, events, outcome)
        note = f"Rows that share {wording.quoted(repeats.column)} are read as one unit."
        return replace(cases, units=cases.units.noting(note), unit=repeats.column)
    return replace(cases, unit=options.unit)


def _load(
    spec: SurrogateSpec,
    options: UnitSpec,
    layout: Layout,
    source: Source,
    events: Source | None,
    outcome: Metric | None,
) -> Cases:
    signals = _find_signals(spec, events or source, outcome)
    covariates = [source.find(name, "covariates") for name in options.covariates]
    metric = str(spec.outcome) if outcome and not events else _ROW_COUNT
    own_signals = [] if events else signals
    wanted = replace(options, metrics=[metric], covariates=[*own_signals, *covariates])
    units = units_from_rows(source, wanted, layout).keyed(spec.seed)
    measure, by_name = units.measures[0], {each.name: each for each in units.features}
    features = tuple(by_name[name] for name in dict.fromkeys(covariates))
    units = replace(units, measures=(replace(measure, features=features),))
    if events:
        require_one_engine(source, events)
        cases = _joined(units, events, UnitSpec(unit=spec.unit), Layout(), signals, outcome)
        return _with_events_counted(cases, source, events, str(spec.unit))
    if units.audit.rows > units.size:
        return replace(_joined(units, source, options, layout, signals, outcome), units=units)
    found = tuple(by_name[name] for name in signals)
    return Cases(source.name, units, units.sql, found, measure.numerator if outcome else None)


def _find_signals(spec: SurrogateSpec, source: Source, outcome: Metric | None) -> list[str]:
    option = "prediction" if spec.prediction else "surrogates"
    names = [spec.prediction] if spec.prediction else spec.surrogates
    signals = list(dict.fromkeys(source.find(name, option) for name in names))
    forbidden = dict.fromkeys(outcome.columns if outcome else (), "the outcome")
    forbidden |= {source.match(spec.arm) or "": "the arm"}
    forbidden |= {source.match(spec.unit or "") or "": "the unit"}
    for name in filter(forbidden.__contains__, signals):
        raise InputError(
            f"{wording.quoted(name)} is {forbidden[name]}, so it cannot be in `{option}`. "
            "Name what is known early, and predicts the outcome."
        )
    return signals


def _joined(
    units: UnitTable,
    source: Source,
    options: UnitSpec,
    layout: Layout,
    signals: Sequence[str],
    outcome: Metric | None,
) -> Cases:
    """Each row of the source beside its unit, so that a prediction never sees averaged signals."""
    metric = outcome or parse_metrics([_ROW_COUNT], source)[0]
    keep, wanted = parse_filter(options.where, source), replace(options, covariates=signals)
    described = describe(source, wanted, layout, [metric], keep, values=metric.columns)
    row = {trait.column: trait.row for trait in described.traits}
    features, text = described.features[metric.name], units.engine.dialect.text
    columns = {f"case_{each.column}": row[each.column] for each in features}
    columns |= {"case_unit": text(row[UNIT_ID])}
    columns |= {"case_outcome": metric.numerator.sql(described.table)}
    rows = f"select {listed(columns)} from {described.table.sql} t where {described.arms.usable}"
    sql = (
        f"(select u.*, c.* from {units.sql} u left join ({rows}) c on {text(UNIT_ID)} = case_unit)"
    )
    return Cases(
        source.name,
        replace(units, audit=replace(units.audit, rows=sum(described.arms.rows))).noting(
            *described.notes
        ),
        sql,
        tuple(replace(each, column=f"case_{each.column}") for each in features),
        "case_outcome" if outcome else None,
        present="case_unit is not null",
        is_grouped=True,
    )


def _with_events_counted(cases: Cases, roster: Source, events: Source, unit: str) -> Cases:
    units = cases.units
    query = f"select count(case_unit), count(distinct case_unit) from {cases.sql} c"
    matched, active = cases.engine.rows(query)[0]
    if active < 0.01 * units.size:
        names = [(each, each.find(unit, "unit")) for each in (roster, events)]
        require_shared_ids(*((each.load(labels=[name]), name) for each, name in names))
    notes = [f"{wording.counted(units.size - active, 'unit')} had no event, and count as zero."]
    if strays := units.audit.rows - matched:
        notes.append(f"Left out: {wording.counted(strays, 'event')} of units not in the test.")
    units = replace(units, audit=replace(units.audit, rows=units.size)).noting(*notes)
    return replace(cases, name=roster.name, units=units, is_summed=True)
