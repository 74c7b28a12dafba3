"""The roster of an exposure log: each unit's first exposure, and the time that counts for it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec, as_timedelta
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch, hold
from liftwise.sql.instants import DAY, MICROSECOND, floored, instant, spelled
from liftwise.sql.requests import Aggregates, Relation
from liftwise.tables.assignment import Assignments, shared_by_rows
from liftwise.tables.units import ARM, SEVERAL, UNIT_ID, Entries

EXPOSED = "exposed_at"
_HOUR = DAY // 24
#: A unit's state is the number of these that it has got past.
_NOT_FINISHED = (
    "with no exposure time",
    "first exposed after the end",
    "whose window had not finished",
)
_FINISHED = len(_NOT_FINISHED)


@dataclass(frozen=True)
class Clock:
    """The times that bound an analysis of logs, in microseconds."""

    until: int
    window: int | None
    features_before: int | None

    @classmethod
    def of(cls, spec: UnitSpec, last_seen: int) -> "Clock":
        return cls(
            instant(spec.until) if spec.until else (last_seen // DAY + 1) * DAY,
            as_timedelta(spec.window) // MICROSECOND if spec.window else None,
            instant(spec.features_before) if spec.features_before else None,
        )


def first_exposures(assigned: Assignments, time: str, until: str | None) -> Relation:
    """One row a unit. Its arm is judged on all exposures before `until`, the rest on the first."""
    rows, identity, arm = assigned.rows, assigned.of_row[UNIT_ID], assigned.of_row[ARM]
    when = rows.instant(time)
    if until:  # after the test, everyone may have been moved to the winner
        arm = f"case when {when} < {instant(until)} then {arm} end"
    own = {UNIT_ID: identity, ARM: shared_by_rows(arm, str(SEVERAL)), EXPOSED: f"min({when})"}
    first = rows.select(own, by=[identity])
    others = {name: sql for name, sql in assigned.of_group.items() if name not in own}
    if not others:
        return hold(first)
    first_rows = rows.query(
        f"select * from {first.sql} f join {rows.sql} r "
        f"on {identity} = {UNIT_ID} and ({when} = {EXPOSED} or {EXPOSED} is null)"
    )
    return hold(first_rows.select({name: name for name in own} | others, by=list(own)))


@dataclass(frozen=True)
class Enrolment:
    """The roster's units, counted by whether their window has closed by the clock's `until`."""

    clock: Clock
    #: The condition that it has.
    is_finished: str
    #: Rows of (state, arm, hour of exposure, units, first exposure, last exposure).
    groups: list[tuple[Any, ...]]

    @classmethod
    def count(cls, roster: Relation, clock: Clock, opens: str) -> Self:
        is_in = f"{EXPOSED} < {clock.until}"
        is_done = (
            f"{is_in} and {opens} + {clock.window} <= {clock.until}" if clock.window else is_in
        )
        state = f"{flag(f'{EXPOSED} is not null')} + {flag(is_in)} + {flag(is_done)}"
        values = ["count(*)", f"min({EXPOSED})", f"max({EXPOSED})"]
        groups = fetch(Aggregates(roster, values, by=[state, ARM, floored(EXPOSED, _HOUR)]))
        return cls(clock, is_done, groups)

    @property
    def span(self) -> tuple[int, int] | None:
        """The earliest and the latest of the units' first exposures."""
        times = [
            time for *_, first, last in self.groups if first is not None for time in (first, last)
        ]
        return (min(times), max(times)) if times else None

    def finished(self) -> tuple[Counter[int], list[str]]:
        """The finished units by arm, and notes that count the rest."""
        by_state, by_arm = Counter[int](), Counter[int]()
        for state, arm, _, units, *_ in self.groups:
            by_state[state] += units
            if state == _FINISHED:
                by_arm[arm] += units
        notes = [
            f"Left out: {wording.counted(by_state[state], 'unit')} {why}."
            for state, why in enumerate(_NOT_FINISHED)
            if by_state[state]
        ]
        if not by_arm:
            raise InputError(
                f"No unit has a finished window by {spelled(self.clock.until)}. {' '.join(notes)} "
                "Shorten `window`, or set `until` if the logs are complete to a later time."
            )
        return by_arm, notes

    def entries(self, arms: int, first: int) -> Entries:
        kept = [row[1:4] for row in self.groups if row[0] == _FINISHED and row[1] != SEVERAL]
        arm, hour, units = np.array(kept, dtype=np.int64).T
        hours, place = np.unique(hour, return_inverse=True)
        counts = np.zeros((len(hours), arms))
        counts[place, arm] = units
        return Entries(hours, counts, (self.clock.until - first) / DAY)
