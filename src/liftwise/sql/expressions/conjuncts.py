"""Splits a condition at its top-level ANDs, so that each part can filter a table of its own."""

from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from liftwise.sql.expressions.syntax import MOST_CHARACTERS


@dataclass(frozen=True)
class Conjunct:
    #: Without the tables' names.
    text: str
    columns: frozenset[str]
    tables: frozenset[str] = frozenset()


def conjuncts(text: str) -> list[Conjunct]:
    """Text that is not one condition comes back whole, for the compiler to refuse."""
    try:
        trees = sqlglot.parse(text, read="duckdb") if len(text) <= MOST_CHARACTERS else []
        if len(trees) != 1 or trees[0] is None:
            return [Conjunct(text, frozenset())]
        tree = trees[0].unnest()
        parts = list(tree.flatten()) if isinstance(tree, exp.And) else [tree]
        return [_conjunct(part.copy(), text if len(parts) == 1 else None) for part in parts]
    except (SqlglotError, RecursionError):
        return [Conjunct(text, frozenset())]


def _conjunct(part: exp.Expr, as_typed: str | None) -> Conjunct:
    columns = list(part.find_all(exp.Column))
    tables = frozenset(column.table for column in columns if column.table)
    for column in columns:
        column.set("table", None)
    text = as_typed if as_typed and not tables else part.sql("duckdb", comments=False)
    return Conjunct(text, frozenset(column.name for column in columns), tables)
