"""The embedded engine, DuckDB, which reads files and tables in memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from liftwise.errors import InputError
from liftwise.runs import stoppable
from liftwise.sql.dialect import Dialect
from liftwise.sql.engine import BATCH_ROWS, Engine, InvalidQueryError

if TYPE_CHECKING:
    import pyarrow as pa


T = TypeVar("T")
_MALFORMED = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Embedded(Engine):
    dialect = Dialect()

    def __init__(self, queries: list[str]) -> None:
        super().__init__(queries)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = count(1)
        self._thread = ThreadPoolExecutor(1)
        self._held: dict[str, str] = {}
        self.connection = _database(os.getpid())[0].cursor()
        self.connection.execute("set enable_progress_bar = false")

    def scratch_file(self) -> Path:
        """A new path in a private folder that lasts as long as the engine."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="liftwise-")
        return Path(self._scratch.name) / f"copy_{next(self._numbers)}"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        self.queries.append(sql)
        return self._wait_for(lambda: self.connection.execute(sql).fetchall())

    def batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        import pyarrow as pa

        self.queries.append(sql)
        reader = self._wait_for(lambda: self.connection.sql(sql).to_arrow_reader(BATCH_ROWS))
        read = partial(self._wait_for, partial(next, reader, None))
        yield read() or pa.RecordBatch.from_pylist([], reader.schema)
        while (batch := read()) is not None:
            yield batch

    def hold(self, sql: str) -> str:
        """Analyses that share the engine share the table too."""
        if sql not in self._held:
            name = f"held_{next(self._numbers)}"
            self.rows(f"create temporary table {name} as {sql}")
            self._held[sql] = name
        return self._held[sql]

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
        self._thread.shutdown()
        self.connection.close()
        if self._scratch:
            self._scratch.cleanup()

    def _wait_for(self, query: Callable[[], T]) -> T:
        """On a second thread, since Python hears no Ctrl-C while it is inside a library."""
        with stoppable(self.connection.interrupt), _as_input_error():
            answer = self._thread.submit(query)
            try:
                return answer.result()
            except _MALFORMED as error:
                raise InvalidQueryError(_first_line(error)) from error
            finally:
                while wait([answer], timeout=0.01).not_done:
                    self.connection.interrupt()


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
        raise InputError(f"The data could not be processed. {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
