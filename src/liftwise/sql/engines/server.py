"""What the engines on a server share: their typed columns, and errors that keep secrets."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar
from urllib.parse import unquote

from liftwise.errors import InputError
from liftwise.specs.spelling import without_password
from liftwise.sql.columns import assemble, named_fields, narrowed
from liftwise.sql.engine import Engine, InvalidQueryError
from liftwise.sql.names import is_no_name
from liftwise.sql.requests import Relation
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Column, Kind, Table

T = TypeVar("T")

#: What is trimmed from the ends of text.
PADDING = " \t\r\n\u00a0"
QUERYING = "could not run a query"
_CELLS_A_FETCH = 1 << 20
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Stored:
    """The SQL that reads a stored column, with null for NaN and for blank text."""

    name: str
    sql: str
    kind: Kind
    #: The precision of floating point.
    bits: int | None
    #: Whether its times are instants, as opposed to a clock's readings.
    is_zoned: bool = False


class Server(Engine):
    #: The server in a sentence.
    title: str
    #: Whatever the user's URL holds beyond what may be shown.
    secrets: Sequence[str] = ()

    @abstractmethod
    def open(self, query: str, name: str) -> Source:
        """The rows of a SELECT that has been checked."""

    def require_columns(self, names: Sequence[str], table: str) -> None:
        """Refuse names that a query writes as columns, if the server could run them instead."""

    @abstractmethod
    def is_failure(self, error: Exception) -> bool:
        """Whether the server or its driver raised this."""

    @abstractmethod
    def is_malformed(self, error: Exception) -> bool:
        """Whether the server could not parse the query, or make sense of its names and types."""

    def attempt(self, action: Callable[[], T], doing: str = QUERYING) -> T:
        try:
            return action()
        except Exception as error:
            if not self.is_failure(error):
                raise
            cause = self.cause(error)
            kind = (
                InvalidQueryError if doing == QUERYING and self.is_malformed(error) else InputError
            )
        for secret in self.secrets:
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        # Raised out here, so that it is not chained to an error that holds the password.
        raise kind(f"{self.title} {doing}: {cause[:_LONGEST_CAUSE].rstrip('.')}.")

    def cause(self, error: Exception) -> str:
        return next(iter(str(error).strip().splitlines()), type(error).__name__)


def secrets_in(url: str) -> list[str]:
    """The words of a URL that are missing from the form that is safe to show."""
    shown = set(re.split(r"[:/@?&;=#]", without_password(url)))
    hidden = set(re.split(r"[:/@?&;=#]", url)) - shown - {"", "password", "token"}
    return sorted(hidden | set(map(unquote, hidden)), key=len, reverse=True)


def rows_a_fetch(columns: int) -> int:
    """Rows arrive as Python objects, so wide ones come fewer at a time."""
    return max(1, _CELLS_A_FETCH // max(columns, 8))


def missing_extra(title: str, extra: str) -> InputError:
    return InputError(
        f'Reading {title} needs an extra. In a clone of liftwise: pip install ".[{extra}]"'
    )


def plain(row: Iterable[Any]) -> tuple[Any, ...]:
    """A row with the servers' decimals as the integers or floats that DuckDB gives."""
    return tuple(_number(cell) if isinstance(cell, Decimal) else cell for cell in row)


def _number(value: Decimal) -> float:
    return int(value) if value.as_tuple().exponent == 0 else float(value)


class RemoteSource(Source):
    def __init__(self, engine: Engine, name: str, sql: str, stored: Sequence[Stored]) -> None:
        self.stored = named_fields([column.name for column in stored], stored, name)
        super().__init__(engine, name, tuple(self.stored))
        self.relation = Relation(engine, sql)

    def read(self, selection: Selection) -> Table:
        columns = {}
        for wanted in selection.wanted:
            stored = self.stored[wanted.name]
            column = Column(stored.sql, stored.kind)
            if wanted.spared is not None and stored.kind is Kind.TEXT:
                is_blank = is_no_name(self.relation, stored.sql, wanted.spared)
                column = Column(f"case when not {is_blank} then {stored.sql} end", stored.kind)
            columns[wanted] = narrowed(
                self.relation, self.name, wanted, column, stored.bits, is_zoned=stored.is_zoned
            )
        return assemble(self.relation, self.name, columns)
