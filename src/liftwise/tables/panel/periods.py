"""A panel's periods: its distinct times, or whole days, weeks or months."""

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.executor import fetch
from liftwise.sql.instants import DAY
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Kind, Table
from liftwise.stats.arrays import Array
from liftwise.tables.panel.timeline import MOST_PERIODS, Axis, Timeline


def _tally(table: Table, key: str, keep: str, most: int) -> Array:
    """The distinct values of a key, in order, and their row counts."""
    request = Aggregates(table.where(keep), ["count(*)"], by=[key], limit=most)
    return np.array(sorted(fetch(request)), float).T


def given_periods(axis: Axis, keep: str) -> tuple[Timeline, int]:
    positions, counts = _tally(axis.table, axis.sql, keep, MOST_PERIODS + 1)
    if len(positions) > MOST_PERIODS:
        raise axis.too_many(None)
    if np.isinf(positions).any():
        raise InputError(f"Column {wording.quoted(axis.column)} holds an infinite time.")
    return axis.timeline(positions), int(counts.sum())


def cut_periods(
    axis: Axis, period: str, keep: str, anchor: float | None
) -> tuple[Timeline, int, list[str]]:
    table, constant = axis.table, axis.table.dialect.constant
    if axis.kind not in (Kind.DATE, Kind.TIMESTAMP):
        raise InputError(
            f"`period` rolls up dates, and column {wording.quoted(axis.column)} holds none. "
            "Leave `period` out to use its values as the periods."
        )
    origin = anchor or 0.0
    if period == "month" or axis.kind is Kind.DATE:
        origin = origin // DAY * DAY
    day = f"floor(({axis.sql} - {constant(origin)}) / {constant(DAY)})"
    days, counts = _tally(table, day, keep, 32 * MOST_PERIODS)
    if anchor is None:
        origin, days = days[0] * DAY, days - days[0]
    timeline = _whole_periods(axis, period, origin, days)
    if len(timeline.labels) < 2:
        raise InputError(
            f"The {wording.counted(len(days), 'day')} in {table.name} fill fewer than two whole "
            f"{period}s. Use a shorter `period`."
        )
    positions = origin + days * DAY
    inside = (positions >= timeline.firsts[0]) & (positions <= timeline.lasts[-1])
    left_out = (
        f"Left out {wording.counted(counts[~inside].sum(), 'row')} from "
        f"{wording.counted((~inside).sum(), 'day')} that fill only a partial {period}."
    )
    return timeline, int(counts[inside].sum()), [] if inside.all() else [left_out]


def _whole_periods(axis: Axis, period: str, anchor: float, days: Array) -> Timeline:
    """Periods over these days since the anchor, less a first or last one that they only part fill.

    Days and weeks begin at the anchor. Months are those of the calendar.
    """
    if period == "month":
        months = (
            (anchor + days[[0, -1]] * DAY)
            .astype("int64")
            .astype("datetime64[us]")
            .astype("datetime64[M]")
        )
        edges = np.arange(months[0], months[1] + 2).astype("datetime64[us]").astype("int64")
    else:
        length = 7 if period == "week" else 1
        edges = anchor + np.arange(days[0] // length, days[-1] // length + 2) * length * DAY
    if len(edges) > MOST_PERIODS + 1:
        raise axis.too_many(period)
    edges = edges.astype(float)
    seen = np.diff(np.searchsorted(anchor + days * DAY, edges))
    expected = np.diff(edges) / DAY
    if len(days) <= days[-1] - days[0]:  # some days never have rows: weekends, or weekly data
        expected = np.full(len(seen), np.quantile(seen[1:-1] if len(seen) > 2 else seen, 0.25))
    kept = np.ones(len(seen), bool)
    kept[[0, -1]] = (seen >= np.floor(expected))[[0, -1]]
    return Timeline(edges[:-1], edges[1:] - 1, axis.labels(edges[:-1])).select(kept)


def period_sql(axis: Axis, timeline: Timeline) -> str:
    """The first position of each row's period."""
    constant, position = axis.table.dialect.constant, axis.sql
    lengths = np.unique(timeline.lasts - timeline.firsts + 1)
    if len(lengths) == 1:
        first, length = constant(timeline.firsts[0]), constant(lengths[0])
        return f"({first} + {length} * floor(({position} - {first}) / {length}))"
    cases = [
        f"when {position} >= {start} then {start}" for start in map(constant, timeline.firsts[::-1])
    ]
    return f"case {' '.join(cases)} end"
