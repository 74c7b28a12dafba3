"""Reads the plain arithmetic and conditions among liftwise's own SQL, as trees."""

import re
from functools import lru_cache
from typing import Any

from liftwise.sql.lineage import Derived, InMemory

#: An operator and its operands, such as ("*", ("column", "y"), ("number", 2.0)).
Term = tuple[Any, ...]

NULL: Term = ("number", float("nan"))
TRUE: Term = ("number", 1.0)
LEAVES = ("column", "number", "text")
#: From here on, doubles skip whole numbers.
EXACT = 2**53

_TOKEN = re.compile(r"'(?:[^']|'')*'|\d+(?:\.\d+)?|\w+|<>|<=|>=|\S")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_DOUBLE = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
_CONSTANTS = {"null": NULL, "true": TRUE, "false": ("number", 0.0)}
_FUNCTIONS = {"abs", "coalesce", "floor", "greatest", "isnan", "least", "nullif"}
_AGGREGATES = {"count", "max", "min", "sum"}
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "is")
_BINDING = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(_COMPARISONS, 4)}
_BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6}
_TIGHTEST = 7


class NotPlainError(Exception):
    """Arrays cannot do this, or cannot be sure to agree with the engine. So the engine does it."""


class Scope:
    """The columns of a relation, as terms of the columns in memory."""

    def __init__(self, sql: str) -> None:
        self._known: dict[str, Term] = {}
        self._source: Scope | None = None
        self.conditions: tuple[Term, ...] = ()
        self.limit: int | None = None
        if isinstance(sql, InMemory):
            self.stored, self._named = sql.columns, dict[str, str]()
            return
        if not isinstance(sql, Derived):
            raise NotPlainError
        self._source = source = Scope(sql.source)
        self.stored, self._named = source.stored, dict(sql.step.columns)
        self.conditions, self.limit = source.conditions, sql.step.limit
        if source.limit is not None:
            raise NotPlainError
        if sql.step.condition:
            self.conditions += (source.term(sql.step.condition),)

    def term(self, sql: str) -> Term:
        return self._resolved(_parsed(sql))

    def require_no_aggregates(self) -> None:
        """A query of them has one row, however many its source has."""
        if self._source:
            self._source.require_no_aggregates()
        if any(_has_aggregate(_parsed(sql)) for sql in self._named.values()):
            raise NotPlainError

    def _resolved(self, term: Term) -> Term:
        if term[0] in LEAVES:
            return self._column(term[1]) if term[0] == "column" else term
        return (term[0], *map(self._resolved, term[1:]))

    def _column(self, name: str) -> Term:
        if name not in self._known:
            if self._source:
                self._known[name] = self._source.term(self._named.get(name, name))
            elif name in self.stored:
                self._known[name] = ("column", name)
            else:
                raise NotPlainError
        return self._known[name]


@lru_cache(maxsize=4096)
def columns_of(term: Term) -> frozenset[str]:
    if term[0] in LEAVES:
        return frozenset([term[1]] if term[0] == "column" else [])
    return frozenset().union(*map(columns_of, term[1:]))


def _has_aggregate(term: Term) -> bool:
    return term[0] in _AGGREGATES or (term[0] not in LEAVES and any(map(_has_aggregate, term[1:])))


@lru_cache(maxsize=4096)
def _parsed(sql: str) -> Term:
    reader = _Reader(sql)
    term = reader.expression()
    reader.expect("")
    return term


class _Reader:
    def __init__(self, sql: str) -> None:
        self._tokens = ["", "", *reversed(_TOKEN.findall(sql))]

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise NotPlainError

    def _takes(self, token: str) -> bool:
        if is_next := self._tokens[-1] == token:
            self._tokens.pop()
        return is_next

    def expression(self, weakest: int = 1) -> Term:
        """As far as its operators bind at least so tightly."""
        term = self._operand()
        while (binding := _BINDING.get(self._tokens[-1], 0)) >= weakest:
            operator = self._tokens.pop()
            if operator == "not":  # as in "not in" or "not like"
                raise NotPlainError
            if operator == "is":
                is_negated = self._takes("not")
                self.expect("null")
                term = ("not", ("is null", term)) if is_negated else ("is null", term)
            else:
                term = (operator, term, self.expression(binding + 1))
        return term

    def _operand(self) -> Term:
        token = self._tokens.pop()
        if token == "(":
            term = self.expression()
            self.expect(")")
            return term
        if token == "not":
            return ("not", self.expression(_BINDING["not"]))
        if token == "-":
            return ("-", ("number", 0.0), self.expression(_TIGHTEST))
        if token == "case":
            return self._case()
        if token.isidentifier() and self._takes("("):
            return self._cast() if token == "cast" else self._call(token)
        return _leaf(token)

    def _case(self) -> Term:
        """("case", condition, value, condition, value, ..., otherwise)"""
        subject = None if self._tokens[-1] == "when" else self.expression()
        parts = []
        while self._takes("when"):
            test = self.expression()
            self.expect("then")
            parts += [("=", subject, test) if subject else test, self.expression()]
        otherwise = self.expression() if self._takes("else") else NULL
        self.expect("end")
        # On arrays, a stored NaN is null already.
        return otherwise if parts == [("isnan", otherwise), NULL] else ("case", *parts, otherwise)

    def _cast(self) -> Term:
        term = self.expression()
        self.expect("as")
        kind = self._tokens.pop().lower()
        self.expect(")")
        if kind == "double":
            return _constant(term[1]) if term[0] == "text" else term
        if kind == "integer":
            return ("integer", term)
        raise NotPlainError

    def _call(self, name: str) -> Term:
        if name not in _FUNCTIONS | _AGGREGATES:
            raise NotPlainError
        operands = [TRUE if self._takes("*") else self.expression()]
        while self._takes(","):
            operands.append(self.expression())
        self.expect(")")
        return (name, *operands)


def _leaf(token: str) -> Term:
    if token.isidentifier():
        return _CONSTANTS.get(token, ("column", token))
    if token.startswith("'"):
        return ("text", token[1:-1].replace("''", "'"))
    if not _NUMBER.fullmatch(token) or float(token) >= EXACT:
        raise NotPlainError
    return ("number", float(token))


def _constant(text: str) -> Term:
    if not _DOUBLE.fullmatch(text):
        raise NotPlainError
    return ("number", float(text))
