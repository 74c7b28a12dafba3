"""Connects to the servers that one analysis reads."""

import re
from typing import Any

from liftwise.errors import InputError
from liftwise.sql.engines.server import Server
from liftwise.sql.source import Source


class Servers:
    """One engine for each URL, connection or Spark session, so that its tables can be joined."""

    def __init__(self, queries: list[str]) -> None:
        self.queries = queries
        self._engines: dict[object, Server] = {}

    def open_table(self, database: Any, text: str, role: str, *, is_trusted: bool) -> Source:
        from liftwise.sql.engines.user_queries import as_select, is_name

        kind = _engine_type(database)
        query = as_select(text, kind.dialect.name, is_trusted=is_trusted)
        return self._engine(database).open(query, text.strip() if is_name(text) else role)

    def open_frame(self, frame: Any, role: str) -> Source:
        from liftwise.sql.engines.spark import Spark

        engine = self._engine(frame.sparkSession)
        assert isinstance(engine, Spark)
        return engine.open_frame(frame, role)

    def _engine(self, database: Any) -> Server:
        key = database if isinstance(database, str) else id(database)
        if key not in self._engines:
            self._engines[key] = _engine_type(database)(database, self.queries)
        return self._engines[key]

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()


def _engine_type(database: Any) -> Any:
    """Drivers are extras, so each is imported only for a database of its kind."""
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
