"""Parses users' SQL expressions, and lets through only what computes on the named table.

A plan file may come from anyone, so this is a list of what is allowed, not of what is not.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from liftwise import wording
from liftwise.data.formulas import Aggregate, Formula, Function, Parsed, Role, Slot
from liftwise.data.table import Source
from liftwise.errors import InputError

logging.getLogger("sqlglot").setLevel(logging.ERROR)

MOST_CHARACTERS = 10_000
_MARK = "\0"

_ARITHMETIC = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Sign),
    *(exp.Floor, exp.Ceil, exp.Ln, exp.Log, exp.Exp, exp.Sqrt, exp.Pow),
)
_LOGIC = (exp.And, exp.Or, exp.Not)
_COMPARISONS = (
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between),
    *(exp.NullSafeEQ, exp.NullSafeNEQ),
)
_CONDITIONS = (
    *_LOGIC,
    *_COMPARISONS,
    *(exp.Is, exp.Like, exp.ILike, exp.StartsWith, exp.Contains, exp.Boolean),
)
# These return one of their arguments, which are therefore read in the role of the whole.
_CHOICES = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Least, exp.Greatest, exp.Case, exp.If)
_OTHERS = (
    *(exp.Literal, exp.Null, exp.Cast, exp.Round, exp.Lower, exp.Upper, exp.Trim, exp.Length),
    *(exp.Substring, exp.Left, exp.Right, exp.Concat, exp.DPipe, exp.Extract, exp.Interval),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Year, exp.Month, exp.Day, exp.Hour, exp.Date),
)
_ALLOWED = (*_ARITHMETIC, *_CONDITIONS, *_CHOICES, *_OTHERS)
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


def parse_metric(text: str, sources: Mapping[str, Source], option: str) -> Parsed:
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
        return Parsed(compiler.formula(top, "number"), compiler.formula(bottom, "number"), label)
    return Parsed(compiler.formula(tree, "number"))


def parse_condition(text: str, source: Source, option: str) -> Formula:
    compiler = _Compiler(text, {"": source}, option)
    formula = compiler.formula(compiler.parse(), "condition")
    if formula.aggregates:
        raise compiler.refusal("a row filter cannot hold an aggregate")
    return formula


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


def _is_constant(node: Any) -> bool:
    return not node.find(exp.Column, exp.AggFunc)


class _Compiler:
    def __init__(self, text: str, sources: Mapping[str, Source], option: str) -> None:
        self.text, self.sources, self.option = text, sources, option
        self.dialect = next(iter(sources.values())).engine.dialect
        self.holes: list[Slot | Aggregate] = []

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot use {wording.quoted(self.text)} in `{self.option}`: {cause}.")

    def parse(self) -> Any:
        if len(self.text) > MOST_CHARACTERS or _MARK in self.text:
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
        return statements[0].unnest() if isinstance(statements[0], exp.Paren) else statements[0]

    def probability(self, node: Any) -> float:
        given = node.args.get("quantile") or node.expression
        if isinstance(node, exp.Median):
            return 0.5
        if not (isinstance(given, exp.Literal) and given.is_number and 0 < float(given.name) < 1):
            raise self.refusal("a quantile takes a value and a share, as in quantile(x, 0.9)")
        return float(given.name)

    def formula(self, node: Any, role: Role) -> Formula:
        try:
            pieces = self._sql(self._rewritten(node.copy(), role)).split(_MARK)
        except (SqlglotError, RecursionError):
            raise self.refusal("this engine cannot run it, or it is nested too deeply") from None
        parts = [self.holes[int(piece)] if odd % 2 else piece for odd, piece in enumerate(pieces)]
        return Formula(tuple(part for part in parts if part != ""))

    def _sql(self, node: Any) -> str:
        return str(node.sql(self.dialect.name, comments=False, unsupported_level=ErrorLevel.RAISE))

    def _hole(self, content: Slot | Aggregate) -> Any:
        self.holes.append(content)
        return exp.var(f"{_MARK}{len(self.holes) - 1}{_MARK}")

    def _rewritten(self, node: Any, role: Role) -> Any:
        """The node with holes for columns and aggregates, converted to the role that it plays."""
        if isinstance(node, exp.Column):
            source, column = self._find(node)
            return self._hole(Slot(column, role, source))
        if isinstance(node, exp.DataType):
            return self._checked_type(node)
        if isinstance(node, exp.Var) and node.name.isalpha():  # the unit of an interval or extract
            return node
        if isinstance(node, exp.Filter) or type(node) in _FUNCTIONS:
            return self._converted(self._hole(self._aggregate(node)), False, role)
        if not isinstance(node, _ALLOWED) or node.args.get("field"):
            raise self.refusal(_why_not(node))

        for child, child_role in [(each, _role(node, each, role)) for each in _children(node)]:
            rewritten = self._rewritten(child, child_role)
            if rewritten is not child:
                child.replace(rewritten)
        if isinstance(node, _CHOICES):
            return node
        return self._converted(self._portable(node), isinstance(node, _CONDITIONS), role)

    def _portable(self, node: Any) -> Any:
        if isinstance(node, exp.Div):
            return exp.var(self.dialect.divide(self._sql(node.left), self._sql(node.right)))
        return node

    def _converted(self, node: Any, is_condition: bool, role: Role) -> Any:
        if is_condition and role in ("number", "numeric"):
            return exp.var(self.dialect.double(f"cast({self._sql(node)} as integer)"))
        if not is_condition and role == "condition" and not isinstance(node, exp.Null | exp.Cast):
            return exp.var(f"({self._sql(node)} <> 0)")
        return node

    def _checked_type(self, node: Any) -> Any:
        kinds = exp.DataType
        plain = kinds.NUMERIC_TYPES | kinds.TEXT_TYPES | kinds.TEMPORAL_TYPES | {kinds.Type.BOOLEAN}
        if node.this not in plain or not all(each.this.is_int for each in node.expressions):
            raise self.refusal("a cast must be to a number, text, boolean or time type")
        return node

    def _aggregate(self, node: Any) -> Aggregate:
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

        named = set()
        if function == "count" and (argument is None or argument.is_star):
            if isinstance(argument, exp.Column):
                named.add(self._source_named(argument.table))
            value = None
        else:
            value = self.formula(argument, "value" if function.startswith("count") else "number")
        inner = [formula for formula in (value, condition) if formula]
        if any(formula.aggregates for formula in inner):
            raise self.refusal("an aggregate cannot hold another")
        named |= {slot.source for formula in inner for slot in formula.slots()}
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
        found = [(key, column) for key in keys if (column := self.sources[key].match(node.name))]
        if len(found) > 1:
            raise self.refusal(f"several tables have that column; write {found[0][0]}.{node.name}")
        return found[0] if found else (keys[0], self.sources[keys[0]].find(node.name, self.option))


def _children(node: Any) -> list[Any]:
    return list(node.iter_expressions())


def _role(parent: Any, child: Any, parent_role: Role) -> Role:
    """The role in which a node reads one of its children."""
    siblings = _children(parent)
    if isinstance(parent, _ARITHMETIC):
        return "value" if any(each.find(exp.Interval) for each in siblings) else "number"
    if isinstance(parent, _LOGIC):
        return "condition"
    if isinstance(parent, _COMPARISONS):
        if any(isinstance(each, exp.Boolean) for each in siblings):
            return "condition"
        return "numeric" if any(each.is_number for each in siblings) else "value"
    if isinstance(parent, exp.Case | exp.If) and child.arg_key == "this":
        is_matched = isinstance(parent, exp.Case) or (
            isinstance(parent.parent, exp.Case) and parent.arg_key == "ifs" and parent.parent.this
        )
        return "value" if is_matched else "condition"
    return parent_role if isinstance(parent, _CHOICES) else "value"


def _why_not(node: Any) -> str:
    if isinstance(node, _QUANTILES):
        return "a quantile must be the whole metric, as in quantile(x, 0.9)"
    if isinstance(node, exp.Func):
        name = node.name if isinstance(node, exp.Anonymous) else node.sql_name()
        return f"the function {name.lower()} is not among those allowed"
    return "it must be one expression over the table's own columns, with no subquery or window"
