"""The unit table of an exposure log and its event logs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.specs.units import UnitSpec
from liftwise.sql.executor import fetch_totals, hold
from liftwise.sql.expressions.formulas import Aggregate, Formula
from liftwise.sql.expressions.metrics import Metric, find_metric, parse_metrics
from liftwise.sql.instants import DAY, floored, spelled
from liftwise.sql.requests import Relation, listed
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, alias
from liftwise.tables import blanks, features, ledger
from liftwise.tables.assignment import Assignments, Design, load_assignments
from liftwise.tables.attributes import require_one_engine
from liftwise.tables.coverage import end_of_logs
from liftwise.tables.events import EventLog
from liftwise.tables.exclusions import count_exclusions
from liftwise.tables.exposures import EXPOSED, Clock, Enrolment, first_exposures
from liftwise.tables.filters import log_filters
from liftwise.tables.ids import require_shared_ids
from liftwise.tables.rows import measure_columns, without_mixed
from liftwise.tables.spellings import Spelling
from liftwise.tables.units import UNIT_ID, Audit, Measure, UnitTable

_MOST_STRETCHES = 14


def units_from_logs(
    exposures: Source, events: Mapping[str, Source], spec: UnitSpec, design: Design
) -> UnitTable:
    for source in events.values():
        require_one_engine(exposures, source)
    metrics = parse_metrics(spec.metrics, events)
    keep, keep_events = log_filters(spec.where, str(spec.unit), exposures, events)
    time = exposures.find(str(spec.time), "time")
    assigned = load_assignments(exposures, spec, design, metrics, keep, Selection(times=[time]))
    logs: dict[str, EventLog] = {}
    kinds: dict[Aggregate, Formula] = {}
    for place, (key, source) in enumerate(events.items()):
        named = [
            source.match(name or "") for name in (spec.unit, design.arm, spec.event_time or time)
        ]
        own = blanks.kinds_of(source, metrics, named, key) if design.seeks_kinds else {}
        selection = blanks.selecting(Selection().measuring(metrics, key), own.values())
        kinds |= own
        logs[key] = _load_log(place, source, selection, spec, keep_events[key])

    roster, arms = first_exposures(assigned, time, spec.until), len(assigned.arms.labels)
    enrolment = _enrolment(roster, logs.values(), spec)
    if enrolment.crossovers:
        roster = first_exposures(assigned, time, spec.until, has_crossovers=True)
        enrolment = _enrolment(roster, logs.values(), spec)
    if enrolment.span is None:
        raise InputError(f"Column {wording.quoted(time)} of {exposures.name} holds no times.")
    clock, first = enrolment.clock, enrolment.span[0]
    by_arm, notes = enrolment.finished()
    stale = _settle_the_end(spec, clock, logs.values())
    roster = roster.where(enrolment.is_finished) if notes else roster
    roster, counts, mixed = without_mixed(roster, by_arm, arms)

    query = _UnitQuery(assigned, roster, logs, clock, kinds)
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
    audit = Audit(
        sum(assigned.arms.rows),
        mixed,
        crossovers=enrolment.crossovers - mixed,
        exclusions=count_exclusions(assigned, row_is=None, time=time, untimed=enrolment.untimed),
        entries=replace(enrolment.entries(arms, first), stale_logs=stale),
    )
    fates = enrolment.fates(assigned.arms)
    units = assigned.unit_table(query.computed(), [*query.columns], counts, measures, audit, fates)
    query.account_for_events(units, uses_history=design.features != "none")
    log_notes = [note for log in logs.values() for note in log.notes]
    notes = [_window_note(spec, clock, logs), *filter(None, [built.note]), *notes, *log_notes]
    return replace(units, daily=daily).noting(*notes)


def _enrolment(roster: Relation, logs: Collection[EventLog], spec: UnitSpec) -> Enrolment:
    """Counted again if the last exposure, which only counting finds, moves the end of the logs."""
    opens = EXPOSED if any(log.opens == EXPOSED for log in logs) else floored(EXPOSED, DAY)
    covered = [log.coverage for log in logs if log.coverage]
    enrolment = Enrolment.count(roster, Clock.of(spec, end_of_logs(covered)), opens)
    clock = Clock.of(spec, end_of_logs(covered, (enrolment.span or (0, 0))[1]))
    return enrolment if clock == enrolment.clock else Enrolment.count(roster, clock, opens)


def _settle_the_end(
    spec: UnitSpec, clock: Clock, logs: Collection[EventLog]
) -> dict[str, int] | None:
    """Without `until`, record what the end rests on. With it, find the logs that stop short."""
    lasts = {log.table.name: log.coverage for log in logs if log.coverage}
    if spec.until:
        return {name: log.last for name, log in lasts.items() if log.stops_before(clock.until)}
    for log in logs:
        log.leave_out_stragglers(clock.until)
    ends = [f"{name} runs to {spelled(log.last)}" for name, log in lasts.items()]
    evidence = wording.joined(ends) or "the exposures run to that day"
    if any(log.stray_from for log in logs):
        evidence += ", but for events that were left out"
    guess = Presumption("until", f"that the logs end at {spelled(clock.until)}", evidence)
    next(iter(logs)).table.engine.presumptions.append(guess)
    return None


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
        self,
        assigned: Assignments,
        roster: Relation,
        logs: Mapping[str, EventLog],
        clock: Clock,
        kinds: Mapping[Aggregate, Formula],
    ) -> None:
        self.kinds = kinds
        self.assigned, self.roster, self.logs, self.clock = assigned, roster, logs, clock
        self.columns = {name: f"r.{name}" for name in (EXPOSED, *assigned.of_row)}

    def measure(self, metric: Metric, place: int) -> Measure:
        for slot in blanks.measured_slots(metric):
            if slot.column in (log := self.logs[slot.source]).empty:
                raise InputError(
                    f"Column {wording.quoted(slot.column)} of {log.table.name} is blank in every "
                    f"row, so {wording.quoted(metric.name)} cannot be measured."
                )
        if metric.numerator.aggregates:
            measure, columns = measure_columns(metric, place, self._sides(metric))
            inside, counts = blanks.blank_columns(metric, place, self._blank_counts(metric))
            self.columns |= columns | counts
            return replace(measure, blank_inside=inside)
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

    def _blank_counts(self, metric: Metric) -> list[tuple[str, str]]:
        double, counts = self.roster.dialect.double, []
        for aggregate in blanks.valued_aggregates(metric):
            log = self.logs[aggregate.source]
            if aggregate.argument and log.incomplete.intersection(aggregate.argument.columns):
                blank, rows = blanks.blank_counts(aggregate, self.kinds.get(aggregate))
                counts.append((double(log.during(blank)), double(log.during(rows))))
        return counts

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
        tallies = {
            name: sql
            for log in logs
            for name, sql in zip(_tallies(log), log.tallies(), strict=True)
        }
        joins = "\n".join(log.join(self._timed(log)) for log in logs)
        query = f"select {listed(self.columns | tallies)}\nfrom {self.roster.sql} r\n{joins}"
        return hold(self.roster.query(query))

    def account_for_events(self, units: UnitTable, *, uses_history: bool) -> None:
        """Record each log's ledger, and compare its ids in full if there is cause to."""
        exposures, logs = (self.assigned.table, str(self.assigned.unit)), self.logs.values()
        sums = [f"sum({name})" for log in logs for name in _tallies(log)]
        sums += [f"count(nullif({_tallies(log)[-1]}, 0))" for log in logs]
        totals = fetch_totals(units, *sums, *Spelling.aggregates(*exposures, UNIT_ID))
        spelling = Spelling.of([[value] for value in totals[len(sums) :]])
        names = [log.table.name for log in logs]
        for key, log in self.logs.items():
            during, before, matched = (int(total or 0) for total in totals[3 * log.place :][:3])
            name = log.table.name + (f" as {key}" if names.count(log.table.name) > 1 else "")
            fates = log.fates(during, before, matched, uses_history=uses_history)
            ledger.record(units.engine, name, fates)
            is_quiet = totals[3 * len(logs) + log.place] < 0.01 * units.size
            has_strangers = matched < sum(log.placed.values())
            if is_quiet or (has_strangers and spelling.may_differ_from(log.spelling)):
                require_shared_ids(exposures, (log.table, log.unit))


def _tallies(log: EventLog) -> list[str]:
    return [f"events_{when}_{log.place}" for when in ("during", "before", "ever")]
