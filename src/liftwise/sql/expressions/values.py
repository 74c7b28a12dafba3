"""A piece of an expression as SQL of a known kind, and how it is read as any other kind.

No engine is left to convert a value by its own rules, since no two have the same.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from liftwise import wording
from liftwise.sql.dialect import Dialect
from liftwise.sql.instants import DAY, among_dates, as_moment, instant
from liftwise.sql.table import Kind, Table, as_text

SQL = Dialect()
NUMBERS, TIMES = (Kind.INTEGER, Kind.FLOAT), (Kind.DATE, Kind.TIMESTAMP)
#: A number as text that every engine reads.
NUMBER = r"[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})?"

_TYPES = {Kind.INTEGER: "bigint", Kind.FLOAT: "double", Kind.BOOLEAN: "boolean"}
_TYPES |= {Kind.TEXT: "varchar", Kind.DATE: "date", Kind.TIMESTAMP: "timestamp"}
_NOUNS = {Kind.BOOLEAN: "a condition", Kind.TEXT: "text"}
_NOUNS |= dict.fromkeys(NUMBERS, "a number") | dict.fromkeys(TIMES, "a time")
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true")
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), "false")
_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?)?"
    r" ?(Z|UTC|[-+]\d\d(?::?\d\d)?|[A-Z]\w+/[\w/+-]+)?"
)
_MILLION = 10**6


class NotPortableError(Exception):
    """Its message says what is allowed instead."""


@dataclass(frozen=True)
class Value:
    #: One term, which needs no brackets round it.
    sql: str
    #: None for a null that was written out.
    kind: Kind | None
    #: As in `Column`.
    is_single: bool = field(default=False, kw_only=True)
    #: A date that was asked for as one, as in date(ts), with which + and - count days.
    counts_days: bool = field(default=False, kw_only=True)

    def exact(self) -> str:
        """As a number of its own type, so that long integers lose no digits."""
        if self.kind is Kind.BOOLEAN:
            return f"cast({self.sql} as integer)"
        return self._as(Kind.FLOAT, NUMBERS)

    def number(self) -> str:
        return self.sql if self.kind is Kind.FLOAT else SQL.double(self.exact())

    def integer(self) -> str:
        """Halves go away from zero."""
        if self.kind in (Kind.INTEGER, Kind.BOOLEAN):
            return self.exact()
        return f"cast({SQL.rounded(self.number())} as bigint)"

    def condition(self) -> str:
        if self.kind in (Kind.BOOLEAN, None):
            return self._as(Kind.BOOLEAN)
        return f"({self.exact()} <> 0)"

    def text(self) -> str:
        if self.kind is Kind.FLOAT:
            return _decimal_text(self.number())
        return as_text(self.sql, self.kind, SQL) if self.kind else self._as(Kind.TEXT)

    def time(self) -> str:
        return self.sql if self.kind is Kind.TIMESTAMP else SQL.timestamp(self.date_or_time())

    def date_or_time(self) -> str:
        return self._as(Kind.DATE, TIMES)

    def read_as(self, kind: Kind) -> str:
        readers = {Kind.INTEGER: self.integer, Kind.FLOAT: self.number, Kind.TEXT: self.text}
        readers |= {Kind.BOOLEAN: self.condition, Kind.TIMESTAMP: self.time}
        return readers.get(kind, self.date_or_time)()

    def _as(self, wanted: Kind, fitting: Sequence[Kind] = ()) -> str:
        if self.kind is None:
            return f"cast(null as {_TYPES[wanted]})"
        if self.kind not in (wanted, *fitting):
            raise NotPortableError(f"it has {_NOUNS[self.kind]} where {_NOUNS[wanted]} is needed")
        return self.sql


NULL = Value("null", None)


@dataclass(frozen=True)
class Stored(Value):
    """A column, which can say why it is not of the kind that is needed."""

    table: Table
    name: str

    def exact(self) -> str:
        return self.table.numeric(self.name)

    def number(self) -> str:
        return self.table.number(self.name)

    def date_or_time(self) -> str:
        self.table.instant(self.name)  # or it raises
        return super().date_or_time()


@dataclass(frozen=True)
class Number(Value):
    """A number that was written out."""

    @classmethod
    def of(cls, text: str) -> "Number":
        is_whole = text.lstrip("+-").isdigit() and abs(int(text)) < 2**64
        if not np.isfinite(float(text)):
            raise NotPortableError(f"{text} is too large a number")
        digits = str(int(text)) if is_whole else repr(float(text))
        return cls(
            f"({digits})" if "-" in digits else digits, Kind.INTEGER if is_whole else Kind.FLOAT
        )

    @property
    def value(self) -> float:
        return float(self.sql.strip("()"))

    def number(self) -> str:
        """Or each engine would pick its own decimal type."""
        return SQL.constant(self.value)


@dataclass(frozen=True)
class Quoted(Value):
    """A constant in quotes. Unless it was cast, it takes the kind of what it meets."""

    written: str

    @classmethod
    def of(cls, text: str) -> "Quoted":
        return cls(SQL.string(text), Kind.TEXT, text)

    def as_number(self) -> Number:
        if not re.fullmatch(NUMBER, self.written.strip()):
            raise NotPortableError(f"{wording.quoted(self.written)} is not a number")
        return Number.of(self.written.strip())

    def exact(self) -> str:
        return self.as_number().sql

    def integer(self) -> str:
        return self.as_number().integer()

    def condition(self) -> str:
        if (truth := _TRUTHS.get(self.written.strip().lower())) is None:
            raise NotPortableError(f"{wording.quoted(self.written)} is neither true nor false")
        return truth

    def time(self) -> str:
        return self.as_time().sql

    date_or_time = time

    def as_time(self) -> "Quoted":
        return replace(self, sql=_time_literal(instant(self._iso())), kind=Kind.TIMESTAMP)

    def as_date(self) -> Value:
        """To compare with dates: midnight in any zone stands for its date."""
        if (moment := among_dates(self._iso())) % DAY:
            return Value(_time_literal(moment), Kind.TIMESTAMP)
        return Value(SQL.date(f"'{as_moment(moment).date()}'"), Kind.DATE)

    def _iso(self) -> str:
        with suppress(ValueError, KeyError, OSError, OverflowError):
            if match := _TIME.fullmatch(self.written.strip()):
                *fields, fraction, zone = match.groups("")
                year, month, day, hour, minute, second = (int(field or 0) for field in fields)
                clock = f"{datetime(year, month, day, hour, minute, second)}{fraction}"
                if "/" in zone:
                    clock = str(datetime.fromisoformat(clock).replace(tzinfo=ZoneInfo(zone)))
                text = clock + ("" if "/" in zone else zone.replace("UTC", "Z"))
                as_moment(instant(text))
                return text
        raise NotPortableError(
            f"{wording.quoted(self.written)} is not a time, such as 2026-03-02 or 2026-03-02 14:30"
        )


@dataclass(frozen=True)
class Interval(Value):
    amount: int
    unit: str

    def _as(self, wanted: Kind, fitting: Sequence[Kind] = ()) -> str:
        raise NotPortableError("an interval can only be added to a time, or taken from one")


def of_one_kind(values: Sequence[Value]) -> tuple[Kind, list[Value]]:
    """Values that are compared or chosen among, and the kind as which all can be read."""
    kinds = {_kind_among(value, values) for value in values} - {None}
    if kinds & set(NUMBERS):
        return _numbers([v.as_number() if isinstance(v, Quoted) else v for v in values])
    others = {value.kind for value in values if not isinstance(value, Quoted)} - {None}
    if others == {Kind.DATE}:
        values = [value.as_date() if isinstance(value, Quoted) else value for value in values]
        kinds = {value.kind for value in values}
    kind = next((k for k in (Kind.TIMESTAMP, Kind.DATE, Kind.BOOLEAN) if k in kinds), Kind.TEXT)
    return kind, list(values)


def _kind_among(value: Value, values: Sequence[Value]) -> Kind | None:
    """Text such as 1:02:03 is its seconds, unless it meets text in quotes."""
    is_duration = isinstance(value, Stored) and value.table.values[value.name].as_number
    if is_duration and not any(isinstance(other, Quoted) for other in values):
        return Kind.FLOAT
    return value.kind


def _numbers(values: list[Value]) -> tuple[Kind, list[Value]]:
    """Beside floating point of 32 bits, 19.99 is the nearest number that it can hold."""
    computed = [value for value in values if value.kind and not isinstance(value, Number)]
    if computed and all(value.is_single for value in computed):
        values = [_as_single(value) if isinstance(value, Number) else value for value in values]
        return Kind.FLOAT, [Value(v.number(), Kind.FLOAT, is_single=True) for v in values]
    is_whole = all(value.kind in (Kind.INTEGER, Kind.BOOLEAN, None) for value in values)
    return Kind.INTEGER if is_whole else Kind.FLOAT, values


def _as_single(number: Number) -> Number:
    return Number.of(repr(float(np.float32(number.value)))) if abs(number.value) < 1e38 else number


def _time_literal(microseconds: int) -> str:
    return SQL.timestamp(f"'{as_moment(microseconds).replace(tzinfo=None)}'")


def _decimal_text(sql: str) -> str:
    """To six decimals, without the zeros that end them. Engines have their own ways with floats."""
    size = f"abs({sql})"
    millionths = f"cast({SQL.rounded(f'(({size} - floor({size})) * {_MILLION})')} as bigint)"
    whole = f"cast(floor({size}) as bigint) + case when {millionths} = {_MILLION} then 1 else 0 end"
    digits = (
        f"{SQL.text(whole)} || '.' || substring({SQL.text(f'{_MILLION} + {millionths}')}, 2, 6)"
    )
    signed = f"case when {sql} <= -5e-7 then '-' else '' end || {digits}"
    return f"case when {size} < 9e18 then regexp_replace({signed}, '[.]?0+$', '') end"
