"""Time as whole microseconds since 1970, UTC, whose arithmetic is the same in every engine."""

from datetime import UTC, datetime, time, timedelta

from liftwise.specs.units import as_datetime

MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1) // MICROSECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
HOUR = DAY // 24


def instant(text: object) -> int:
    return (as_datetime(str(text)) - _EPOCH) // MICROSECOND


def as_moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * MICROSECOND


def among_dates(text: str) -> int:
    """An instant to compare with dates: midnight in any zone stands for its date."""
    moment = as_datetime(text)
    return instant(moment.date() if moment.time() == time() else text)


def spelled(microseconds: int) -> str:
    return f"{as_moment(microseconds):%Y-%m-%d %H:%M} UTC"


def floored(sql: str, step: int) -> str:
    return f"({sql} - ({sql} % {step} + {step}) % {step})"
