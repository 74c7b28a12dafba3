"""Operations on times, spelled so that every engine gives the same value. All are in UTC."""

from liftwise.sql.expressions import texts
from liftwise.sql.expressions.values import (
    SQL,
    Interval,
    NotPortableError,
    Number,
    Quoted,
    Stored,
    Value,
)
from liftwise.sql.instants import DAY
from liftwise.sql.table import Kind

UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute")
PARTS = (*UNITS, "dow", "isodow", "epoch")
STEPS = ("year", "month", "week", "day", "hour", "minute", "second")


def as_time(value: Value, *, is_strict: bool = True) -> Value:
    if isinstance(value, Quoted):
        return value.as_time()
    if value.kind is Kind.TEXT:
        return texts.as_time(value, is_strict=is_strict)
    return Value(SQL.timestamp(value.date_or_time()), Kind.TIMESTAMP)


def as_date(value: Value, *, is_strict: bool = True) -> Value:
    time = value if value.kind is Kind.DATE else as_time(value, is_strict=is_strict)
    return Value(SQL.date(time.sql), Kind.DATE, counts_days=True)


def truncated(unit: str, value: Value) -> Value:
    return Value(SQL.timestamp(SQL.truncated(unit, as_time(value).sql)), Kind.TIMESTAMP)


def extracted(part: str, value: Value) -> Value:
    time = as_time(value).sql
    if part == "epoch":
        return Value(SQL.divide(SQL.microseconds(time), "1000000"), Kind.FLOAT)
    if part in ("dow", "isodow"):
        days = f"floor({SQL.divide(SQL.microseconds(time), str(DAY))})"
        # 1970 began on a Thursday. The multiple of 7 keeps earlier days above zero.
        shift, first = (4, 0) if part == "dow" else (3, 1)
        return Value(
            f"((cast({days} as bigint) + {7_000_000 + shift}) % 7 + {first})", Kind.INTEGER
        )
    return Value(f"cast(extract({part} from {time}) as bigint)", Kind.INTEGER)


def moved(time: Value, step: Value, sign: int) -> Value:
    """By an interval or, for a date that counts days, by a whole number."""
    if isinstance(step, Interval):
        amount, unit = sign * step.amount, step.unit
        amount, unit = (7 * amount, "day") if unit == "week" else (amount, unit)
        sql = f"({time.time()} {'-' if amount < 0 else '+'} interval '{abs(amount)} {unit}')"
        return Value(sql, Kind.TIMESTAMP)
    if not (time.counts_days and isinstance(step, Number) and step.kind is Kind.INTEGER):
        if isinstance(time, Stored):
            time.exact()  # it says what it holds
        raise NotPortableError("a time is moved by an interval, as in ts + interval 7 day")
    return as_date(moved(time, Interval("", None, int(step.value), "day"), sign))


def seconds_between(later: Value, earlier: Value) -> Value:
    elapsed = " - ".join(SQL.microseconds(time.date_or_time()) for time in (later, earlier))
    return Value(SQL.divide(elapsed, "1000000"), Kind.FLOAT)


def between(later: Value, earlier: Value) -> Value:
    """In seconds or, for dates of which one counts days, in days."""
    seconds = seconds_between(later, earlier)
    if later.kind is earlier.kind and (later.counts_days or earlier.counts_days):
        return Value(SQL.divide(seconds.sql, "86400"), Kind.FLOAT)
    return seconds
