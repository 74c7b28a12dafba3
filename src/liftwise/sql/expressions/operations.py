"""The operations that an expression may use, and the role in which each reads its arguments."""

import logging
import re
from typing import Any

from sqlglot import exp

from liftwise.sql.expressions.formulas import Role

logging.getLogger("sqlglot").setLevel(logging.ERROR)

_ARITHMETIC = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Sign),
    *(exp.Floor, exp.Ceil, exp.Ln, exp.Log, exp.Exp, exp.Sqrt, exp.Pow),
)
_LOGIC = (exp.And, exp.Or, exp.Not)
_COMPARISONS = (
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between),
    *(exp.NullSafeEQ, exp.NullSafeNEQ),
)
CONDITIONS = (
    *_LOGIC,
    *_COMPARISONS,
    *(exp.Is, exp.Like, exp.ILike, exp.StartsWith, exp.Contains, exp.Boolean),
)
# These return one of their arguments, which are therefore read in the role of the whole.
CHOICES = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Least, exp.Greatest, exp.Case, exp.If)
_OTHERS = (
    *(exp.Literal, exp.Null, exp.Cast, exp.Round, exp.Lower, exp.Upper, exp.Trim, exp.Length),
    *(exp.Substring, exp.Left, exp.Right, exp.Concat, exp.DPipe, exp.Extract, exp.Interval),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Year, exp.Month, exp.Day, exp.Hour, exp.Date),
    *(exp.DayOfWeek, exp.DayOfWeekIso, exp.Minute, exp.Week, exp.Quarter),
)
_TIMESTAMPS = ("timestamp", "timestamptz", "timestampntz", "datetime")
ALLOWED = (*_ARITHMETIC, *CONDITIONS, *CHOICES, *_OTHERS)


def children(node: Any) -> list[Any]:
    return list(node.iter_expressions())


# Text that no engine could take for a number, a time or a truth value.
_WORD = re.compile(
    r"(?!(t|f|y|n|true|false|yes|no|on|off|nan|inf|infinity|epoch)$)[^\W\d]\D*", re.I
)


def _is_compared_with_words(parent: Any, child: Any) -> bool:
    """As in kind = 'order'. Such a column is text, so no scan is needed to learn its type."""
    others = [node for node in children(parent) if node is not child]
    return (
        isinstance(parent, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike)
        and isinstance(child, exp.Column)
        and all(node.is_string and _WORD.fullmatch(node.name) for node in others)
    )


# Text that a number's type would spoil: 1.10 is not 1.1, nor 007 7. Labels write 2.0 as 2.
_SPELLED_NUMBER = re.compile(r"(?!\d+\.0$)(\d+\.\d[\d.]*|0\d+)")
_ZONED = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)")


def _is_compared_with_spellings(parent: Any, child: Any) -> bool:
    """As in version = '1.10', where the quotes ask for the text as it was written."""
    others = [node for node in children(parent) if node is not child]
    return (
        isinstance(parent, exp.EQ | exp.NEQ | exp.In | exp.NullSafeEQ | exp.NullSafeNEQ)
        and isinstance(child, exp.Column)
        and all(node.is_string for node in others)
        and any(_SPELLED_NUMBER.fullmatch(node.name) for node in others)
    ) or (
        isinstance(parent, exp.Like | exp.ILike | exp.StartsWith | exp.Contains)
        and isinstance(child, exp.Column)
    )


def zoned_time(node: Any) -> str | None:
    """A literal time with a zone, cast to a time or not, in the form that Python reads."""
    if isinstance(node, exp.Cast) and node.to.is_type(*_TIMESTAMPS):
        node = node.this
    if not (isinstance(node, exp.Literal) and _ZONED.fullmatch(node.name)):
        return None
    return re.sub(r" ?(Z|UTC)$", "+00", re.sub(r" (?=[-+])", "", node.name))


def compared_column(node: Any) -> Any:
    """The column that a node is compared with, or None."""
    others = children(node.parent) if isinstance(node.parent, _COMPARISONS) else []
    return next((other for other in others if isinstance(other, exp.Column)), None)


def is_difference(node: Any) -> bool:
    return isinstance(node, exp.Sub) and all(
        isinstance(side, exp.Column) for side in children(node)
    )


def role_of(parent: Any, child: Any, parent_role: Role) -> Role:
    """The role in which a node reads one of its children."""
    siblings = children(parent)
    if _is_compared_with_words(parent, child):
        return "word"
    if _is_compared_with_spellings(parent, child):
        return "spelling"
    if isinstance(parent, exp.Cast | exp.Round):
        return _converted_role(parent) if child.arg_key == "this" else "value"
    if isinstance(parent, _ARITHMETIC):
        if any(map(_is_time, siblings)):
            return "value"
        return "numeric" if isinstance(parent, exp.Mod) or _is_negative(parent) else "number"
    if isinstance(parent, _LOGIC):
        return "condition"
    if isinstance(parent, (*_COMPARISONS, exp.Is)):
        if any(isinstance(sibling, exp.Boolean) for sibling in siblings):
            return "condition"
        return "numeric" if any(map(_is_number, siblings)) else "value"
    if isinstance(parent, exp.Case | exp.If) and child.arg_key == "this":
        is_matched = isinstance(parent, exp.Case) or (
            isinstance(parent.parent, exp.Case) and parent.arg_key == "ifs" and parent.parent.this
        )
        return "value" if is_matched else "condition"
    return parent_role if isinstance(parent, CHOICES) else "value"


def _converted_role(node: Any) -> Role:
    if isinstance(node, exp.Round):
        return "number"
    if node.to.is_type("boolean"):
        return "condition"
    if isinstance(node, exp.TryCast) or node.to.this not in exp.DataType.NUMERIC_TYPES:
        return "value"
    is_integer = node.to.this in exp.DataType.INTEGER_TYPES and isinstance(node.this, exp.Column)
    return "to_integer" if is_integer else "to_double"


def _is_time(node: Any) -> bool:
    """Whether this is an interval, or a time that one has moved."""
    node = node.unnest()
    is_sum = isinstance(node, exp.Add | exp.Sub)
    return any(map(_is_time, children(node))) if is_sum else isinstance(node, exp.Interval)


def _is_negative(node: Any) -> bool:
    return isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal)


def _is_number(node: Any) -> bool:
    return node.is_number or (isinstance(node.unnest(), _ARITHMETIC) and not _is_time(node))


def function_name(node: Any) -> str:
    return str(node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
