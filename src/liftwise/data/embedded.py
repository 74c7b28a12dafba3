"""The embedded engine, DuckDB, which reads files and tables in memory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from liftwise.data.dialect import Dialect
from liftwise.data.engine import BATCH_ROWS, Engine
from liftwise.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Embedded(Engine):
    dialect = Dialect()

    def __init__(self, queries: list[str]) -> None:
        super().__init__(queries)
        self._scratch = tempfile.TemporaryDirectory(prefix="liftwise-")
        #: A private folder that lasts as long as the engine.
        self.folder = Path(self._scratch.name)
        self._numbers = count(1)
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "preserve_insertion_order": False,
                # Past this, work spills to disk instead of filling the machine.
                "memory_limit": f"{2048 + 256 * (os.cpu_count() or 1)}MiB",
                "temp_directory": str(self.folder / "spill"),
            }
        )
        self.connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")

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
        self._scratch.cleanup()

    @contextmanager
    def _running(self, sql: str) -> Iterator[None]:
        self.queries.append(sql)
        with _as_input_error():
            yield


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"The data could not be processed. {cause}") from error
