"""Time as whole microseconds since 1970, UTC, whose arithmetic is the same in every engine."""

from datetime import UTC, datetime, timedelta

from liftwise.specs.units import as_datetime

MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1) // MICROSECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instant(text: object) -> int:
    return (as_datetime(str(text)) - _EPOCH) // MICROSECOND


def spelled(microseconds: int) -> str:
    return f"{_EPOCH + microseconds * MICROSECOND:%Y-%m-%d %H:%M} UTC"


def floored(sql: str, step: int) -> str:
    return f"({sql} - ({sql} % {step} + {step}) % {step})"
