"""Puts a panel's times in order, as numbers."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.dialect import lookup
from liftwise.sql.executor import fetch
from liftwise.sql.instants import DAY, instant
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Kind, Table
from liftwise.stats.arrays import Array

MOST_PERIODS = 2000
_DATED = (Kind.DATE, Kind.TIMESTAMP)
_PHASES = {"before": 0, "pre": 0, "after": 1, "post": 1}
_MONTHS = ("%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%Y-%b")
_NEVER = ("0", "0.0", "never", "none", "null", "na", "n/a", "nan", "inf", "-")

Label = str | int | float


@dataclass(frozen=True)
class Timeline:
    """The periods, each with the first and last position that it covers."""

    firsts: Array
    lasts: Array
    labels: Sequence[Label]

    def find(self, positions: Array | float) -> Array:
        """The period that holds or first follows each position. NaN is after them all."""
        return np.asarray(np.searchsorted(self.lasts, positions))

    def select(self, kept: Array) -> "Timeline":
        labels = [self.labels[place] for place in np.flatnonzero(kept).tolist()]
        return Timeline(self.firsts[kept], self.lasts[kept], labels)


@dataclass(frozen=True)
class Axis:
    """The time column. A position is a number that orders it: for dates, microseconds."""

    table: Table
    column: str
    #: For a column of text, the position of each label.
    named: dict[str, float]

    @classmethod
    def of(cls, table: Table, column: str, keep: str) -> "Axis":
        if table.values[column].kind is not Kind.TEXT:
            return cls(table, column, {})
        labels = _distinct(table, table.values[column].sql, keep, column)
        ranked = {label: _rank(label) for label in labels}
        shapes = {rank[0] if rank else None for rank in ranked.values()}
        if None in shapes or len(shapes) > 1:
            odd = [label for label, rank in ranked.items() if not rank] or labels
            raise InputError(
                f"The labels in column {wording.quoted(column)} cannot be put in order: "
                f"{wording.examples(odd)}. Give `time` as dates, as numbers, or as labels of one "
                "pattern such as 2026-W07."
            )
        return cls(table, column, {label: rank[1] for label, rank in ranked.items() if rank})

    @property
    def kind(self) -> Kind:
        return self.table.values[self.column].kind

    @property
    def sql(self) -> str:
        if self.kind is Kind.TEXT:
            return self._looked_up(self.table.values[self.column].sql, self.named)
        return self._position_sql(self.column)

    def position(self, text: str, option: str) -> float:
        """Where a time that the user typed lies."""
        with suppress(ValueError):
            if self.kind in _DATED:
                return instant(text)
            if self.kind is not Kind.TEXT:
                number = float({"true": "1", "false": "0"}.get(text.lower(), text))
                if math.isfinite(number):
                    return number
        rank, sample = _rank(text), _rank(next(iter(self.named), ""))
        if rank and sample and rank[0] == sample[0]:
            return rank[1]
        wanted = "a date such as 2026-03-02" if self.kind in _DATED else "a number"
        wanted = f"a label such as {wording.quoted(min(self.named))}" if self.named else wanted
        raise InputError(
            f"`{option}` gives {wording.quoted(text)}, but column {wording.quoted(self.column)} "
            f"needs {wanted}."
        )

    def last_position(self, text: str) -> float:
        """The end of the time that `end` names: a date includes its whole day."""
        position = self.position(text, "end")
        return position + DAY - 1 if self.kind in _DATED and position % DAY == 0 else position

    def launch_sql(self, column: str) -> str:
        """The positions in a column of launch times; null for never."""
        own = self.table.values[column]
        if Kind.TEXT not in (own.kind, self.kind) and (own.kind in _DATED) == (self.kind in _DATED):
            return f"nullif({self._position_sql(column)}, 0)"
        text = self.table.label(column)
        labels = [
            label
            for label in _distinct(self.table, text, "true", column)
            if label.lower() not in _NEVER
        ]
        return self._looked_up(text, {label: self.position(label, "start") for label in labels})

    def timeline(self, positions: Array) -> Timeline:
        """One period for each distinct time."""
        return Timeline(positions, positions, self.labels(positions))

    def labels(self, positions: Array) -> list[Label]:
        if self.kind in _DATED:
            times = positions.astype("int64").astype("datetime64[us]")
            return list(
                np.datetime_as_string(times, "s" if (positions % DAY).any() else "D").tolist()
            )
        names = {position: label for label, position in self.named.items()}
        return [
            names.get(position, int(position) if position.is_integer() else position)
            for position in positions.tolist()
        ]

    def too_many(self, period: str | None) -> InputError:
        fix = (
            "a longer `period`"
            if period
            else "`period`"
            if self.kind in _DATED
            else "coarser times"
        )
        return InputError(
            f"Column {wording.quoted(self.column)} gives over {MOST_PERIODS:,} periods, the most "
            f"that a panel may have. Use {fix}, or keep fewer rows with `where`."
        )

    def _position_sql(self, column: str) -> str:
        if self.table.values[column].kind in _DATED:
            return self.table.dialect.double(self.table.instant(column))
        return self.table.number(column)

    def _looked_up(self, sql: str, positions: dict[str, float]) -> str:
        dialect = self.table.dialect
        pairs = [
            (dialect.string(key), dialect.constant(position)) for key, position in positions.items()
        ]
        return lookup(sql, pairs) if pairs else dialect.double("null")


def _distinct(table: Table, sql: str, keep: str, column: str) -> list[str]:
    known = table.where(f"{keep} and {sql} is not null")
    labels = sorted(row[0] for row in fetch(Aggregates(known, [], [sql], limit=MOST_PERIODS + 1)))
    if len(labels) > MOST_PERIODS:
        raise InputError(
            f"Column {wording.quoted(column)} has over {MOST_PERIODS:,} different labels, and "
            f"they are not dates: {table.values[column].doubt}."
        )
    return labels


def _rank(label: str) -> tuple[str, float] | None:
    """The pattern of a label such as "week 3", "Q1 2026" or "after", and its place in time."""
    text = wording.folded(label)
    if text in _PHASES:
        return "phase", _PHASES[text]
    for pattern in _MONTHS:
        with suppress(ValueError):
            month = datetime.strptime(text, pattern)
            return "month", 12 * month.year + month.month
    numbers, shape = re.findall(r"\d+", text), re.sub(r"\d+", "#", text)
    if len(numbers) == 1:
        return shape, float(numbers[0])
    if len(numbers) == 2:
        part, year = sorted(numbers, key=len)
        if len(year) == 4 > len(part):
            return shape, 1000 * int(year) + int(part)
    return None
