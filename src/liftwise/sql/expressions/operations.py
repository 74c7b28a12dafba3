"""The operations that an expression may use, and how each is read off SQLGlot's tree."""

import logging
import re
from contextlib import suppress
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from liftwise.sql.expressions import times
from liftwise.sql.expressions.formulas import Role
from liftwise.sql.expressions.values import NotPortableError

logging.getLogger("sqlglot").setLevel(logging.ERROR)

_ARITHMETIC = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Sign, exp.Round),
    *(exp.Floor, exp.Ceil, exp.Ln, exp.Log, exp.Exp, exp.Sqrt, exp.Pow),
)
CONDITIONS = (
    *(exp.And, exp.Or, exp.Not, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In),
    *(exp.Between, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is, exp.Like, exp.ILike, exp.StartsWith),
    *(exp.Contains, exp.Boolean),
)
_CHOICES = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Least, exp.Greatest, exp.Case, exp.If)
_PARTS: dict[type[Any], str] = {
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
_OTHERS = (
    *(exp.Literal, exp.Null, exp.Cast, exp.Lower, exp.Upper, exp.Trim, exp.Length, exp.Substring),
    *(exp.Left, exp.Right, exp.Concat, exp.DPipe, exp.Extract, exp.Interval, exp.DateTrunc),
    *(exp.TimestampTrunc, exp.Date, *_PARTS),
)
ALLOWED: tuple[Any, ...] = (*_ARITHMETIC, *CONDITIONS, *_CHOICES, *_OTHERS)

_CHAINS = (exp.Add, exp.Mul, exp.And, exp.Or, exp.DPipe)
#: The arguments that are operands, in their order.
_OPERANDS = ("this", "expression", "expressions", "low", "high", "start", "length")
#: The others that have a meaning here. SQLGlot also notes truths about DuckDB's ways on a node.
_SETTINGS = {exp.Case: ("ifs", "default"), exp.If: ("true", "false"), exp.Round: ("decimals",)}
_TIMESTAMPS = ("timestamp", "timestamptz", "timestampntz", "datetime")


def taken_apart(node: Any) -> tuple[str, str, list[Any]]:
    """An allowed node's name in `portable`, its setting, and its operands."""
    if node.args.get("negate"):
        return "not", "", [type(node)(this=node.this.copy(), expression=node.expression.copy())]
    _require_known_arguments(node)
    if isinstance(node, exp.Literal | exp.Boolean | exp.Interval):
        return *_constant(node), []
    if isinstance(node, exp.Case | exp.If):
        return "case", "", _branches(node)
    if isinstance(node, exp.Cast):
        return node.key, _type(node.to), [node.this]
    if isinstance(node, exp.Round):
        return "round", _decimals(node.args.get("decimals"), 0), [node.this]
    if isinstance(node, exp.Extract | exp.DateTrunc | exp.TimestampTrunc) or type(node) in _PARTS:
        return _of_time(node)
    ends = node.text("position").lower().removesuffix("both")
    return f"{node.key} {ends}".strip(), "", _operands(node)


def _require_known_arguments(node: Any) -> None:
    known = (*_OPERANDS, *_SETTINGS.get(type(node), ()), "unit")
    others = [child for child in node.iter_expressions() if child.arg_key not in known]
    if node.args.get("symmetric") or any(not isinstance(each, exp.DataType) for each in others):
        raise NotPortableError(f"{node.key} is given more than it takes here")
    if isinstance(node, exp.Is) and not isinstance(node.expression, exp.Null | exp.Boolean):
        raise NotPortableError("after is comes null, true or false")
    if isinstance(node, exp.In) and not node.expressions:
        raise NotPortableError("after in comes a list of values")


def _operands(node: Any) -> list[Any]:
    """A long sum is one operation, and so is not deeply nested."""
    later = []
    while isinstance(node, _CHAINS) and type(node.left) is type(node):
        later.append(node.right)
        node = node.left
    own = [child for key in _OPERANDS for child in node.iter_expressions() if child.arg_key == key]
    return [*own, *reversed(later)]


def _constant(node: Any) -> tuple[str, str]:
    if isinstance(node, exp.Boolean):
        return "boolean", str(node.this).lower()
    if isinstance(node, exp.Literal):
        return "quoted" if node.is_string else "number", node.name
    if not (isinstance(node.this, exp.Literal) and re.fullmatch(r"-?\d{1,9}", node.name)):
        raise NotPortableError("an interval is a whole number and a unit, as in interval 7 day")
    return "interval", f"{node.name} {_unit(node.text('unit').lower().rstrip('s'), times.STEPS)}"


def _branches(node: Any) -> list[Any]:
    """Each condition and its result, then the result otherwise."""
    if isinstance(node, exp.If):
        return [node.this, node.args["true"], node.args.get("false") or exp.null()]
    operands = []
    for branch in node.args["ifs"]:
        test = branch.this
        if node.this:
            test = exp.EQ(this=node.this.copy(), expression=test.copy())
        operands += [test, branch.args["true"]]
    return [*operands, node.args.get("default") or exp.null()]


def _type(kind: Any) -> str:
    sizes = [size.this for size in kind.expressions]
    if kind.is_type("decimal"):
        return _decimals(sizes[1] if len(sizes) > 1 else None, 0 if sizes else 3)
    for name, types in (
        ("integer", exp.DataType.INTEGER_TYPES),
        ("double", exp.DataType.REAL_TYPES),
        ("text", exp.DataType.TEXT_TYPES),
        ("boolean", ["boolean"]),
        ("date", ["date"]),
        ("timestamp", _TIMESTAMPS),
    ):
        if kind.is_type(*types):
            return name
    raise NotPortableError(
        "a cast must be to a number, text, boolean, date or timestamp. For the time of day, use "
        "hour(ts) and minute(ts)"
    )


def _decimals(node: Any, default: int) -> str:
    if node is not None and not re.fullmatch(r"-?\d\d?", node.sql()):
        raise NotPortableError("the number of decimals must be a small whole number")
    return str(default if node is None else node.sql())


def _of_time(node: Any) -> tuple[str, str, list[Any]]:
    if type(node) in _PARTS:
        return "extract", _PARTS[type(node)], [node.this]
    if not isinstance(node, exp.Extract):
        return "date_trunc", _unit(node.text("unit").lower(), times.UNITS), [node.this]
    part, time = _unit(node.name.lower(), times.PARTS), node.expression.unnest()
    if part == "epoch" and isinstance(time, exp.Sub) and not isinstance(time.right, exp.Interval):
        return "seconds between", "", [time.left, time.right]
    return "extract", part, [time]


def truncates_in_a_zone(text: str) -> bool:
    """SQLGlot drops a third argument of date_trunc in silence, where it reads DuckDB's SQL."""
    if "trunc" not in text.lower():
        return False
    with suppress(SqlglotError):
        calls = sqlglot.parse_one(text).find_all(exp.DateTrunc)
        return any(call.args.get("zone") for call in calls)
    return False


def _unit(unit: str, allowed: tuple[str, ...]) -> str:
    if unit not in allowed:
        raise NotPortableError(f"the part of a time must be one of {', '.join(allowed)}")
    return unit


# Text that no engine could take for a number, a time or a truth value.
_WORD = re.compile(
    r"(?!(t|f|y|n|true|false|yes|no|on|off|nan|inf|infinity|epoch)$)[^\W\d]\D*", re.I
)
# Text that a number's type would spoil: 1.10 is not 1.1, nor 007 7. Labels write 2.0 as 2.
_SPELLED_NUMBER = re.compile(r"(?!\d+\.0$)(\d+\.\d[\d.]*|0\d+)")


def role_of(column: Any) -> Role:
    """How a column inside an expression is to be loaded."""
    parent = column.parent
    others = [node for node in parent.iter_expressions() if node is not column]
    are_quoted = all(node.is_string for node in others)
    # As in kind = 'order'. Such a column is text, so no scan is needed to learn its type.
    is_matched = isinstance(parent, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike)
    if is_matched and are_quoted and all(_WORD.fullmatch(node.name) for node in others):
        return "word"
    # As in version = '1.10', where the quotes ask for the text as it was written.
    is_equated = isinstance(parent, exp.EQ | exp.NEQ | exp.In | exp.NullSafeEQ | exp.NullSafeNEQ)
    if is_equated and are_quoted and any(_SPELLED_NUMBER.fullmatch(node.name) for node in others):
        return "spelling"
    is_searched = isinstance(parent, exp.Like | exp.ILike | exp.StartsWith | exp.Contains)
    return "spelling" if is_searched else "value"


def function_name(node: Any) -> str:
    return str(node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
