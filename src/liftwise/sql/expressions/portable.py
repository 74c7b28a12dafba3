"""Operations on which the engines disagree, spelled so that each gives the same value.

A result that does not exist, such as the logarithm of zero, is null.
"""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from liftwise.sql.dialect import Dialect
from liftwise.sql.instants import DAY

_PARTS = {
    exp.Year: "year",
    exp.Month: "month",
    exp.Day: "day",
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.Week: "week",
    exp.Quarter: "quarter",
    exp.DayOfWeek: "dow",
    exp.DayOfWeekIso: "isodow",
}
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute")


class NotPortableError(Exception):
    """Its message says what is allowed instead."""


def spelled(node: Any, dialect: Dialect, sql: Callable[[Any], str]) -> str | None:
    """The SQL of a node whose children are done, or None if SQLGlot's own will serve."""
    if isinstance(node, exp.Cast) and node.to.this in exp.DataType.NUMERIC_TYPES:
        return None if isinstance(node, exp.TryCast) else _cast(node, dialect, sql(node.this))
    if isinstance(node, exp.Extract):
        return _extract(node.name.lower(), sql(node.expression), dialect)
    if type(node) in _PARTS:
        return _extract(_PARTS[type(node)], sql(node.this), dialect)
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
        unit = _unit(node.text("unit").lower(), _UNITS)
        return dialect.truncated(unit, sql(node.this))
    if isinstance(node, exp.Contains):
        return f"position(({sql(node.expression)}) in ({sql(node.this)})) > 0"
    if isinstance(node, exp.Date):
        return dialect.date(sql(node.this))
    return _arithmetic(node, dialect, sql)


def _arithmetic(node: Any, dialect: Dialect, sql: Callable[[Any], str]) -> str | None:
    def logarithm(value: Any) -> str:
        return f"ln(nullif(greatest({sql(value)}, 0), 0))"

    match node:
        case exp.Div():
            return dialect.divide(sql(node.left), sql(node.right))
        case exp.Mod():
            return dialect.double(dialect.remainder(sql(node.left), sql(node.right)))
        case exp.Round():
            return _round(sql(node.this), _whole(node.args.get("decimals"), 0), dialect)
        case exp.Floor() | exp.Ceil():
            return dialect.double(f"{node.key}({sql(node.this)})")
        case exp.Ln():
            return logarithm(node.this)
        case exp.Log() if node.expression:
            return dialect.divide(logarithm(node.expression), logarithm(node.this))
        case exp.Log():
            return dialect.divide(logarithm(node.this), f"ln({dialect.constant(10)})")
    return _guarded(node, sql)


def _guarded(node: Any, sql: Callable[[Any], str]) -> str | None:
    """PostgreSQL raises outside these functions' domains, where the others give NaN or zero."""
    if not isinstance(node, exp.Sqrt | exp.Exp | exp.Pow):
        return None
    x = f"({sql(node.this)})"
    if isinstance(node, exp.Sqrt):
        return f"case when {x} >= 0 then sqrt({x}) end"
    if isinstance(node, exp.Exp):
        return f"case when {x} < -700 then 0 else exp({x}) end"
    y = f"({sql(node.expression)})"
    defined = f"{x} > 0 or ({x} = 0 and {y} >= 0) or ({x} < 0 and {y} = floor({y}))"
    return f"case when {defined} then power({x}, {y}) end"


def _round(sql: str, digits: int, dialect: Dialect) -> str:
    scale = dialect.constant(10 ** abs(digits))
    up, down = "*/" if digits >= 0 else "/*"
    return f"({dialect.rounded(f'({dialect.double(sql)} {up} {scale})')} {down} {scale})"


def _whole(node: Any, default: int) -> int:
    if node is None:
        return default
    if not re.fullmatch(r"-?\d\d?", node.sql()):
        raise NotPortableError("the number of decimals must be a small whole number")
    return int(node.sql())


def _cast(node: Any, dialect: Dialect, sql: str) -> str:
    if node.to.this in exp.DataType.INTEGER_TYPES:
        # A column's slot has rounded it if need be, so that long integers stay exact.
        is_slot = node.meta.get("of_column")
        return f"cast({sql if is_slot else dialect.rounded(dialect.double(sql))} as bigint)"
    if node.to.is_type("decimal"):
        sizes = [size.this for size in node.to.expressions]
        return _round(sql, _whole(sizes[1] if len(sizes) > 1 else None, 0 if sizes else 3), dialect)
    return dialect.double(sql)


def _extract(part: str, sql: str, dialect: Dialect) -> str:
    _unit(part, (*_UNITS, "dow", "isodow", "epoch"))
    if part == "epoch":
        return dialect.divide(dialect.microseconds(sql), "1000000")
    if part in ("dow", "isodow"):
        days = f"floor({dialect.divide(dialect.microseconds(sql), str(DAY))})"
        # 1970 began on a Thursday. The multiple of 7 keeps earlier days above zero.
        shift, first = (4, 0) if part == "dow" else (3, 1)
        return f"((cast({days} as bigint) + {7_000_000 + shift}) % 7 + {first})"
    return f"cast(extract({part} from {dialect.timestamp(sql)}) as integer)"


def _unit(unit: str, allowed: tuple[str, ...]) -> str:
    if unit not in allowed:
        raise NotPortableError(f"the part of a time must be one of {', '.join(allowed)}")
    return unit


def interval(node: Any) -> str:
    amount, unit = node.this, node.text("unit").lower().removesuffix("s")
    if not (isinstance(amount, exp.Literal) and re.fullmatch(r"-?\d{1,9}", amount.name)):
        raise NotPortableError("an interval is a whole number and a unit, as in interval 7 day")
    _unit(unit, ("year", "month", "week", "day", "hour", "minute", "second"))
    return f"interval '{amount.name} {unit}'"
