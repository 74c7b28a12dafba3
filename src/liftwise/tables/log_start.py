"""Where an event log would miss the start of units' windows: it begins late, or has local dates.

Both show as a difference between units that were exposed at different times, which the arm
cannot have moved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.results import Presumption
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch, fetch_totals
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.instants import DAY, HOUR, floored, spelled
from liftwise.sql.requests import Aggregates, Relation
from liftwise.stats.arrays import Array, divide
from liftwise.tables.events import ELAPSED, EventLog, Timed, first_opening
from liftwise.tables.exposures import EXPOSED, Enrolment
from liftwise.tables.units import UNIT_ID
from liftwise.tables.windows import Windows, first_read

# Fewer units than this share are early testers. With more than the other, too little would be left.
_FEW_EARLY, _MOST_LEFT_OUT = 0.01, 0.5
_FEWEST_TO_COMPARE, _LONGEST_COMPARED = 20, 2 * DAY
# Early units that are this much less active than later ones have lost their events.
_NEARLY_NONE = 0.1
_CLEAR_GAP = 3.5
_HOURS_WEST = range(3, 11)


def settle_the_start(
    logs: Mapping[str, EventLog],
    metrics: Sequence[Metric],
    windows: Windows,
    roster: Relation,
    enrolment: Enrolment,
    timed: Timed,
) -> tuple[Enrolment, dict[str, int]]:
    """A window that opened before the log did counts too few events, and dilutes the effect.

    Gives the enrolment without such units; and the logs that begin late though their early units
    are kept, each with its first event.
    """
    starts, in_doubt = [], {}
    hours, arrived = enrolment.arrived
    for key, log in logs.items():
        _settle_zone(log, roster, enrolment, timed)
        own = [metric for metric in metrics if key in metric.sources]
        if not (log.coverage and own and len(hours)):
            continue
        backwards, lag = log.coverage.backwards, min(map(first_read, own))
        begins = -backwards.last
        silences = begins - lag - (hours + HOUR)
        early = arrived * (silences >= HOUR)
        if early.sum() < _FEW_EARLY * arrived.sum():
            continue
        silence = int(silences[np.searchsorted(np.cumsum(early), early.sum() / 2)])
        span = lag, lag + min(silence, _LONGEST_COMPARED)
        is_cut = _is_cut(timed(log, roster), roster, begins, span, enrolment.clock.until)
        can_leave_out = early.sum() <= _MOST_LEFT_OUT * arrived.sum()
        # Without a window, the last weeks of a long holdout may be all that was wanted.
        if is_cut and can_leave_out and all(windows[metric.name] for metric in own):
            starts.append(begins - lag)
            presumed = f"that events before {spelled(begins)} are missing from {log.table.name}"
            evidence = "only units exposed after that are active as soon after exposure"
            roster.engine.presumptions.append(Presumption("events", presumed, evidence))
        elif is_cut or (
            is_cut is None and silence > DAY and backwards.stops_before(silence - begins)
        ):
            in_doubt[log.table.name] = begins
    if starts:
        clock = replace(enrolment.clock, since=max(starts))
        enrolment = Enrolment.count(roster, clock, first_opening(logs.values()))
    return enrolment, in_doubt


def _is_cut(
    events: Relation, roster: Relation, begins: int, span: tuple[int, int], until: int
) -> bool | None:
    """Whether events at this span of ages are missing before the log begins, or just never come.

    None if too few units were exposed after it began to tell.
    """
    start, stop = span
    groups = (
        f"{EXPOSED} + {stop} <= {begins}",
        f"{EXPOSED} + {start} >= {begins} and {EXPOSED} + {stop} <= {until}",
    )
    counts = [f"count(distinct case when {group} then {UNIT_ID} end)" for group in groups]
    units = np.array(fetch_totals(roster, *counts), float)
    if units[1] < _FEWEST_TO_COMPARE:
        return None
    in_span = events.where(f"{ELAPSED} >= {start} and {ELAPSED} < {stop}")
    active = np.array(fetch_totals(in_span, *counts), float)
    early, late = divide(active, units, otherwise=0.0)
    return bool(early < _NEARLY_NONE * late and _shares_differ(active, units))


def _shares_differ(active: Array, units: Array) -> bool:
    """By far more than chance would put between two groups."""
    share = active.sum() / units.sum()
    error = np.sqrt(share * (1 - share) * divide(1, units).sum())
    return bool(abs(np.diff(divide(active, units))[0]) > _CLEAR_GAP * error)


def _settle_zone(log: EventLog, roster: Relation, enrolment: Enrolment, timed: Timed) -> None:
    """Read a log's dates as those of a zone west of UTC, if its events show that they are.

    There, an evening's exposure falls on the next UTC day. What it led to would be dated the day
    before, and so be lost to the metric and leak into the features. To open a window too early
    does neither, which is why a zone to the east is not guessed.
    """
    dates = log.table.values[log.time]
    is_at_night = enrolment.arrived[0] % DAY < max(_HOURS_WEST) * HOUR
    if not log.has_only_dates or dates.utc_offset is not None or len(set(is_at_night)) < 2:
        return
    hour = f"{floored(EXPOSED, HOUR)} % {DAY}"
    near = timed(log, roster).where(f"{ELAPSED} in ({-DAY}, 0)")
    units, active = np.zeros(24), np.zeros((2, 24))
    for time, count in fetch(Aggregates(roster.where(f"{EXPOSED} > 0"), ["count(*)"], [hour])):
        units[int(time) // HOUR] = count
    by = [flag(f"{ELAPSED} = 0"), hour]
    for day, time, count in fetch(Aggregates(near, [f"count(distinct {UNIT_ID})"], by)):
        active[int(day), int(time) // HOUR] = count
    if hours := _hours_west(active, units):
        values = {**log.table.values, log.time: replace(dates, utc_offset=-hours * HOUR)}
        log.table = replace(log.table, values=values)
        presumed = f"that {wording.quoted(log.time)} of {log.table.name} holds dates at UTC-{hours}"
        evidence = f"units exposed before {hours:02}:00 UTC are active a day earlier than the rest"
        roster.engine.presumptions.append(Presumption("event_time", presumed, evidence))


def _hours_west(active: Array, units: Array) -> int | None:
    """From units by UTC hour of exposure: all, and those active the day before and on the day."""
    clearness = {}
    for hours in _HOURS_WEST:
        sizes, (before, on) = (np.add.reduceat(own, [0, hours], axis=-1) for own in (units, active))
        excess, lack = (-np.diff(divide(own, sizes, otherwise=0.0))[0] for own in (before, -on))
        if min(excess, lack) > 0 and _shares_differ(before, sizes) and _shares_differ(on, sizes):
            clearness[hours] = (excess + lack) * np.sqrt(sizes.prod())
    return max(clearness, key=clearness.__getitem__, default=None)
