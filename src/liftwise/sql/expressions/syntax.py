"""Parses users' SQL expressions, and lets through only what computes on the named table.

A plan file may come from anyone, so this is a list of what is allowed, not of what is not.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.expressions.days import is_funnel, names_elapsed, on_any_day
from liftwise.sql.expressions.formulas import (
    DAYS_SINCE_EXPOSURE,
    Aggregate,
    Elapsed,
    Expression,
    Formula,
    Function,
    Operation,
    Parsed,
    Role,
    Slot,
    Term,
)
from liftwise.sql.expressions.operations import (
    ALLOWED,
    CONDITIONS,
    function_name,
    role_of,
    taken_apart,
    truncates_in_a_zone,
)
from liftwise.sql.expressions.values import NotPortableError
from liftwise.sql.table import Schema

MOST_CHARACTERS = 10_000
MOST_STEPS = 10
_DEEPEST = 100

_FUNCTIONS: dict[type[Any], Function] = {
    exp.Sum: "sum",
    exp.Count: "count",
    exp.CountIf: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
    exp.LogicalOr: "max",
    exp.LogicalAnd: "min",
}
_QUANTILES = (exp.Quantile, exp.PercentileDisc, exp.PercentileCont, exp.Median)


def parse_metric(text: str, sources: Mapping[str, Schema], option: str) -> Parsed:
    compiler = _Compiler(text, sources, option)
    tree = compiler.parse()
    condition = None
    if isinstance(tree, exp.Filter) and isinstance(tree.this, _QUANTILES):
        tree, condition = tree.this, tree.expression.this
    if isinstance(tree, _QUANTILES):
        value = tree.this if condition is None else exp.case().when(condition, tree.this)
        return Parsed(compiler.formula(value, "number"), quantile=compiler.probability(tree))
    if ratio := _as_ratio(tree):
        top, bottom = ratio
        label = bottom.unnest().sql("duckdb", normalize_functions="lower")
        numerator, denominator = compiler.formula(top, "number"), compiler.formula(bottom, "number")
        return Parsed(numerator, denominator, label, is_rescaled=_is_rescaled(tree))
    return Parsed(compiler.formula(tree, "number"))


def parse_condition(text: str, source: Schema, option: str) -> Formula:
    compiler = _Compiler(text, {"": source}, option)
    formula = compiler.formula(compiler.parse(), "condition")
    if formula.aggregates:
        raise compiler.refusal("a row filter cannot hold an aggregate")
    return formula


def parse_value(text: str, source: Schema, option: str) -> Formula:
    """An expression of any type: a number, text, a time or a condition."""
    compiler = _Compiler(text, {"": source}, option)
    return compiler.formula(compiler.parse(), "value")


def _as_ratio(tree: Any) -> tuple[Any, Any] | None:
    """The two sides of a division at the top. A constant factor, as in a / b * 100, moves up."""
    tree = tree.unnest()
    if isinstance(tree, exp.Div) and not _is_constant(tree.right):
        return tree.left, tree.right
    if isinstance(tree, exp.Mul | exp.Div):
        for inner, factor in ((tree.left, tree.right), (tree.right, tree.left)):
            if _is_constant(factor) and (ratio := _as_ratio(inner)):
                scaled = type(tree)(this=exp.paren(ratio[0]), expression=factor.copy())
                return scaled, ratio[1]
    return None


def _is_rescaled(tree: Any) -> bool:
    """Whether a number other than 0 or 1 enters the value, as in 100 * a / b."""
    nodes = tree.walk(prune=lambda node: isinstance(node, (*CONDITIONS, exp.DataType)))
    return any(
        isinstance(node, exp.Literal) and node.is_number and float(node.this) not in (0, 1)
        for node in nodes
    )


def _is_constant(node: Any) -> bool:
    return not node.find(exp.Column, exp.AggFunc)


class _Compiler:
    def __init__(self, text: str, sources: Mapping[str, Schema], option: str) -> None:
        self.text, self.sources, self.option = text, sources, option
        self.title = f"{wording.quoted(text)} in `{option}`"

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot use {self.title}: {cause}.")

    def parse(self) -> Any:
        if len(self.text) > MOST_CHARACTERS or "\0" in self.text:
            raise self.refusal(f"an expression is text of at most {MOST_CHARACTERS:,} characters")
        try:
            statements = sqlglot.parse(self.text, read="duckdb")
        except (SqlglotError, RecursionError):
            statements = [None]
        if len(statements) > 1:
            raise self.refusal("it must be one expression, with no second statement")
        if statements[0] is None or isinstance(statements[0], exp.Alias):
            names = [name for source in self.sources.values() for name in source.columns]
            hint = wording.suggestion(self.text, names).rstrip(".")
            raise InputError(
                f"{wording.quoted(self.text)} in `{self.option}` is neither a column nor a SQL "
                f"expression. {hint}{'' if hint.endswith('?') else '.'}"
            )
        if truncates_in_a_zone(self.text):
            raise self.refusal("date_trunc takes no zone, as all times are in UTC")
        return _bare(statements[0])

    def probability(self, node: Any) -> float:
        given = node.args.get("quantile") or node.expression
        if isinstance(node, exp.Median):
            return 0.5
        if not (isinstance(given, exp.Literal) and given.is_number and 0 < float(given.name) < 1):
            raise self.refusal("a quantile takes a value and a share, as in quantile(x, 0.9)")
        return float(given.name)

    def formula(self, node: Any, role: Role) -> Formula:
        node = _bare(node)
        if isinstance(node, exp.Column) and not self._is_elapsed(node):
            source, column = self._find(node)
            return Formula((Slot(column, role, source),))
        try:
            term = self._term(node)
        except NotPortableError as error:
            raise self.refusal(str(error)) from None
        if isinstance(term, Aggregate) and role == "number":
            return Formula((term,))
        return Formula((Expression(term, role, self.title),))

    def _term(self, node: Any, depth: int = 0) -> Term:
        if depth > _DEEPEST:
            raise self.refusal("it is nested too deeply")
        if isinstance(node := _bare(node), exp.Column):
            if self._is_elapsed(node):
                return self._elapsed(node)
            source, column = self._find(node)
            return Slot(column, role_of(node), source)
        if isinstance(node, exp.Filter) or type(node) in _FUNCTIONS or is_funnel(node):
            return self._timed_aggregate(node)
        if not isinstance(node, ALLOWED) or node.args.get("field") or node.args.get("query"):
            raise self.refusal(_why_not(node))
        name, setting, operands = taken_apart(node)
        return Operation(name, setting, tuple(self._term(own, depth + 1) for own in operands))

    def _is_elapsed(self, node: Any) -> bool:
        """A table's own column of that name comes first."""
        tables = self.sources.values()
        return names_elapsed(node) and not any(table.match(node.name) for table in tables)

    def _elapsed(self, node: Any) -> Elapsed:
        """Among several tables, it belongs to whichever the rest of its aggregate names."""
        self._require_events(DAYS_SINCE_EXPOSURE)
        keys = [self._source_named(node.table)] if node.table else list(self.sources)
        return Elapsed(DAYS_SINCE_EXPOSURE, "number", keys[0] if len(keys) == 1 else "")

    def _require_events(self, what: str) -> None:
        if "" in self.sources:
            raise self.refusal(f"{what} is for a metric of `events`")

    def _timed_aggregate(self, node: Any) -> Aggregate:
        if is_funnel(node):
            return self._funnel(node)
        aggregate = self._aggregate(node)
        if not Formula((aggregate,)).reads_elapsed:
            return aggregate
        return replace(aggregate, on_any_day=self._aggregate(on_any_day(node), [aggregate.source]))

    def _funnel(self, node: Any) -> Aggregate:
        self._require_events("a funnel")
        if not 2 <= len(node.expressions) <= MOST_STEPS:
            raise self.refusal(
                f"a funnel has 2 to {MOST_STEPS} steps, as in funnel(kind = 'cart', kind = 'order')"
            )
        funnel = Aggregate("funnel", None, steps=tuple(map(self._step, node.expressions)))
        untimed = tuple(step.on_any_day or step for step in funnel.steps)
        return replace(funnel, on_any_day=replace(funnel, steps=untimed))

    def _step(self, node: Any) -> Aggregate:
        """The count of the events that meet a condition. A table's name.* is any of its events."""
        if isinstance(node, exp.Column) and node.is_star:
            return self._aggregate(exp.Count(this=node.copy()))
        if node.is_string:
            raise self.refusal(f"an event is named by a condition, as in kind = {node.sql()}")
        count = exp.Filter(this=exp.Count(), expression=exp.Where(this=node.copy()))
        return self._timed_aggregate(count)

    def _aggregate(self, node: Any, sources: Iterable[str] = ()) -> Aggregate:
        condition = None
        if isinstance(node, exp.Filter):
            node, condition = node.this, self.formula(node.expression.this, "condition")
        function, argument = _FUNCTIONS.get(type(node)), node.this
        if function is None or node.expressions:
            raise self.refusal(_why_not(node))
        if isinstance(argument, exp.Distinct):
            if function != "count" or len(argument.expressions) != 1:
                raise self.refusal("distinct works only as count(distinct one_value)")
            function, argument = "count_distinct", argument.expressions[0]

        named = set(sources)
        if function == "count" and (argument is None or argument.is_star):
            if isinstance(argument, exp.Column):
                named.add(self._source_named(argument.table))
            value = None
        else:
            value = self.formula(argument, "value" if function.startswith("count") else "number")
        inner = [formula for formula in (value, condition) if formula]
        if any(formula.aggregates for formula in inner):
            raise self.refusal("an aggregate cannot hold another")
        named |= {source for formula in inner for source in formula.sources}
        return replace(Aggregate(function, value, condition), source=self._only(named))

    def _only(self, named: set[str]) -> str:
        candidates = named or set(self.sources)
        if len(candidates) > 1:
            first = next(iter(self.sources))
            raise self.refusal(f"each aggregate must name one table, as in count({first}.*)")
        return candidates.pop()

    def _source_named(self, name: str) -> str:
        for key in self.sources:
            if wording.folded(key) == wording.folded(name):
                return key
        raise self.refusal(f"there is no event table named {wording.quoted(name)}")

    def _find(self, node: Any) -> tuple[str, str]:
        keys = [self._source_named(node.table)] if node.table else list(self.sources)
        matches = [(key, column) for key in keys if (column := self.sources[key].match(node.name))]
        if len(matches) > 1:
            raise self.refusal(
                f"several tables have that column; write {matches[0][0]}.{node.name}"
            )
        return (
            matches[0] if matches else (keys[0], self.sources[keys[0]].find(node.name, self.option))
        )


def _bare(node: Any) -> Any:
    return node.unnest() if isinstance(node, exp.Paren) else node


def _why_not(node: Any) -> str:
    if isinstance(node, _QUANTILES):
        return "a quantile must be the whole metric, as in quantile(x, 0.9)"
    if is_funnel(node):
        return "a funnel takes no filter; put the condition in its steps"
    if isinstance(node, exp.Func):
        return f"the function {function_name(node)} is not among those allowed"
    return "it must be one expression over the table's own columns, with no subquery or window"
