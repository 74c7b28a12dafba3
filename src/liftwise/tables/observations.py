"""Loads observations: the rows or events that get a prediction, each beside its unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.specs.units import UnitSpec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.requests import Relation
from liftwise.sql.source import Selection, Source
from liftwise.tables.assignment import Design, load_assignments
from liftwise.tables.attributes import require_one_engine
from liftwise.tables.ids import require_shared_ids
from liftwise.tables.rows import units_from_rows
from liftwise.tables.units import UNIT_ID, Feature, UnitTable

# What stands in for a metric where the outcome is not known, or not in this table.
_ROW_COUNT = "rows=count(*)"


@dataclass(frozen=True)
class Observations(Relation):
    """Its columns are those of the unit table, the signals and the outcome."""

    name: str
    #: Keyed. Their features are the covariates; in a running test their measure counts rows.
    units: UnitTable
    signals: tuple[Feature, ...]
    outcome: str | None
    #: Whether a row is an observation. A unit without events has one row that is not.
    present: str = "true"
    #: Whether a unit may have several rows.
    is_grouped: bool = False
    #: Whether a unit's observations are added up, rather than averaged with everyone's.
    is_summed: bool = False
    #: In a table from the past, the column that was read as the unit.
    unit: str | None = None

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


def load_test(spec: SurrogateSpec, source: Source, events: Source | None) -> Observations:
    options = UnitSpec(
        unit=spec.unit, where=spec.where, strata=spec.strata, covariates=spec.covariates
    )
    return _load(spec, options, Design(spec.arm, spec.control), source, events, None)


def load_history(spec: SurrogateSpec, source: Source) -> Observations:
    has_unit = spec.events is not None or source.match(spec.unit or "")
    return _load_past(spec, UnitSpec(unit=spec.unit if has_unit else None), Design(), source, None)


def load_past_test(
    spec: SurrogateSpec, source: Source, events: Source | None, history: Observations | None
) -> Observations:
    """Keyed as history is, so that a unit in both is scored by the model that did not see it."""
    if history and history.dialect.name != source.dialect.name:
        raise InputError(
            f"{source.name} and {history.name} are kept in different places, so units that are in "
            "both cannot be recognised. Give `validation` and `history` both as files or frames, "
            "or both as tables of one database."
        )
    keyed_by = history.unit if history else None
    unit = next((name for name in (spec.unit, keyed_by) if name and source.match(name)), None)
    options = UnitSpec(
        unit=unit or (spec.unit if events or keyed_by else None),
        strata=tuple(filter(source.match, spec.strata)),
    )
    design = Design(spec.arm, spec.control)
    observed = _load_past(spec, options, design, source, events)
    if history and observed.unit and not (keyed_by or observed.is_grouped):
        return _load_past(spec, replace(options, unit=None), design, source, events)
    return observed


def _load_past(
    spec: SurrogateSpec, options: UnitSpec, design: Design, source: Source, events: Source | None
) -> Observations:
    """Rows that share a person's id are one unit even if it was not named, or they would leak."""
    outcome = find_outcome(spec, events or source)
    observed = _load(spec, options, design, source, events, outcome)
    if repeats := observed.units.audit.repeats:
        observed = _load(
            spec, replace(options, unit=repeats.column), design, source, events, outcome
        )
        note = f"Rows that share {wording.quoted(repeats.column)} are read as one unit."
        return replace(observed, units=observed.units.noting(note), unit=repeats.column)
    return replace(observed, unit=options.unit)


def _load(
    spec: SurrogateSpec,
    options: UnitSpec,
    design: Design,
    source: Source,
    events: Source | None,
    outcome: Metric | None,
) -> Observations:
    signals = _find_signals(spec, events or source, outcome)
    covariates = [source.find(name, "covariates") for name in options.covariates]
    metric = str(spec.outcome) if outcome and not events else _ROW_COUNT
    own_signals = [] if events else signals
    wanted = replace(options, metrics=(metric,), covariates=(*own_signals, *covariates))
    units = units_from_rows(source, wanted, design).keyed(spec.seed)
    measure, by_name = units.measures[0], {feature.name: feature for feature in units.features}
    features = tuple(by_name[name] for name in dict.fromkeys(covariates))
    units = replace(units, measures=(replace(measure, features=features),))
    if events:
        require_one_engine(source, events)
        observed = _joined(units, events, UnitSpec(unit=spec.unit), Design(), signals, outcome)
        return _with_events_counted(observed, source, events, str(spec.unit))
    if units.audit.rows > units.size:
        return replace(_joined(units, source, options, design, signals, outcome), units=units)
    columns = tuple(by_name[name] for name in signals), measure.numerator if outcome else None
    return Observations(units.engine, units.sql, source.name, units, *columns)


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
    design: Design,
    signals: Sequence[str],
    outcome: Metric | None,
) -> Observations:
    """Each row of the source beside its unit, so that a prediction never sees averaged signals."""
    metric = outcome or parse_metrics([_ROW_COUNT], source)[0]
    keep, wanted = parse_filter(options.where, source), replace(options, covariates=tuple(signals))
    selection = Selection().measuring([metric])
    assigned = load_assignments(source, wanted, design, [metric], keep, selection)
    features, text = assigned.covariates[metric.name], units.dialect.text
    columns = {f"own_{feature.column}": assigned.of_row[feature.column] for feature in features}
    columns["own_unit"] = text(assigned.of_row[UNIT_ID])
    columns["own_outcome"] = metric.numerator.sql(assigned.table)
    rows = assigned.rows.select(columns)
    audit = replace(units.audit, rows=sum(assigned.arms.rows))
    return Observations(
        units.engine,
        f"(select * from {units.sql} u left join {rows.sql} o on {text(UNIT_ID)} = own_unit)",
        source.name,
        replace(units, audit=audit).noting(*assigned.notes),
        tuple(replace(feature, column=f"own_{feature.column}") for feature in features),
        "own_outcome" if outcome else None,
        present="own_unit is not null",
        is_grouped=True,
    )


def _with_events_counted(
    observations: Observations, roster: Source, events: Source, unit: str
) -> Observations:
    units = observations.units
    matched, active = fetch_totals(observations, "count(own_unit)", "count(distinct own_unit)")
    if active < 0.01 * units.size:
        ids = [(source, source.find(unit, "unit")) for source in (roster, events)]
        require_shared_ids(*((source.load(Selection(labels=[name])), name) for source, name in ids))
    notes = [f"{wording.counted(units.size - active, 'unit')} had no event, and count as zero."]
    if strays := units.audit.rows - matched:
        notes.append(f"Left out: {wording.counted(strays, 'event')} of units not in the test.")
    units = replace(units, audit=replace(units.audit, rows=units.size)).noting(*notes)
    return replace(observations, name=roster.name, units=units, is_summed=True)
