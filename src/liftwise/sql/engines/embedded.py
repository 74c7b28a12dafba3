"""The embedded engine, DuckDB, which reads files and tables in memory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from liftwise.errors import InputError
from liftwise.interrupts import stoppable
from liftwise.sql.dialect import Dialect
from liftwise.sql.engine import BATCH_ROWS, Engine

if TYPE_CHECKING:
    import pyarrow as pa


class Embedded(Engine):
    dialect = Dialect()

    def __init__(self, queries: list[str]) -> None:
        super().__init__(queries)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = count(1)
        self.connection = _database(os.getpid())[0].cursor()
        self.connection.execute("set enable_progress_bar = false")

    def scratch_file(self) -> Path:
        """A new path in a private folder that lasts as long as the engine."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="liftwise-")
        return Path(self._scratch.name) / f"copy_{next(self._numbers)}"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._running(sql):
            return self.connection.execute(sql).fetchall()

    def batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        import pyarrow as pa

        with self._running(sql):
            reader = self.connection.sql(sql).to_arrow_reader(BATCH_ROWS)
            yield next(reader, None) or pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader

    def hold(self, sql: str) -> str:
        name = f"held_{next(self._numbers)}"
        self.rows(f"create temporary table {name} as {sql}")
        return name

    def register(self, frame: Any) -> str:
        """Make a table in memory visible to queries, without copying it."""
        name = f"frame_{next(self._numbers)}"
        with _as_input_error():
            self.connection.register(name, frame)
        return name

    def describe(self, relation: str) -> list[tuple[str, str]]:
        """The name and type of each column."""
        with _as_input_error():
            query = self.connection.sql(f"select * from {relation}")
            return list(zip(query.columns, map(str, query.types), strict=True))

    def close(self) -> None:
        self.connection.close()
        if self._scratch:
            self._scratch.cleanup()

    @contextmanager
    def _running(self, sql: str) -> Iterator[None]:
        self.queries.append(sql)
        with stoppable(self.connection.interrupt), _as_input_error():
            yield


@cache
def _database(process: int) -> tuple[duckdb.DuckDBPyConnection, object]:
    """One database a process, since starting it costs more than a small analysis.

    Each engine has its own connection to it, whose tables no other sees and which end with it.
    """
    spill = tempfile.TemporaryDirectory(prefix=f"liftwise-{process}-")
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "preserve_insertion_order": False,
            # A file may be saved again between two analyses.
            "enable_external_file_cache": False,
            # Past this, work spills to disk instead of filling the machine.
            "memory_limit": f"{2048 + 256 * (os.cpu_count() or 1)}MiB",
            "temp_directory": spill.name,
        }
    )
    database.execute("set global TimeZone = 'UTC'; set global Calendar = 'gregorian'")
    return database, spill


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"The data could not be processed. {cause}") from error
