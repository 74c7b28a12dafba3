"""Runs requests. No other module sends a query to an engine.

Requests that are made together travel together: aggregates of the same rows share a scan, and
numbers from different tables of one engine share a query. Plain sums of columns that are in memory
need no query, and are left to `arrays`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from liftwise.errors import InputError
from liftwise.sql import arrays
from liftwise.sql.engine import Engine, InvalidQueryError
from liftwise.sql.lineage import InMemory
from liftwise.sql.requests import Aggregates, Relation, Rows
from liftwise.stats.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa

#: What a batch of rows is reduced to: named values that `+` combines with those of other batches.
Tally = dict[Any, Any]
R = TypeVar("R", bound=Relation)

_MOST_IN_A_QUERY = 8


def fetch(request: Aggregates | Rows) -> list[tuple[Any, ...]]:
    """A small answer, as Python values."""
    with _running_on(request.relation.engine) as engine:
        if isinstance(request, Aggregates) and (counts := arrays.count(request)):
            engine.queries.append(request.sql)
            return counts
        if engine.answers is None:
            return engine.rows(request.sql)
        if (sql := request.sql) not in engine.answers:
            engine.answers[sql] = engine.rows(sql)
        return list(engine.answers[sql])


def fetch_totals(relation: Relation, *aggregates: str) -> tuple[Any, ...]:
    return fetch(Aggregates(relation, aggregates))[0]


def fetch_example(relation: Relation, value: str = "1") -> Any:
    """The value in any one row, or None if there are no rows."""
    rows = fetch(Rows(relation.first(1), [value]))
    return rows[0][0] if rows else None


def fetch_head(relation: Relation, values: Sequence[str], count: int) -> Array:
    """Numbers from the first rows, as a matrix with NaN for null."""
    request = Rows(relation.first(count), values)
    if (matrix := arrays.first_rows(request)) is None:
        return np.array(fetch(request), dtype=float).reshape(-1, len(values))
    relation.engine.queries.append(request.sql)
    return matrix


def fetch_columns(head: Relation, readings: Mapping[str, str]) -> list["pa.Array"]:
    """Columns of a short table: as they are if it is in memory, or else by the SQL for each."""
    import pyarrow as pa

    if isinstance(head.sql, InMemory):
        return [head.sql.columns[name] for name in readings]
    table = pa.Table.from_batches(stream(Rows(head, [*readings.values()])))
    return [column.combine_chunks() for column in table.columns]


def stream(request: Rows) -> Iterator["pa.RecordBatch"]:
    with _running_on(request.relation.engine) as engine:
        yield from engine.batches(request.sql)


def hold(relation: R) -> R:
    """The same rows, computed once, for a costly relation that will be read several times."""
    with _running_on(relation.engine) as engine:
        return replace(relation, sql=engine.hold(f"select * from {relation.sql} t"))


def hold_shared(relation: R, key: str, cells: int) -> R:
    """The same rows of a log, kept ready if several analyses join it on `key`."""
    with _running_on(relation.engine) as engine:
        return replace(relation, sql=engine.hold_shared(relation.sql, key, cells))


def fetch_together(requests: Sequence[Aggregates]) -> list[Array]:
    """Numeric aggregates, each as a matrix in the order of its keys, with zero for null."""
    answered, rest = _on_arrays(_merged(requests))
    answered += zip(rest, _in_few_queries(rest, _small_matrix), strict=True)
    columns: dict[Hashable, dict[str, Array]] = defaultdict(dict)
    for request, table in answered:
        if request.by:
            table = table[np.lexsort(table.T[: len(request.by)][::-1])]
        columns[_scan_of(request)].update(zip([*request.by, *request.values], table.T, strict=True))
    return [_answer(request, columns[_scan_of(request)]) for request in requests]


def _answer(request: Aggregates, columns: Mapping[str, Array]) -> Array:
    return np.array([columns[sql] for sql in (*request.by, *request.values)]).T


def fetch_samples(requests: Sequence[Rows]) -> list[Array]:
    """Bounded numbers of numeric rows, each as a matrix with NaN for null."""
    return _in_few_queries(requests, lambda engine, sql, _: engine.matrix(sql))


def scan(requests: Sequence[Rows], reducers: Sequence[Callable[[Array], Tally]]) -> list[Tally]:
    """Reduce any number of numeric rows batch by batch, near the data. Reducers must pickle."""
    tallies: list[Tally] = [{} for _ in requests]
    for places in _companions(requests):
        together = [requests[place] for place in places]
        reducer = _ReduceStacked([r.width for r in together], [reducers[p] for p in places])
        with _running_on(together[0].relation.engine) as engine:
            for parts in engine.map_batches(_stacked(together), reducer):
                for place, part in zip(places, parts, strict=True):
                    tallies[place] = added(tallies[place], part)
    return tallies


def added(*tallies: Tally) -> Tally:
    def pair(left: Tally, right: Tally) -> Tally:
        return left | {
            key: left[key] + part if key in left else part for key, part in right.items()
        }

    return reduce(pair, tallies, {})


def _scan_of(request: Aggregates) -> Hashable:
    """Requests with the same rows, groups and variables can be answered by one scan."""
    relation = request.relation
    return relation.engine, relation.sql, tuple(request.by), id(request.variables or None)


def _merged(requests: Sequence[Aggregates]) -> list[Aggregates]:
    """One request for each scan, with each value once; several where that would be too wide."""
    sharing = defaultdict(list)
    for request in requests:
        sharing[_scan_of(request)].append(request)
    merged = []
    for alike in sharing.values():
        values = list(dict.fromkeys(sql for request in alike for sql in request.values))
        width = alike[0].relation.dialect.most_columns // 4  # leaves room for the variables
        for start in range(0, len(values), width):
            merged.append(replace(alike[0], values=values[start : start + width]))  # noqa: PERF401
    return merged


def _on_arrays(
    requests: Sequence[Aggregates],
) -> tuple[list[tuple[Aggregates, Array]], list[Aggregates]]:
    """What arrays can answer, with the answers, and the requests for the rest."""
    answered, rest = [], []
    for request in requests:
        left = list(request.values)
        if answer := arrays.aggregate(request):
            answered.append(answer)
            request.relation.engine.queries.append(answer[0].sql)
            done = set(answer[0].values)
            left = [sql for sql in left if sql not in done]
        if left:
            rest.append(replace(request, values=left))
    return answered, rest


def _companions(requests: Sequence[Aggregates | Rows]) -> Iterator[list[int]]:
    """The places of requests that can share a query."""
    places = defaultdict(list)
    for place, request in enumerate(requests):
        places[request.relation.engine, _is_ordered(request)].append(place)
    for alike in places.values():
        for start in range(0, len(alike), _MOST_IN_A_QUERY):
            yield alike[start : start + _MOST_IN_A_QUERY]


def _is_ordered(request: Aggregates | Rows) -> bool:
    return isinstance(request, Rows) and request.is_ordered


def _in_few_queries(
    requests: Sequence[Aggregates | Rows], read: Callable[[Engine, str, int], Array]
) -> list[Array]:
    answers: dict[int, Array] = {}
    for places in _companions(requests):
        together = [requests[place] for place in places]
        widths = [request.width for request in together]
        with _running_on(together[0].relation.engine) as engine:
            matrix = read(engine, _stacked(together), max(widths) + (len(together) > 1))
        answers.update(zip(places, _unstacked(matrix, widths), strict=True))
    return [answers[place] for place in range(len(requests))]


def _small_matrix(engine: Engine, sql: str, width: int) -> Array:
    """Through Python values, which spares a small analysis the time to load Arrow."""
    rows = engine.rows(sql)
    matrix = np.array(rows, float)
    if np.isnan(matrix).any():  # a null is zero, but NaN stays
        matrix = np.array([[cell or 0 for cell in row] for row in rows], float)
    return matrix.reshape(-1, width)


def _stacked(requests: Sequence[Aggregates | Rows]) -> str:
    """One query whose rows are those of each request, padded, with its number in a last column."""
    if len(requests) == 1:
        return requests[0].sql
    double, width = requests[0].relation.dialect.double, max(r.width for r in requests)
    selects = []
    for number, request in enumerate(requests):
        cells = [double(f"c{place}" if place < request.width else "null") for place in range(width)]
        named = ", ".join(f"{sql} as c{place}" for place, sql in enumerate(cells))
        selects.append(f"select {named}, {number} as request from ({request.sql}) q")
    order = " order by request, c0" if _is_ordered(requests[0]) else ""
    return "\nunion all\n".join(selects) + order


def _unstacked(matrix: Array, widths: Sequence[int]) -> list[Array]:
    if len(widths) == 1:
        return [matrix]
    return [matrix[matrix[:, -1] == number, :width] for number, width in enumerate(widths)]


@dataclass(frozen=True)
class _ReduceStacked:
    widths: Sequence[int]
    reducers: Sequence[Callable[[Array], Tally]]

    def __call__(self, batch: Array) -> list[Tally]:
        parts = zip(self.reducers, _unstacked(batch, self.widths), strict=True)
        return [reducer(rows) if len(rows) else {} for reducer, rows in parts]


@contextmanager
def _running_on(engine: Engine) -> Iterator[Engine]:
    """A malformed query is the user's fault only if one of their expressions fails by itself."""
    try:
        yield engine
    except InvalidQueryError as error:
        for name, alone in engine.expressions:
            try:
                engine.rows(alone())
            except InvalidQueryError as cause:
                raise InputError(f"Cannot use {name}. {cause}") from None
        error.add_note("This is a bug in liftwise, and no fault of the data. Please report it.")
        raise
