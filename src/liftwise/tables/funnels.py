"""Ordered funnels: whether each unit took some steps, one after another.

Taking each step at its first chance finds the earliest finish, if there is any. Run backwards from
exposure, it finds the latest start, and so one pass answers for every look-back.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from liftwise.sql.dialect import flag
from liftwise.sql.expressions.formulas import Aggregate
from liftwise.sql.requests import Relation
from liftwise.tables.events import AGE, CUT_OFF, ELAPSED, EventLog
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import UNIT_ID


@dataclass(frozen=True)
class _Walk:
    """Some steps, to be taken among the events that meet a condition."""

    steps: tuple[Aggregate, ...]
    within: str
    is_backwards: bool = False


class Funnels:
    """Collects the funnels that are asked for, to join each to the roster once."""

    def __init__(self, logs: Mapping[str, EventLog]) -> None:
        self.logs = logs
        self._aliases: dict[_Walk, str] = {}

    def during(self, funnel: Aggregate, within: str) -> str:
        """1 if the unit took all the steps among these of its events."""
        return flag(f"{self._finish(_Walk(funnel.steps, within))} is not null")

    def before(self, funnel: Aggregate, look_back: int | None) -> str:
        """1 if the unit took all the steps within this time before its exposure."""
        age = self._finish(_Walk(funnel.steps[::-1], f"{AGE} > 0", is_backwards=True))
        return flag(f"{age} <= {look_back}" if look_back else f"{age} is not null")

    def _finish(self, walk: _Walk) -> str:
        return self._aliases.setdefault(walk, f"funnel_{len(self._aliases)}") + ".finished"

    def joins(self, timed: Mapping[str, Relation]) -> list[str]:
        """The clauses that join them to the roster `r`, given each log's timed events."""
        return [
            f"left join {_finishes(self._events(walk, timed), len(walk.steps)).sql} {alias} "
            f"on {alias}.funnel_unit = r.{UNIT_ID}"
            for walk, alias in self._aliases.items()
        ]

    def _events(self, walk: _Walk, timed: Mapping[str, Relation]) -> Relation:
        """The events of all logs that fit any step, each with its moment and the steps it fits."""
        logs = {step.source: self.logs[step.source] for step in walk.steps}
        dated = next((log for log in logs.values() if log.has_only_dates), None)
        selects = []
        for key, log in logs.items():
            fits = {
                f"fits_{place}": step.over_one_row(log.table) if step.source == key else "0"
                for place, step in enumerate(walk.steps)
            }
            columns = {UNIT_ID: UNIT_ID, "moment": _moment(log, dated, walk.is_backwards), **fits}
            events = timed[key].where(walk.within).select(columns)
            selects.append(f"select * from {events.sql} t where {' + '.join(fits)} > 0")
        return events.query(" union all ".join(selects))


def _moment(log: EventLog, dated: EventLog | None, is_backwards: bool) -> str:
    """The time from exposure. If any step has only a date, all of them are ordered by day."""
    if dated is None or log.has_only_dates:
        return AGE if is_backwards else ELAPSED
    day = dated.opening(log.table.instant(log.time))
    return f"{CUT_OFF} - {day}" if is_backwards else f"{day} - {dated.opening(EXPOSED)}"


def _finishes(events: Relation, steps: int) -> Relation:
    """Events at one moment may be taken in any order, but none is taken for two steps."""
    for step in range(steps):
        conditions = [f"fits_{step} = 1", *([f"moment >= at_{step - 1}"] if step else [])]
        conditions += [f"(fits_{past} = 0 or moment > at_{past})" for past in range(step)]
        first = f"min(case when {' and '.join(conditions)} then moment end)"
        if step < steps - 1:
            events = events.with_columns({f"at_{step}": f"{first} over (partition by {UNIT_ID})"})
    return events.select({"funnel_unit": UNIT_ID, "finished": first}, by=[UNIT_ID])
