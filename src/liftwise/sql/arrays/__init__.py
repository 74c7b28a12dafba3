"""Answers requests straight from columns in memory, which spares the engine's time to plan them.

It takes only sums, counts and extremes of plain arithmetic. All else is left to the engine, as is
anything on which the two could differ: infinities, overflow and very long integers.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from liftwise import runs
from liftwise.sql.arrays.block import Block
from liftwise.sql.arrays.distinct import are_distinct
from liftwise.sql.arrays.groups import MERGES, Grouped
from liftwise.sql.arrays.terms import TRUE, NotPlainError, Scope, Term, columns_of
from liftwise.sql.requests import Aggregates, Relation, Rows
from liftwise.stats.arrays import Array

_BLOCK_ROWS = 1 << 18  # with fewer, threads spend their time passing Python's lock to and fro
_ROWS_SEARCHED = 1 << 16
_ROWS_IN_CACHE = 1 << 13
_KEPT_BYTES = 16 << 20
_MOST_THREADS = 4  # more would wait for Python's lock
_LONG, _MANY = 500_000, 30
_COUNT: Term = ("count", TRUE)
_LEFT_TO_THE_ENGINE = NotPlainError, FloatingPointError


def first_rows(request: Rows) -> Array | None:
    """The rows of a relation with a limit, with NaN for null."""
    with suppress(*_LEFT_TO_THE_ENGINE), np.errstate(all="raise", under="ignore"):
        scope = Scope(request.relation.sql)
        terms, size = [scope.term(sql) for sql in request.values], _size(scope)
        if scope.limit is None or not any(map(columns_of, terms)):
            return None
        length = min(size, _ROWS_SEARCHED if scope.conditions else scope.limit)
        block = _kept(scope, Block(scope.stored, 0, length))
        if block.size >= scope.limit or length == size:
            return np.column_stack([block.values(term)[: scope.limit] for term in terms])
    return None


def is_unique(relation: Relation, sql: str) -> bool:
    """Whether it is quickly shown that each row has an integer of its own."""
    with suppress(NotPlainError):
        scope = Scope(relation.sql)
        kind, name, *_ = scope.term(sql)
        return kind == "column" and are_distinct(scope.stored[name])
    return False


def aggregate(request: Aggregates) -> tuple[Aggregates, Array] | None:
    """The part of the request that arrays can answer, and its answer, with zero for null."""
    with suppress(*_LEFT_TO_THE_ENGINE):
        scope = Scope(request.relation.with_columns(request.variables).sql)
        keys, terms = [scope.term(sql) for sql in request.by], {}
        for sql in request.values:
            with suppress(NotPlainError):
                terms[sql] = _aggregate_term(scope, sql)
        is_cut = scope.limit is not None or request.limit is not None
        if terms and not is_cut and _is_quicker(_size(scope), keys, [*terms.values()]):
            return replace(request, values=[*terms]), _totals(scope, keys, [*terms.values()])
    return None


def count(request: Aggregates) -> list[tuple[Any, ...]] | None:
    """Rows counted by an integer column and other whole numbers, perhaps beside its text."""
    with suppress(*_LEFT_TO_THE_ENGINE):
        scope, by = Scope(request.relation.sql), request.by
        if not by or list(request.values) != [request.relation.dialect.text(by[0]), "count(*)"]:
            return None
        kind, name, *_ = scope.term(by[0])
        is_integer = by[0] == "0" or (
            kind == "column" and "int" in str(scope.stored[name].type)[:4]
        )
        counts = replace(request, values=["count(*)"], limit=None)
        if is_integer and not request.order and (answer := aggregate(counts)):
            rows = answer[1].astype(int).tolist()[: request.limit]
            return [(*keys, str(keys[0]), size) for *keys, size in rows]
    return None


def _is_quicker(rows: int, keys: Sequence[Term], terms: list[Term]) -> bool:
    """On a long table, a few aggregates do not repay sorting the rows, but counts need none moved.

    Nor are a few threads enough beside an engine that has many.
    """
    is_worth_it = len(terms) >= _MANY or terms == [_COUNT] or not any(map(columns_of, keys))
    return rows < _LONG or (is_worth_it and _cores() <= _MOST_THREADS)


def _aggregate_term(scope: Scope, sql: str) -> Term:
    term = scope.term(sql)
    if term[0] not in MERGES or len(term) != 2:
        raise NotPlainError
    return term


def _totals(scope: Scope, keys: Sequence[Term], terms: Sequence[Term]) -> Array:
    length = _block_length(_size(scope))
    if not any(map(columns_of, [*keys, *terms])):
        scope.require_no_aggregates()
        length = length if scope.conditions else max(_size(scope), 1)
    # Once a buffer this large has been freed, glibc keeps freed memory for the next temporary.
    np.empty(_KEPT_BYTES, np.uint8)
    families = [range(len(terms))] if _size(scope) <= _ROWS_IN_CACHE else _families(terms)
    work = partial(_of_block, scope, keys, terms, families, length)
    parts = _for_each_block(work, range(0, _size(scope), length))
    rows = np.concatenate(parts)
    if not len(rows):
        raise NotPlainError
    totals = rows if len(parts) == 1 else _merged(rows, len(keys), terms)
    if np.isinf(totals).any():
        raise NotPlainError
    return np.where(np.isnan(totals), 0.0, totals)


def _block_length(rows: int) -> int:
    """That of a single short block, or of an even number of equal ones."""
    blocks = 2 * math.ceil(rows / (2 * _BLOCK_ROWS)) if 2 * rows > _BLOCK_ROWS else 1
    return max(math.ceil(rows / blocks), 1)


def _for_each_block(work: Callable[[int], Array], starts: range) -> list[Array]:
    if len(starts) < 2:
        return list(map(work, starts))
    parts, pool = [], ThreadPoolExecutor(min(_cores(), _MOST_THREADS))
    try:
        for part in pool.map(work, starts):
            runs.stop_if_cancelled()
            parts.append(part)
    finally:
        pool.shutdown(cancel_futures=True)
    return parts


def _of_block(
    scope: Scope,
    keys: Sequence[Term],
    terms: Sequence[Term],
    families: Sequence[Sequence[int]],
    length: int,
    start: int,
) -> Array:
    """A row for each group that has rows here: its keys, then its aggregates."""
    with np.errstate(all="raise", under="ignore"):
        block = _kept(scope, Block(scope.stored, start, min(length, _size(scope) - start)))
        if not block.size:
            return np.empty((0, len(keys) + len(terms)))
        grouped = Grouped(block, keys)
        totals = np.empty((len(terms), len(grouped.keys)))
        for number, family in enumerate(families):
            if number:
                grouped.forget()
            for place in family:
                totals[place] = grouped.aggregate(terms[place])
        return np.column_stack([grouped.keys, totals.T])


def _merged(rows: Array, key_count: int, terms: Sequence[Term]) -> Array:
    """The blocks' rows, with each group once."""
    rows = rows[np.lexsort(rows.T[:key_count][::-1])] if key_count else rows
    keys = rows[:, :key_count]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    with np.errstate(all="raise", under="ignore"):
        totals = [
            MERGES[term[0]].reduceat(column, starts)
            for term, column in zip(terms, rows.T[key_count:], strict=True)
        ]
    return np.column_stack([keys[starts], *totals])


def _families(terms: Sequence[Term]) -> list[list[int]]:
    """The places of terms that share columns. Taken together, those stay in the cache."""
    families: list[tuple[frozenset[str], list[int]]] = []
    for place, term in enumerate(terms):
        columns, places = columns_of(term), [place]
        for family in [family for family in families if family[0] & columns]:
            families.remove(family)
            columns, places = columns | family[0], family[1] + places
        families.append((columns, places))
    return [places for _, places in families]


def _kept(scope: Scope, block: Block) -> Block:
    for condition in scope.conditions:
        block = block.taking(np.flatnonzero(block.holds(condition)))
    return block


def _size(scope: Scope) -> int:
    return len(next(iter(scope.stored.values())))


def _cores() -> int:
    return os.cpu_count() or 1
