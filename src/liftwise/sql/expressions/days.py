"""Finds what is timed in a parsed metric: funnels, and the days since exposure that it reads."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from liftwise.sql.expressions.formulas import DAYS_SINCE_EXPOSURE
from liftwise.sql.expressions.operations import CONDITIONS
from liftwise.stats.arrays import Array

_OPERATIONS: dict[type[Any], Callable[..., Any]] = {
    exp.Paren: lambda value: value,
    exp.Neg: operator.neg,
    exp.Floor: np.floor,
    exp.Ceil: np.ceil,
    exp.Round: lambda value: np.floor(value + 0.5),
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: np.divide,
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.Between: lambda value, low, high: (low <= value) & (value <= high),
    exp.In: lambda value, *choices: reduce(operator.or_, [value == choice for choice in choices]),
    exp.Not: np.logical_not,
}


def is_funnel(node: Any) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == "funnel"


def names_elapsed(node: Any) -> bool:
    return isinstance(node, exp.Column) and node.name.lower() == DAYS_SINCE_EXPOSURE


def on_any_day(node: Any) -> Any:
    """A copy in which each condition on the day alone is true."""

    def lifted(part: Any) -> Any:
        columns = list(part.find_all(exp.Column)) if isinstance(part, CONDITIONS) else []
        return exp.true() if columns and all(map(names_elapsed, columns)) else part

    return node.transform(lifted)


def days_read(text: str, days: Array) -> list[Array]:
    """For each aggregate or funnel step in a metric: on which of these days an event may count.

    What cannot be worked out from the day alone may count on any.
    """
    with np.errstate(all="ignore"):
        return list(_parts(sqlglot.parse_one(text, read="duckdb"), days))


def _parts(node: Any, days: Array) -> Iterator[Array]:
    if is_funnel(node):
        yield from (_may_count(step, days) for step in node.expressions)
    elif isinstance(node, exp.Filter):
        yield _may_count(node.expression.this, days) & next(_parts(node.this, days))
    elif isinstance(node, exp.Sum | exp.Max | exp.CountIf | exp.LogicalOr):
        yield _may_count(node.this, days)
    elif isinstance(node, exp.AggFunc) and not _holds_aggregates(node):
        # To a count or an average, zero and false are values.
        value = node.this.expressions[0] if isinstance(node.this, exp.Distinct) else node.this
        is_choice = isinstance(value, exp.Case) and not value.args.get("default")
        yield _may_count(value if is_choice else exp.true(), days)
    else:
        for child in node.iter_expressions():
            yield from _parts(child, days)


def _holds_aggregates(node: Any) -> bool:
    """As a quantile of the units' totals does."""
    return any(isinstance(part, exp.AggFunc) or is_funnel(part) for part in [*node.walk()][1:])


def _may_count(node: Any, days: Array) -> Array:
    """Where it may be other than false, zero or null."""
    node = node.unnest()
    if isinstance(node, exp.And | exp.Mul):
        return np.asarray(_may_count(node.left, days) & _may_count(node.right, days))
    if isinstance(node, exp.Or):
        return np.asarray(_may_count(node.left, days) | _may_count(node.right, days))
    if isinstance(node, exp.If) or (isinstance(node, exp.Case) and not node.this):
        otherwise = node.args.get("default") or node.args.get("false") or exp.null()
        branches = [_may_count(branch.this, days) for branch in node.args.get("ifs") or [node]]
        return np.asarray(reduce(operator.or_, branches, _may_count(otherwise, days)))
    value = 0 if isinstance(node, exp.Null) else _value(node, days)
    return np.broadcast_to(value is None or value != 0, days.shape)


def _value(node: Any, days: Array) -> Any:
    """None unless it depends on the day alone."""
    if names_elapsed(node):
        return days
    if isinstance(node, exp.Literal):
        return float(node.name) if node.is_number else None
    if isinstance(node, exp.Cast) and node.to.this in exp.DataType.INTEGER_TYPES:
        node = exp.Round(this=node.this.copy())
    if type(node) not in _OPERATIONS or node.args.get("decimals"):
        return None
    if isinstance(node, exp.Between):
        operands = [node.this, node.args["low"], node.args["high"]]
    else:
        operands = [node.this, *filter(None, [node.expression]), *node.expressions]
    values = [_value(operand, days) for operand in operands]
    if any(value is None for value in values) or (isinstance(node, exp.In) and len(values) < 2):
        return None
    return _OPERATIONS[type(node)](*(np.asarray(value, float) for value in values))
