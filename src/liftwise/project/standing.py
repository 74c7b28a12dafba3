"""Where each test stands, judged without reading its outcome: planned, running or finished."""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import Literal

from liftwise import wording
from liftwise.io.history import Basis
from liftwise.io.session import Session
from liftwise.project.checksums import digest, mentioned, plain_options, table_checksums
from liftwise.project.logs import Logs, is_from_logs
from liftwise.project.plans import Plan
from liftwise.project.survey import Survey
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.units import UnitSpec, as_timedelta
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import DAY, MICROSECOND, as_moment, instant
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind
from liftwise.tables.coverage import Coverage, end_of_logs, next_midnight


@dataclass(frozen=True)
class Standing:
    state: Literal["planned", "running", "finished"]
    #: The analysis to run now.
    spec: Spec
    #: The last day of the data or, if they have no dates, today.
    date: str
    #: None before it has begun.
    inputs: Basis | None = None
    #: From logs: its first exposure, and the last moment that counts so far.
    span: tuple[int, int] | None = None
    days_left: int | None = None
    #: Not if it has neither `until` nor a window for every metric.
    can_finish: bool = True
    reason: str = ""


def longest_window(spec: AbSpec) -> int | None:
    """None if some metric counts events for as long as the logs go on."""
    own = list(getattr(spec, "windows", {}).values())
    if not spec.window and len(own) < len(spec.metrics):
        return None
    return max(as_timedelta(text) // MICROSECOND for text in filter(None, [spec.window, *own]))


def key_of(spec: AbSpec) -> str:
    """The test's name in a survey of its exposures."""
    return (spec.experiment or "").strip().lower()


def standing_of(plan: Plan, logs: Logs) -> Standing:
    return _from_logs(plan.spec, logs) if is_from_logs(plan.spec) else _from_table(plan, logs)


def _from_table(plan: Plan, logs: Logs) -> Standing:
    now = logs.replay or instant(datetime.now(UTC).isoformat())
    until = instant(plan.until) if plan.until else None
    cut = min(filter(None, [until, logs.replay]), default=None)
    spec, last = _before(plan.spec, cut, logs.session)
    # In a replay, later rows show that it had not finished.
    is_running = until > now if until else spec is not plan.spec
    inputs = Basis(table_checksums(spec, logs.session), is_running, last)
    return Standing(
        "running" if is_running else "finished",
        spec,
        as_moment(last or min(now, until or now) - 1).date().isoformat(),
        inputs,
        days_left=_days_to(until, now) if until and is_running else None,
        can_finish=bool(until),
    )


def _before(spec: Spec, cut: int | None, session: Session) -> tuple[Spec, int | None]:
    """For a panel with dates: the plan without the rows from `cut` on, and its last date."""
    if not (isinstance(spec, DataSpec) and spec.data and getattr(spec, "time", None)):
        return spec, None
    if isinstance(spec, UnitSpec) and spec.events:  # whose own `until` leaves later rows out
        is_replay = cut and cut != (instant(spec.until) if spec.until else None)
        return (
            replace(spec, until=as_moment(cut).isoformat()) if cut and is_replay else spec
        ), None
    source = session.open(spec.data, spec)
    time = source.find(vars(spec)["time"], "time")
    table = source.load(Selection(periods=[time]))
    if table.values[time].kind not in (Kind.DATE, Kind.TIMESTAMP):
        return spec, None
    when = table.instant(time)
    (last,) = fetch_totals(table, f"max({when})")
    if not (cut and last and last >= cut):
        return spec, last
    column = time.replace('"', '""')
    in_time = f"\"{column}\" < '{as_moment(cut):%Y-%m-%d %H:%M:%S}'"
    where = f"({spec.where}) and {in_time}" if spec.where else in_time
    return replace(spec, where=where), fetch_totals(table.where(f"{when} < {cut}"), f"max({when})")[
        0
    ]


def _from_logs(spec: AbSpec, logs: Logs) -> Standing:
    own, test = logs.of(spec), key_of(spec)
    exposures, *events = surveys = [logs.survey(log) for log in own]
    if not (days := exposures.days(test)):
        today = as_moment(logs.replay - 1) if logs.replay else datetime.now(UTC)
        return Standing("planned", spec, f"{today:%Y-%m-%d}", reason=_not_started(spec, exposures))
    covered = [(Coverage.of(log.days()), log.goes_on) for log in events if log.days()]
    now = end_of_logs([coverage for coverage, _ in covered], days[-1].last)

    def reaches(moment: int) -> bool:
        return all(goes_on or not log.stops_before(moment) for log, goes_on in covered)

    now = logs.replay if logs.replay and reaches(logs.replay) else now
    until, window = instant(spec.until) if spec.until else None, longest_window(spec)
    is_over = bool(until and (until <= now or (not logs.replay and reaches(until))))
    if until and is_over:
        now = until
    else:
        spec = replace(spec, until=as_moment(now).isoformat() if logs.replay else None)
    date = as_moment(now - 1).date().isoformat()
    if days[0].first >= now:
        return Standing("planned", spec, date, reason="Its exposures begin after the data end.")

    enrolling = Coverage.of(days)
    ends = [until] if until else []
    if window and _has_stopped(enrolling, now):
        ends.append(enrolling.last + window)
    is_finished = is_over or min(ends, default=math.inf) <= now
    stop = min(now, next_midnight(days[-1].last + window)) if is_finished and window else now

    def checksum(start: float, end: float) -> str:
        return digest([
            survey.checksum(name, mentioned(log.source, plain_options(spec)), start, end)
            for log, survey, name in zip(own, surveys, [test] + [""] * len(events), strict=True)
        ])  # fmt: skip

    opens = days[0].first - days[0].first % DAY - DAY  # a day early, for dates in other zones
    inputs = Basis(
        tables=table_checksums(spec, logs.session, "attributes"),
        inside=checksum(opens, stop if is_finished else math.inf),
        before=checksum(-math.inf, opens),
        opens=opens,
        logs_start=tuple(survey.first_day for survey in surveys),
        as_of=None if is_finished else now,
    )
    return Standing(
        "finished" if is_finished else "running",
        spec,
        date,
        inputs,
        span=(days[0].first, stop),
        days_left=_days_to(min(ends), now) if ends and not is_finished else None,
        can_finish=bool(until or window),
    )


def _has_stopped(exposures: Coverage, now: int) -> bool:
    """A silence longer than any of its own, and than a long weekend, is no pause."""
    # The wait between a few early testers and the launch is no pause of its own.
    so_far = list(accumulate(day.rows for day in exposures.days))
    days = exposures.days[bisect(so_far, 0.01 * so_far[-1]) :]
    gaps = [after.first - before.last for before, after in pairwise(days)]
    return now - exposures.last > max(1.5 * max(gaps, default=0), 3 * DAY)


def _days_to(end: int, now: int) -> int:
    return max(0, math.ceil((end - now) / DAY))


def _not_started(spec: AbSpec, exposures: Survey) -> str:
    hint = wording.suggestion(spec.experiment or "", exposures.names.values())
    return "It has no exposures yet." + (f" {hint}" if hint.startswith("Did you mean") else "")


def is_purged(was: Basis, now: Basis | None) -> bool:
    """Logs that are purged as they age must not replace a result with one from what is left."""
    if was.opens is None:
        return False
    return not now or any(start > was.opens + DAY for start in _later_starts(was, now))


def is_unchanged(was: Basis, now: Basis | None) -> bool:
    """Old events that are purged were only history, which a finished test can do without."""
    if now and not was.as_of and _later_starts(was, now):
        now = replace(now, before=was.before, logs_start=was.logs_start)
    return was == now


def _later_starts(was: Basis, now: Basis) -> list[int]:
    """The first day of each log that has lost its earliest ones."""
    return [new for old, new in zip(was.logs_start, now.logs_start, strict=False) if new > old]
