"""What liftwise asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from liftwise.results import LedgerLine, Presumption
from liftwise.sql.dialect import Dialect
from liftwise.stats.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

BATCH_ROWS = 1 << 17


class InvalidQueryError(RuntimeError):
    """The engine found a query malformed. Unless a user's expression is why, it is a bug."""


class Engine(ABC):
    """Runs queries that only read. Only the executor calls it.

    A fault in the data or the connection is an InputError, and one in the SQL an InvalidQueryError.
    """

    dialect: Dialect

    def __init__(self, queries: list[str]) -> None:
        #: The log that --show-sql prints. Every query that runs is appended.
        self.queries = queries
        #: The guesses made in reading its tables. Whatever makes one appends it.
        self.presumptions: list[Presumption] = []
        #: What became of the rows of each table that was read, by its name.
        self.ledger: dict[str, tuple[LedgerLine, ...]] = {}
        #: For each expression that a user wrote, by its name in messages, a query of it alone.
        self.expressions: list[tuple[str, Callable[[], str]]] = []
        #: The small answers so far, by their query, if several analyses may ask the same.
        self.answers: dict[str, list[tuple[Any, ...]]] | None = None

    def begin_analysis(self) -> None:
        """Start one of several analyses, which has records of its own and shares the answers."""
        self.presumptions, self.ledger, self.expressions = [], {}, []
        self.answers = self.answers or {}

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result, such as aggregates, as Python values."""

    @abstractmethod
    def batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        """A result of any size, streamed. An empty result is one empty batch."""

    @abstractmethod
    def close(self) -> None: ...

    def hold(self, sql: str) -> str:
        """Something to select from in place of a costly query that will be read several times."""
        return f"({sql})"

    def hold_shared(self, sql: str, key: str, cells: int) -> str:
        """The same for a log of this many values, which other analyses may join on `key` too."""
        return sql

    def matrix(self, sql: str) -> Array:
        """A bounded, all-numeric result as one array of doubles, with NaN for null."""
        return np.concatenate([to_matrix(batch) for batch in self.batches(sql)])

    def map_batches(self, sql: str, function: Callable[[Array], T]) -> Iterator[T]:
        """Apply a picklable function to an all-numeric result, batch by batch, near the data."""
        return (function(to_matrix(batch)) for batch in self.batches(sql))


def to_matrix(batch: "pa.RecordBatch") -> Array:
    """Through a tensor, since a column's own `to_numpy` loads pandas."""
    if not batch.num_rows:
        return np.empty((0, batch.num_columns))
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False), dtype=float)
