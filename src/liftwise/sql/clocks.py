"""Times in disguise, the same in every engine: numbers that count time, and local midnights."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from liftwise import wording
from liftwise.results import Presumption
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch, fetch_example, fetch_totals
from liftwise.sql.instants import DAY, HOUR, as_moment, floored, spelled
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Census, Selection, Source
from liftwise.sql.table import Column, Kind, Table

#: Seconds from 1970 to 1990 and to 2100. No two units of an epoch can both fall between them.
EARLIEST, LATEST = 631_152_000, 4_102_444_800
TICKS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
#: A spreadsheet's numbers for 1 January 1970, 2000 and 2050.
_SERIAL_1970, _SERIAL_2000, _SERIAL_2050 = 25_569, 36_526, 54_789
#: Hours from UTC in winter of the zones that put their clocks forward.
_WINTER_OFFSETS = (-8, -7, -6, -5, -4, 0, 1, 2, 9.5, 10, 12)
#: The same of populous zones. Those whose midnight is near noon in UTC would be poor guesses.
_STEADY_OFFSETS = (-8, -7, -6, -5, -4, -3, 1, 2, 3, 5.5, 7, 8, 9)
_CHANGE_MONTHS = (3, 4, 9, 10, 11)
_FEWEST_DAYS, _MOST_DAYS = 5, 20_000


def with_coded_times(relation: Relation, title: str, column: Column) -> Column:
    """A column of numbers, with a way to read them as times if their size says how."""
    known = relation.where(f"{column.sql} > 0")  # exports write 0 for never
    low, high = fetch_totals(known, f"min({column.sql})", f"max({column.sql})")
    coding = low and (_digits(known, column.sql, low, high) or _counts(relation, low, high))
    if not coding:
        return column
    what, read = coding

    def as_instant(sql: str) -> str:
        return f"case when {sql} > 0 then {read(sql)} end"

    first, last = fetch_totals(known, f"min({read(column.sql)})", f"max({read(column.sql)})")
    evidence = f"so read, it runs from {spelled(first)} to {spelled(last)}"
    relation.engine.presumptions.append(
        Presumption("time", f"that column {title} holds {what}", evidence)
    )
    return replace(column, as_instant=as_instant)


def _counts(relation: Relation, low: float, high: float) -> tuple[str, Callable[[str], str]] | None:
    double = relation.dialect.double
    if low >= _SERIAL_2000 and high < _SERIAL_2050:
        return (
            "a spreadsheet's day numbers",
            lambda sql: (
                f"(cast(floor(({double(sql)} - {_SERIAL_1970}) * 86400 + 0.5) as bigint) * 1000000)"
            ),
        )
    units = [unit for unit, per in TICKS.items() if EARLIEST * per <= low <= high < LATEST * per]
    if not units:
        return None
    scale = relation.dialect.constant(10**6 / TICKS[units[0]])
    return (
        f"{units[0]} since 1970",
        lambda sql: f"cast(floor({double(sql)} * {scale} + 0.5) as bigint)",
    )


def _digits(
    known: Relation, sql: str, low: float, high: float
) -> tuple[str, Callable[[str], str]] | None:
    """Dates such as 20260302, perhaps followed by the hour, minute and second."""
    dialect, length = known.dialect, len(str(int(low)))
    if length not in (8, 10, 12, 14) or not 1900 <= low / 10 ** (length - 4) <= 2100:
        return None
    ranges = [(1900, 2100), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59)][: length // 2 - 1]

    def fields(sql: str) -> list[str]:
        whole = [
            f"cast(floor({dialect.double(sql)} / {10 ** (length - end)}) as bigint)"
            for end in range(4, length + 1, 2)
        ]
        return [whole[0], *(f"({digits} % 100)" for digits in whole[1:])]

    def read(sql: str) -> str:
        parts = fields(sql)
        day = f"make_date({', '.join(f'cast({part} as integer)' for part in parts[:3])})"
        steps = zip(parts[3:], (HOUR, HOUR // 60, 10**6), strict=False)
        terms = [dialect.microseconds(day), *(f"{part} * {step}" for part, step in steps)]
        return f"({' + '.join(terms)})"

    fits = " and ".join(
        f"{field} between {least} and {most}"
        for field, (least, most) in zip(fields(sql), ranges, strict=True)
    )
    if high >= 10**length or fetch_example(known.where(f"not ({fits})")):
        return None
    return f"dates written {'YYYYMMDDhhmmss'[:length]}", read


def with_dates(relation: Relation, title: str, column: Column) -> Column:
    """Times as dates, if all are midnight in UTC or in one other zone."""
    dialect = relation.dialect
    instant = dialect.microseconds(column.sql)
    example = fetch_example(relation.where(f"{instant} % {DAY} <> 0"), instant)
    if example is None:
        return Column(dialect.date(column.sql), Kind.DATE)
    if example % (HOUR // 2):
        return column
    # Times that fall at several hours nearly always show it in their first rows.
    for rows in (relation.first(1000), relation):
        request = Aggregates(rows.where(f"{instant} is not null"), [], [instant], limit=_MOST_DAYS)
        times = sorted(time for (time,) in fetch(request))
        if len({time % DAY for time in times}) > 2:
            return column
    if not (zone := _zone_of_midnights(times, column.is_zoned)):
        return column
    offset, evidence = zone
    presumed = f"that column {title} holds local dates"
    relation.engine.presumptions.append(Presumption("time", presumed, evidence))
    local = f"{dialect.timestamp(column.sql)} + interval '{(offset + HOUR) // 60_000_000} minute'"
    return Column(dialect.date(local), Kind.DATE, utc_offset=offset)


def load_log(
    source: Source, selection: Selection, time: str, census: Census
) -> tuple[Table, list[tuple[Any, ...]]]:
    """As `Source.load_counted`, with times that are all at local midnight read as dates."""

    def with_hours(table: Table) -> Aggregates:
        request, when = census(table), table.instant(time)
        # 0 for midnight in UTC, 1 for what may be midnight elsewhere, and 2 for any other time.
        hour = f"{flag(f'{when} % {DAY} <> 0')} + {flag(f'{when} % {HOUR // 2} <> 0')}"
        return replace(request, values=[*request.values, f"max({hour})"])

    table, rows = source.load_counted(selection, with_hours)
    column = table.values[time]
    if column.kind is Kind.TIMESTAMP and max((row[-1] or 0 for row in rows), default=0) == 1:
        dates = with_dates(table, f"{wording.quoted(time)} of {table.name}", column)
        if dates.kind is Kind.DATE:
            name = f"day_{column.sql}"
            values = {**table.values, time: replace(dates, sql=name)}
            table = replace(table.with_columns({name: dates.sql}), values=values)
            return table, fetch(census(table))
    return table, [row[:-1] for row in rows]


def day_of(sql: str, dates: Column) -> str:
    """The date on which an instant falls in the zone of these dates, as microseconds."""
    if dates.utc_offset is None:
        return floored(sql, DAY)
    # The instant may be a date itself, or midnight in summer. Other times take winter's offset,
    # which can only start the day early, so that nothing after the instant is counted before it.
    summer = dates.utc_offset + HOUR
    offset = (
        f"case when {sql} % {DAY} = 0 then 0 when ({sql} + {summer}) % {DAY} = 0 then {summer} "
        f"else {dates.utc_offset} end"
    )
    return floored(f"({sql} + {offset})", DAY)


def _zone_of_midnights(times: list[int], is_zoned: bool) -> tuple[int, str] | None:
    """The least offset from UTC of a zone in which each time is midnight, and the evidence."""
    if not _FEWEST_DAYS <= len(times) < _MOST_DAYS:
        return None
    hours = {time % DAY for time in times}
    for offset in _STEADY_OFFSETS if is_zoned else ():
        if hours == {-offset * HOUR % DAY}:
            return int(offset * HOUR), f"every time is midnight at UTC{offset:+g}"
    changes = [pair for pair in pairwise(times) if (pair[1] - pair[0]) % DAY]
    is_rare = len(changes) <= 2 + (times[-1] - times[0]) // (180 * DAY)
    if not (is_rare and all(_may_change_clocks(*pair) for pair in changes)):
        return None
    for offset in _WINTER_OFFSETS:
        if hours == {-offset * HOUR % DAY, -(offset + 1) * HOUR % DAY}:
            evidence = f"every time is midnight at UTC{offset:+g}, or at its summer time"
            return int(offset * HOUR), evidence
    return None


def _may_change_clocks(before: int, after: int) -> bool:
    months = {as_moment(time).month for time in (before, after)}
    return after - before > DAY / 2 and not months.isdisjoint(_CHANGE_MONTHS)
