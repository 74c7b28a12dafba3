"""The unit table of an exposure log and its event logs."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec
from liftwise.sql.dialect import flag
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric, find_metric, parse_filter, parse_metrics
from liftwise.sql.instants import DAY, spelled
from liftwise.sql.table import Kind, Source, alias
from liftwise.tables import features
from liftwise.tables.assignment import Described, Layout, describe
from liftwise.tables.attributes import require_one_engine
from liftwise.tables.events import EventLog
from liftwise.tables.exposures import EXPOSED, Clock, finished, first_exposures, within_ramp
from liftwise.tables.ids import require_shared_ids
from liftwise.tables.rows import assemble, measure_columns, without_mixed
from liftwise.tables.units import UNIT_ID, Audit, Measure, UnitTable, listed

_MOST_STRETCHES = 14
_ACTIVE = "has_events"


def units_from_logs(
    exposures: Source, events: Mapping[str, Source], spec: UnitSpec, layout: Layout
) -> UnitTable:
    metrics = parse_metrics(spec.metrics, events)
    keep, keep_events = _filters(spec.where, exposures, events)
    time = exposures.find(str(spec.time), "time")
    described = describe(exposures, spec, layout, metrics, keep, values=[time])
    logs = {
        key: _open_log(place, key, source, spec, metrics, keep_events[key])
        for place, (key, source) in enumerate(events.items())
    }
    for source in events.values():
        require_one_engine(exposures, source)

    engine = exposures.engine
    roster = first_exposures(described, time, spec.until)
    first, last = engine.rows(f"select min({EXPOSED}), max({EXPOSED}) from {roster} r")[0]
    if first is None:
        raise InputError(f"Column {wording.quoted(time)} of {exposures.name} holds no times.")
    clock = Clock.of(spec, max([last, *(log.last for log in logs.values() if log.last)]))
    opens = max((log.opens for log in logs.values()), key=lambda sql: sql == EXPOSED)
    roster, notes = finished(engine, roster, clock, opens)
    roster, counts, mixed = without_mixed(engine, roster, len(described.arms.labels))

    query = _Query(described, roster, logs, clock)
    built = _build_features(spec.adjust, metrics, logs, clock)
    query.columns |= built.columns
    measures = [
        replace(
            query.measure(metric, place),
            features=(*built.features.get(metric.name, ()), *described.features[metric.name]),
        )
        for place, metric in enumerate(metrics)
    ]
    daily = query.daily(_daily_metric(layout, metrics), clock.window or clock.until - first)

    audit = Audit(sum(described.arms.rows), mixed, days=(clock.until - first) / DAY)
    units = assemble(described, query.hold(), query.columns, counts, measures, audit)
    query.require_matching_ids(units)
    log_notes = [note for log in logs.values() for note in log.notes]
    notes = [_window_note(spec, clock, logs), *filter(None, [built.note]), *notes, *log_notes]
    return within_ramp(replace(units, daily=daily).noting(*notes))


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
        if all(each is everything for each in filters.values()):
            raise
    return everything, filters


def _open_log(
    place: int, key: str, source: Source, spec: UnitSpec, metrics: Sequence[Metric], keep: Formula
) -> EventLog:
    unit = source.find(str(spec.unit), "unit")
    # With several logs, `event_time` is for those that do not name their time as `time` does.
    name = spec.event_time or str(spec.time)
    if len(spec.events) > 1 and not source.match(name):
        name = str(spec.time)
    time = source.find(name, "event_time")
    slots = [slot for metric in metrics for side in metric.formulas for slot in side.slots()]
    values = [time, *keep.columns, *(slot.column for slot in slots if slot.source == key)]
    return EventLog.survey(place, source.load(values=values, labels=[unit]), unit, time, keep)


def _build_features(
    adjust: str, metrics: Sequence[Metric], logs: Mapping[str, EventLog], clock: Clock
) -> features.Built:
    if adjust == "none":
        return features.Built()
    build = features.same_metric_before if adjust == "cuped" else features.history_features
    return build(metrics, logs, clock.window)


def _daily_metric(layout: Layout, metrics: Sequence[Metric]) -> Metric | None:
    if layout.daily_metric is None:
        return None
    names = [metric.name for metric in metrics]
    chosen = metrics[names.index(find_metric(layout.daily_metric or names[0], names, "primary"))]
    return None if chosen.form == "quantile" else chosen


def _window_note(spec: UnitSpec, clock: Clock, logs: Mapping[str, EventLog]) -> str:
    span = f"for {spec.window} from" if clock.window else "from"
    note = f"Events count {span} each unit's first exposure, until {spelled(clock.until)}."
    if any(log.has_only_dates for log in logs.values()):
        note += " Those with only a date count from the start of the exposure day."
    return note


class _Query:
    """Collects the unit table's columns, then computes them in one pass over each log."""

    def __init__(
        self, described: Described, roster: str, logs: Mapping[str, EventLog], clock: Clock
    ) -> None:
        self.described, self.roster, self.logs, self.clock = described, roster, logs, clock
        names = [EXPOSED, *(trait.column for trait in described.traits)]
        self.columns = {name: f"r.{name}" for name in names}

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
        table = self.described.table
        return [
            side.filled(table, lambda each: self.logs[each.source].during(each, start, stop))
            for side in metric.formulas
        ]

    def _timed(self, log: EventLog) -> str:
        table, unit = self.described.table, str(self.described.unit)
        kinds = {table.labels[unit].kind, log.table.labels[log.unit].kind}
        ids = UNIT_ID, log.table.labels[log.unit].sql
        if kinds != {Kind.INTEGER}:
            ids = table.engine.dialect.text(UNIT_ID), log.table.label(log.unit)
        return log.timed(self.roster, ids, self.clock)

    def hold(self) -> str:
        logs = self.logs.values()
        self.columns |= {f"{_ACTIVE}_{log.place}": flag(log.is_matched) for log in logs}
        joins = "\n".join(log.join(self._timed(log)) for log in logs)
        query = f"select {listed(self.columns)}\nfrom {self.roster} r\n{joins}"
        return self.described.table.engine.hold(query)

    def require_matching_ids(self, units: UnitTable) -> None:
        """Ids are compared in full only when few units have any event."""
        counts = ", ".join(f"sum({_ACTIVE}_{log.place})" for log in self.logs.values())
        found = units.engine.rows(f"select {counts} from {units.sql} u")[0]
        for log, active in zip(self.logs.values(), found, strict=True):
            if int(active) < 0.01 * units.size:
                exposures = self.described.table, str(self.described.unit)
                require_shared_ids(exposures, (log.table, log.unit))
