"""The unit table of an exposure log and its event logs."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_totals, hold
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, find_metric, parse_filter, parse_metrics
from liftwise.sql.instants import DAY, floored, spelled
from liftwise.sql.requests import Relation, listed
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, alias
from liftwise.tables import features
from liftwise.tables.assignment import Assignments, Design, load_assignments
from liftwise.tables.attributes import require_one_engine
from liftwise.tables.events import EventLog
from liftwise.tables.exposures import EXPOSED, Clock, Enrolment, first_exposures
from liftwise.tables.ids import require_shared_ids
from liftwise.tables.rows import measure_columns, without_mixed
from liftwise.tables.units import UNIT_ID, Audit, Measure, UnitTable

_MOST_STRETCHES = 14
_ACTIVE = "has_events"


def units_from_logs(
    exposures: Source, events: Mapping[str, Source], spec: UnitSpec, design: Design
) -> UnitTable:
    for source in events.values():
        require_one_engine(exposures, source)
    metrics = parse_metrics(spec.metrics, events)
    keep, keep_events = _filters(spec.where, exposures, events)
    time = exposures.find(str(spec.time), "time")
    assigned = load_assignments(exposures, spec, design, metrics, keep, Selection(times=[time]))
    logs = {
        key: _load_log(place, source, Selection().measuring(metrics, key), spec, keep_events[key])
        for place, (key, source) in enumerate(events.items())
    }

    roster, arms = first_exposures(assigned, time, spec.until), len(assigned.arms.labels)
    enrolment = _enrolment(roster, logs.values(), spec)
    if enrolment.span is None:
        raise InputError(f"Column {wording.quoted(time)} of {exposures.name} holds no times.")
    clock, first = enrolment.clock, enrolment.span[0]
    by_arm, notes = enrolment.finished()
    roster = roster.where(enrolment.is_finished) if notes else roster
    roster, counts, mixed = without_mixed(roster, by_arm, arms)

    query = _UnitQuery(assigned, roster, logs, clock)
    built = features.build(design.features, metrics, logs, clock.window)
    query.columns |= built.columns
    measures = [
        replace(
            query.measure(metric, place),
            features=(*built.features.get(metric.name, ()), *assigned.covariates[metric.name]),
        )
        for place, metric in enumerate(metrics)
    ]
    daily = query.daily(_daily_metric(design, metrics), clock.window or clock.until - first)
    audit = Audit(sum(assigned.arms.rows), mixed, entries=enrolment.entries(arms, first))
    units = assigned.unit_table(query.computed(), [*query.columns], counts, measures, audit)
    query.require_matching_ids(units)
    log_notes = [note for log in logs.values() for note in log.notes]
    notes = [_window_note(spec, clock, logs), *filter(None, [built.note]), *notes, *log_notes]
    return replace(units, daily=daily).noting(*notes)


def _enrolment(roster: Relation, logs: Collection[EventLog], spec: UnitSpec) -> Enrolment:
    """The logs end with the last event, unless a unit was first exposed on a later day."""
    opens = EXPOSED if any(log.opens == EXPOSED for log in logs) else floored(EXPOSED, DAY)
    last_event = max((log.last for log in logs if log.last), default=0)
    enrolment = Enrolment.count(roster, Clock.of(spec, last_event), opens)
    clock = Clock.of(spec, max(last_event, *(enrolment.span or (0, 0))))
    return enrolment if clock == enrolment.clock else Enrolment.count(roster, clock, opens)


def _filters(
    where: str | None, exposures: Source, events: Mapping[str, Source]
) -> tuple[Formula, dict[str, Formula]]:
    """`where` filters the exposures or, if they lack its columns, the event logs that have them."""
    everything = parse_filter(None, exposures)
    filters = dict.fromkeys(events, everything)
    try:
        return parse_filter(where, exposures), filters
    except InputError:
        for key, source in events.items():
            with contextlib.suppress(InputError):
                filters[key] = parse_filter(where, source)
        if all(kept is everything for kept in filters.values()):
            raise
    return everything, filters


def _load_log(
    place: int, source: Source, selection: Selection, spec: UnitSpec, keep: Formula
) -> EventLog:
    unit = source.find(str(spec.unit), "unit")
    # With several logs, `event_time` is for those that do not name their time as `time` does.
    name = spec.event_time or str(spec.time)
    if len(spec.events) > 1 and not source.match(name):
        name = str(spec.time)
    return EventLog.load(place, source, selection, unit, source.find(name, "event_time"), keep)


def _daily_metric(design: Design, metrics: Sequence[Metric]) -> Metric | None:
    if design.daily_metric is None:
        return None
    names = [metric.name for metric in metrics]
    chosen = metrics[names.index(find_metric(design.daily_metric or names[0], names, "primary"))]
    return None if chosen.form == "quantile" else chosen


def _window_note(spec: UnitSpec, clock: Clock, logs: Mapping[str, EventLog]) -> str:
    span = f"for {spec.window} from" if clock.window else "from"
    note = f"Events count {span} each unit's first exposure, until {spelled(clock.until)}."
    if any(log.has_only_dates for log in logs.values()):
        note += " Those with only a date count from the start of the exposure day."
    return note


class _UnitQuery:
    """Collects the unit table's columns, then computes them in one pass over each log."""

    def __init__(
        self, assigned: Assignments, roster: Relation, logs: Mapping[str, EventLog], clock: Clock
    ) -> None:
        self.assigned, self.roster, self.logs, self.clock = assigned, roster, logs, clock
        self.columns = {name: f"r.{name}" for name in (EXPOSED, *assigned.of_row)}

    def measure(self, metric: Metric, place: int) -> Measure:
        if metric.numerator.aggregates:
            measure, columns = measure_columns(metric, place, self._sides(metric))
            self.columns |= columns
            return measure
        log = self.logs[next(metric.numerator.slots()).source]
        values = log.values(self._timed(log), metric.numerator)
        return Measure(metric, alias("y", place, metric.name), row_values=values)

    def daily(self, metric: Metric | None, longest: int) -> tuple[Measure, ...]:
        """The metric within each day since exposure, or each few days of a long window."""
        days = longest // DAY
        if metric is None or days < 2:
            return ()
        step, measures = math.ceil(days / _MOST_STRETCHES), []
        for start in range(0, days - step + 1, step):
            sides = self._sides(metric, start * DAY, (start + step) * DAY)
            if not self.clock.window:  # a unit exposed late has not lived through every stretch
                reached = f"r.{EXPOSED} + {(start + step) * DAY} <= {self.clock.until}"
                sides[0] = f"case when {reached} then {sides[0]} end"
            measure, columns = measure_columns(metric, start + 1, sides, role="day")
            measures.append(replace(measure, days=(start + 1, start + step)))
            self.columns |= columns
        return tuple(measures)

    def _sides(self, metric: Metric, start: int = 0, stop: int | None = None) -> list[str]:
        table = self.assigned.table
        return [
            side.filled(table, lambda part: self.logs[part.source].during(part, start, stop))
            for side in metric.formulas
        ]

    def _timed(self, log: EventLog) -> Relation:
        table, unit = self.assigned.table, str(self.assigned.unit)
        kinds = {table.labels[unit].kind, log.table.labels[log.unit].kind}
        ids = UNIT_ID, log.table.labels[log.unit].sql
        if kinds != {Kind.INTEGER}:
            ids = table.dialect.text(UNIT_ID), log.table.label(log.unit)
        return log.timed(self.roster, ids, self.clock)

    def computed(self) -> Relation:
        logs = self.logs.values()
        self.columns |= {f"{_ACTIVE}_{log.place}": flag(log.is_matched) for log in logs}
        joins = "\n".join(log.join(self._timed(log)) for log in logs)
        query = f"select {listed(self.columns)}\nfrom {self.roster.sql} r\n{joins}"
        return hold(self.roster.query(query))

    def require_matching_ids(self, units: UnitTable) -> None:
        """Ids are compared in full only when few units have any event."""
        counts = fetch_totals(units, *(f"sum({_ACTIVE}_{log.place})" for log in self.logs.values()))
        for log, active in zip(self.logs.values(), counts, strict=True):
            if int(active) < 0.01 * units.size:
                exposures = self.assigned.table, str(self.assigned.unit)
                require_shared_ids(exposures, (log.table, log.unit))
