"""Aggregates of an event log for each unit, over spans of time set by the unit's exposure."""

from dataclasses import dataclass, field, replace
from typing import Self

from liftwise import wording
from liftwise.sql.clocks import day_of, load_log
from liftwise.sql.dialect import flag
from liftwise.sql.expressions.formulas import Aggregate, Formula
from liftwise.sql.instants import DAY, floored
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Table
from liftwise.tables.exposures import EXPOSED, Clock
from liftwise.tables.units import UNIT_ID

#: Microseconds from the opening of the unit's window to an event.
_ELAPSED = "elapsed"
#: Microseconds from an event to the unit's cut-off; null unless it is safely before exposure.
AGE = "event_age"


@dataclass
class EventLog:
    """One event table. It collects the aggregates that are asked of it, to compute in one pass."""

    place: int
    table: Table
    unit: str
    time: str
    keep: Formula
    #: The latest event, if there is any.
    last: int | None
    has_only_dates: bool
    notes: list[str]
    _columns: dict[str, str] = field(default_factory=dict)
    _reach: int | None = 0

    @classmethod
    def load(
        cls, place: int, source: Source, selection: Selection, unit: str, time: str, keep: Formula
    ) -> Self:
        def census(table: Table) -> Aggregates:
            when, is_kept = table.instant(time), keep.sql(table)
            has_unit = f"{table.labels[unit].sql} is not null"
            counts = [f"count(case when {is_kept} then 1 end)"]
            counts += [f"count(case when {is_kept} and {has_unit} then {when} end)"]
            has_hour = flag(f"{when} % {DAY} <> 0")
            return Aggregates(table, ["count(*)", *counts, f"max({when})", f"max({has_hour})"])

        selection = replace(selection, labels=[unit, *selection.labels], times=[time])
        table, [(rows, kept, placed, last, timed)] = load_log(
            source, selection.filtered_by(keep), time, census
        )
        dropped = {"failed `where`": rows - kept, "had no unit or no time": kept - placed}
        notes = [
            f"Left out: {wording.counted(count, 'event')} of {table.name} that {why}."
            for why, count in dropped.items()
            if count
        ]
        return cls(place, table, unit, time, keep, last, not timed, [*table.notes, *notes])

    @property
    def opens(self) -> str:
        """When a unit's window opens. An event with only a date may be from any hour of its day."""
        return day_of(EXPOSED, self.table.values[self.time]) if self.has_only_dates else EXPOSED

    def during(self, aggregate: Aggregate, start: int = 0, stop: int | None = None) -> str:
        """The column of an aggregate over the window, or over a part of it."""
        ending = "" if stop is None else f" and {_ELAPSED} < {stop}"
        column = self._column(aggregate, f"{_ELAPSED} >= {start}{ending}")
        # The largest order of a unit with none is zero; its average order does not exist.
        return f"coalesce({column}, 0)" if aggregate.function == "max" else column

    def before(self, aggregate: Aggregate, look_back: int | None) -> str:
        """The column of an aggregate over the time before exposure."""
        self._reach = (
            None if None in (look_back, self._reach) else max(look_back or 0, self._reach or 0)
        )
        return self._column(aggregate, f"{AGE} <= {look_back}" if look_back else f"{AGE} > 0")

    def _column(self, aggregate: Aggregate, within: str) -> str:
        sql = aggregate.over_rows(self.table, within)
        name = self._columns.setdefault(sql, f"a{len(self._columns)}")
        column = f"{self._alias}.{name}"
        return f"coalesce({column}, 0)" if aggregate.is_zero_without_rows else column

    @property
    def _alias(self) -> str:
        return f"events_{self.place}"

    def timed(self, roster: Relation, ids: tuple[str, str], clock: Clock) -> Relation:
        """The events of the roster's units that can matter, each placed in its unit's time."""
        when = self.table.instant(self.time)
        closes = f"{self.opens} + {clock.window}" if clock.window else str(clock.until)
        cut_off = (
            EXPOSED
            if clock.features_before is None
            else f"least({EXPOSED}, {clock.features_before})"
        )
        # Midnight of the exposure day may be a bare date, and so later than the exposure.
        is_past = f"{when} < least(cut_off, opens) and {when} <> exposure_day"
        spans = (
            f"select {UNIT_ID}, {ids[0]} as join_id, {self.opens} as opens, {closes} as closes, "
            f"{cut_off} as cut_off, {floored(EXPOSED, DAY)} as exposure_day from {roster.sql} r"
        )
        earliest = (
            "" if self._reach is None else f" and {when} >= least(opens, cut_off - {self._reach})"
        )
        return roster.query(
            f"select {UNIT_ID}, e.*, {when} - opens as {_ELAPSED}, "
            f"case when {is_past} then cut_off - {when} end as {AGE} "
            f"from {self.table.sql} e join ({spans}) s on {ids[1]} = join_id "
            f"where {self.keep.sql(self.table)} and {when} < closes{earliest}"
        )

    def values(self, timed: Relation, formula: Formula) -> Relation:
        """Each value in the window, with its unit."""
        columns = {UNIT_ID: UNIT_ID, "value": formula.sql(self.table)}
        return timed.where(f"{_ELAPSED} >= 0").select(columns)

    def join(self, timed: Relation) -> str:
        """The clause that joins the collected aggregates to the roster `r`."""
        columns = {"event_unit": UNIT_ID} | {name: sql for sql, name in self._columns.items()}
        by_unit = timed.select(columns, by=[UNIT_ID])
        return f"left join {by_unit.sql} {self._alias} on {self._alias}.event_unit = r.{UNIT_ID}"

    @property
    def is_matched(self) -> str:
        return f"{self._alias}.event_unit is not null"
