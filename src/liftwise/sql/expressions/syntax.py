"""Parses users' SQL expressions, and lets through only what computes on the named table.

A plan file may come from anyone, so this is a list of what is allowed, not of what is not.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.expressions.days import is_funnel, names_elapsed, on_any_day
from liftwise.sql.expressions.formulas import (
    DAYS_SINCE_EXPOSURE,
    Aggregate,
    Difference,
    Elapsed,
    Formula,
    Function,
    Moment,
    Parsed,
    Role,
    Slot,
    utc_literal,
)
from liftwise.sql.expressions.operations import (
    ALLOWED,
    CHOICES,
    CONDITIONS,
    children,
    compared_column,
    function_name,
    is_difference,
    role_of,
    zoned_time,
)
from liftwise.sql.expressions.portable import NotPortableError, interval, spelled
from liftwise.sql.instants import instant
from liftwise.sql.table import Schema

MOST_CHARACTERS = 10_000
MOST_STEPS = 10
_MOST_GENERATED = 50 * MOST_CHARACTERS  # guards repeat their arguments, and nest
_MARK = "\0"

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
        self.dialect = next(iter(sources.values())).dialect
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
        # In brackets, the days since exposure are read as a computed number and not as a column.
        for column in list(filter(self._is_elapsed, statements[0].find_all(exp.Column))):
            column.replace(exp.paren(column))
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
        except NotPortableError as error:
            raise self.refusal(str(error)) from None
        parts = [self.holes[int(piece)] if odd % 2 else piece for odd, piece in enumerate(pieces)]
        return Formula(tuple(part for part in parts if part != ""))

    def _sql(self, node: Any) -> str:
        sql = str(node.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE))
        if len(sql) > _MOST_GENERATED:
            raise self.refusal("it is nested too deeply")
        return sql

    def _hole(self, content: Slot | Aggregate) -> Any:
        self.holes.append(content)
        return exp.var(f"{_MARK}{len(self.holes) - 1}{_MARK}")

    def _rewritten(self, node: Any, role: Role) -> Any:
        """The node with holes for columns and aggregates, converted to the role that it plays."""
        if isinstance(node, exp.Column):
            return self._column(node, role)
        if (time := self._time(node)) is not None:
            return self._converted(time, False, role)
        if isinstance(node, exp.DataType | exp.Literal | exp.Interval):
            return self._constant(node, role)
        if isinstance(node, exp.Var) and node.name.isalpha():  # the unit of an extract
            return node
        if isinstance(node, exp.Filter) or type(node) in _FUNCTIONS or is_funnel(node):
            return self._converted(self._hole(self._timed_aggregate(node)), False, role)
        if not isinstance(node, ALLOWED) or node.args.get("field"):
            raise self.refusal(_why_not(node))
        if role == "condition" and isinstance(node, exp.Nullif | exp.Least | exp.Greatest):
            return self._converted(self._rewritten(node, "number"), False, role)

        node.meta["of_column"] = isinstance(node.this, exp.Column)
        # None is replaced until all are rewritten, as each is read in the light of the others.
        for child, rewritten in [
            (operand, self._rewritten(operand, child_role))
            for operand, child_role in [(own, role_of(node, own, role)) for own in children(node)]
        ]:
            if rewritten is not child:
                child.replace(rewritten)
        return node if isinstance(node, CHOICES) else self._finished(node, role)

    def _column(self, node: Any, role: Role) -> Any:
        if self._is_elapsed(node):
            return self._converted(self._hole(self._elapsed(node)), False, role)
        source, column = self._find(node)
        return self._hole(Slot(column, role, source))

    def _time(self, node: Any) -> Any:
        """A difference of two columns, which may be times, or a literal with a zone; else None."""
        if isinstance(node, exp.Extract) and node.name.lower() == "epoch":
            node = node.expression.unnest() if is_difference(node.expression.unnest()) else node
        if is_difference(node):
            (source, column), (other, less) = self._find(node.left), self._find(node.right)
            is_one_table = source == other
            return self._hole(Difference(column, "number", source, less)) if is_one_table else None
        if (text := zoned_time(node)) is None:
            return None
        try:
            literal = utc_literal(instant(text), self.dialect)
        except (ValueError, OverflowError):
            raise self.refusal(f"{wording.quoted(text)} is not a time") from None
        if (compared := compared_column(node)) is None:
            return exp.var(literal)
        source, column = self._find(compared)
        return self._hole(Moment(column, "value", source, text))

    def _constant(self, node: Any, role: Role) -> Any:
        if isinstance(node, exp.DataType):
            return self._checked_type(node)
        if isinstance(node, exp.Interval):
            return exp.var(interval(node))
        if node.is_number and role == "number":  # or each engine would pick its own decimal type
            return exp.var(self.dialect.constant(float(node.to_py())))
        return self._converted(node, False, role)

    def _finished(self, node: Any, role: Role) -> Any:
        if isinstance(node, exp.Cast) and node.to.is_type("boolean"):
            return self._converted(exp.var(f"({self._sql(node.this)})"), True, role)
        sql = spelled(node, self.dialect, self._sql)
        portable = exp.var(sql) if sql else node
        if isinstance(node, CONDITIONS):  # in brackets, as engines rank these operators differently
            return self._converted(
                node if isinstance(node, exp.Boolean) else exp.paren(portable), True, role
            )
        return self._converted(portable, False, role)

    def _converted(self, node: Any, is_condition: bool, role: Role) -> Any:
        if is_condition and role not in ("condition", "value"):
            return exp.var(self.dialect.double(f"cast({self._sql(node)} as integer)"))
        if not is_condition and role == "condition" and not isinstance(node, exp.Null):
            return exp.var(f"({self._sql(node)} <> 0)")
        return node

    def _checked_type(self, node: Any) -> Any:
        kinds = exp.DataType
        plain = kinds.NUMERIC_TYPES | kinds.TEXT_TYPES | kinds.TEMPORAL_TYPES | {kinds.Type.BOOLEAN}
        if node.this not in plain or not all(size.this.is_int for size in node.expressions):
            raise self.refusal("a cast must be to a number, text, boolean or time type")
        return node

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
        build = self._funnel if is_funnel(node) else self._aggregate
        aggregate = build(node)
        if not Formula((aggregate,)).reads_elapsed:
            return aggregate
        return replace(aggregate, on_any_day=build(on_any_day(node)))

    def _funnel(self, node: Any) -> Aggregate:
        self._require_events("a funnel")
        if not 2 <= len(node.expressions) <= MOST_STEPS:
            raise self.refusal(
                f"a funnel has 2 to {MOST_STEPS} steps, as in funnel(kind = 'cart', kind = 'order')"
            )
        steps = tuple(map(self.event, node.expressions))
        return Aggregate("funnel", None, steps=steps)

    def event(self, node: Any) -> Aggregate:
        """The count of the events that meet a condition. A table's name.* is any of its events."""
        if isinstance(node, exp.Column) and node.is_star:
            return self._aggregate(exp.Count(this=node.copy()))
        if node.is_string:
            raise self.refusal(f"an event is named by a condition, as in kind = {node.sql()}")
        return self._aggregate(exp.Filter(this=exp.Count(), expression=exp.Where(this=node.copy())))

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


def _why_not(node: Any) -> str:
    if isinstance(node, _QUANTILES):
        return "a quantile must be the whole metric, as in quantile(x, 0.9)"
    if is_funnel(node):
        return "a funnel takes no filter; put the condition in its steps"
    if isinstance(node, exp.Func):
        return f"the function {function_name(node)} is not among those allowed"
    return "it must be one expression over the table's own columns, with no subquery or window"
