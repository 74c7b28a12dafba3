"""The engines: DuckDB for files and frames, and the servers whose tables stay where they are."""

import re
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


def server_type(database: Any) -> Any:
    """The engine for a URL or connection. Drivers are extras, so each loads only when needed."""
    url = database if isinstance(database, str) else ""
    types = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(database).__mro__}
    if re.match(r"postgres(ql)?(\+\w+)?://", url) or ("psycopg", "Connection") in types:
        from liftwise.sql.engines.postgres import Postgres

        return Postgres
    if url.startswith("sc://") or ("pyspark", "SparkSession") in types:
        from liftwise.sql.engines.spark import Spark

        return Spark
    raise InputError(
        "A database, as `db` or in liftwise.table, is a URL that starts with postgresql:// or "
        "sc://, a psycopg 3 connection, or a Spark session."
    )
