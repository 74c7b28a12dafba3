"""Tables that stay in PostgreSQL or Spark, where the queries run."""

from dataclasses import dataclass
from typing import Any

from liftwise.errors import InputError
from liftwise.specs.spelling import without_password


@dataclass(frozen=True, repr=False)
class DatabaseTable:
    database: Any
    text: str

    def __repr__(self) -> str:
        is_url = isinstance(self.database, str)
        shown = repr(without_password(self.database)) if is_url else type(self.database).__name__
        return f"liftwise.table({shown}, {self.text!r})"


def table(url_or_connection: Any, name_or_query: str) -> DatabaseTable:
    """A table, view or SELECT in a database, to pass wherever a verb takes data.

    The database is a postgresql:// or sc:// URL, a psycopg connection or a Spark session.
    It is only read, and nothing is opened until a verb runs.
    """
    if not isinstance(name_or_query, str) or not name_or_query.strip():
        raise InputError(
            "liftwise.table takes a URL or connection, then a table's name or a query."
        )
    return DatabaseTable(url_or_connection, name_or_query)
