"""How far a running test has got, and how long it has to go."""

import math
from collections.abc import Mapping

import numpy as np

from liftwise import wording
from liftwise.results import Check
from liftwise.results.ab import Timeline
from liftwise.specs.past import WEEK
from liftwise.specs.plan import MOST_DAYS
from liftwise.sql.instants import DAY, HOUR, as_moment
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM, sample_ratio_p
from liftwise.tables.units import Arrivals, UnitTable

# The share of the units that may have come before the test really began.
_EARLY_TESTERS = 0.01
# In days. A younger test has too little before its last week to show a slowing down.
_OLD_ENOUGH = 10


def timeline(units: UnitTable) -> Timeline | None:
    """Only logs have one."""
    if not units.audit.entries:
        return None
    arrivals, windows = units.audit.entries.arrivals, units.audit.entries.windows.values()
    closed = max(arrivals.last + window if window else arrivals.end for window in windows)
    dates = day_of(start_of(arrivals)), day_of(min(closed, arrivals.end) - 1)
    first, last, end = (
        as_moment(time).isoformat(timespec="seconds")
        for time in (arrivals.first, arrivals.last, arrivals.end)
    )
    return Timeline(first, last, end, int(arrivals.counts.sum()), units.size, dates)


def start_of(arrivals: Arrivals) -> int:
    """The first hour of exposures, but for a few early ones that a silent day sets apart."""
    seen = np.cumsum(arrivals.counts.sum(axis=1))
    early = arrivals.hours[: np.searchsorted(seen, _EARLY_TESTERS * seen[-1]) + 1]
    after_silence = early[1:][np.diff(early) > DAY]
    return int(max([early[0], *after_silence]))


def day_of(time: int) -> str:
    return as_moment(time).date().isoformat()


def days_until(arrivals: Arrivals, units: float, window: int) -> int | None:
    """From the end of the data until so many units have arrived and their window has closed."""
    seen = np.cumsum(arrivals.counts.sum(axis=1))
    if seen[-1] >= units:
        hour = int(arrivals.hours[np.searchsorted(seen, units)])
        to_enrol: float | None = (min(hour + HOUR, arrivals.last) - arrivals.end) / DAY
    else:
        to_enrol = _days_to_enrol((arrivals.end - arrivals.hours) / DAY, seen, units)
    return None if to_enrol is None else max(math.ceil(to_enrol + window / DAY - 1e-9), 1)


def _days_to_enrol(ages: Array, seen: Array, units: float) -> float | None:
    """At the last week's pace. `seen` counts the units up to each hour, whose age is in days."""
    age = float(ages[np.searchsorted(seen, _EARLY_TESTERS * seen[-1])])
    span = min(age, WEEK)
    total, before = float(seen[-1]), float(seen[ages > span].max(initial=0))
    if total == before:
        return None
    days = span * (units - total) / (total - before)
    if age >= _OLD_ENOUGH:  # returning visitors are not new, so the count grows as a power of time
        growth = math.log(total / before) / math.log(age / (age - span))
        days = max(days, age * math.expm1(min(math.log(units / total) / growth, 50)))
    return days if days <= MOST_DAYS else None


def open_windows(units: UnitTable, split: Mapping[str, float]) -> list[Check]:
    """A fault in today's assignment should not wait a whole window to be seen."""
    if not units.audit.entries:
        return []
    waiting = units.audit.entries.arrivals.counts.sum(axis=0) - np.array(units.counts)
    if not waiting.any():
        return []
    p = sample_ratio_p(waiting, np.array([split[arm] for arm in units.arms]))
    subject = f"The {wording.counted(waiting.sum(), 'unit')} still in their window"
    if p >= ALARM:
        return [
            Check("recent_split", "pass", f"{subject} fit the split ({wording.p_equals(p)}).", p)
        ]
    message = (
        f"{subject} do not fit the split ({wording.p_equals(p)}). Unless the test is being ramped, "
        "assignment or logging has lately gone wrong."
    )
    return [Check("recent_split", "warn", message, p)]
