"""The days of an event log that an analysis can need. A warehouse bills for any others it scans."""

from dataclasses import dataclass
from typing import Self

from liftwise.specs.units import UnitSpec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import DAY, as_moment, instant
from liftwise.sql.source import Source
from liftwise.tables.assignment import Assignments
from liftwise.tables.coverage import RECENT_DAYS, next_midnight


@dataclass(frozen=True)
class Reach:
    """From one midnight to another, in microseconds."""

    start: int
    stop: int | None

    @classmethod
    def of(cls, assigned: Assignments, time: str, spec: UnitSpec, look_back: int) -> Self | None:
        """`look_back` is the longest of the features'. The days before also show a log's rhythm."""
        exposures = assigned.table.where(assigned.arms.in_test)
        (first,) = fetch_totals(exposures, f"min({exposures.instant(time)})")
        if first is None:
            return None
        if spec.features_before:
            first = min(first, instant(spec.features_before))
        # A day to spare at each end, for logs whose dates are local.
        start = next_midnight(first - max(look_back, RECENT_DAYS * DAY)) - 2 * DAY
        stop = next_midnight(instant(spec.until)) + DAY if spec.until else None
        return cls(max(start, 0), stop)

    def note(self, log: Source) -> str:
        later = f", or from {as_moment(self.stop):%Y-%m-%d} on," if self.stop else ""
        return (
            f"Events of {log.name} before {as_moment(self.start):%Y-%m-%d}{later} could not count, "
            "and were not read."
        )
