"""Spark, classic or Connect. No setting of the user's session is changed."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import numpy as np

from liftwise.errors import InputError
from liftwise.runs import stop_if_cancelled
from liftwise.sql.dialect import KEY_BITS, Dialect
from liftwise.sql.engine import BATCH_ROWS, to_matrix
from liftwise.sql.engines.server import (
    PADDING,
    RemoteSource,
    Server,
    Stored,
    missing_extra,
    plain,
    rows_a_fetch,
    secrets_in,
)
from liftwise.sql.source import Source
from liftwise.sql.table import Kind
from liftwise.stats.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_EPOCH = "timestamp_ntz'1970-01-01 00:00:00'"
_KINDS = {
    "boolean": Kind.BOOLEAN,
    **dict.fromkeys(("byte", "short", "integer", "long"), Kind.INTEGER),
    **dict.fromkeys(("float", "double", "decimal", "void"), Kind.FLOAT),
    "date": Kind.DATE,
    **dict.fromkeys(("timestamp", "timestamp_ntz"), Kind.TIMESTAMP),
}
_RESULT_PARTITIONS = 4


class SparkDialect(Dialect):
    name = "spark"
    timestamp_type = "timestamp_ntz"
    text_type = "string"
    like_escapes = True

    def identifier(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def string(self, text: str) -> str:
        """By their codes, since Spark reads backslashes and replaces ${...} even in strings."""
        return "'" + re.sub(r"['\\$]", lambda char: f"\\u{ord(char[0]):04x}", text) + "'"

    def key(self, parts: Sequence[str], seed: int = 0) -> str:
        # The hash passes over nulls, so each part also says whether it is one.
        listed = ", ".join(f"{part}, isnull({part})" for part in parts)
        return f"shiftrightunsigned(xxhash64({seed}, {listed}), {64 - KEY_BITS})"

    def microseconds(self, sql: str) -> str:
        """Not by timestampdiff, which passes through the session's zone."""
        seconds = f"cast({self.timestamp(sql)} - {_EPOCH} as decimal(18, 6))"
        return f"cast({seconds} * 1000000 as bigint)"

    def truncated(self, unit: str, sql: str) -> str:
        """Spark's own date_trunc works in the session's zone."""
        time = self.timestamp(sql)
        if unit in ("hour", "minute"):
            minute = f"minute({time})" if unit == "minute" else "0"
            fields = ", ".join(f"{field}({time})" for field in ("year", "month", "day", "hour"))
            return f"make_timestamp_ntz({fields}, {minute}, 0)"
        day = self.date(time)
        return self.timestamp(day if unit == "day" else f"trunc({day}, '{unit}')")


class Spark(Server):
    dialect = SparkDialect()
    title = "Spark"

    def __init__(self, database: Any, queries: list[str]) -> None:
        super().__init__(queries)
        self._views: list[str] = []
        self._is_own = isinstance(database, str)
        if self._is_own:
            self.secrets = secrets_in(database)
            database = self.attempt(partial(_connect, database), "could not be reached")
        self.session = database

    def open(self, query: str, name: str) -> Source:
        return self.attempt(lambda: self._source(self.session.sql(query), name), _reading(name))

    def open_frame(self, frame: Any, name: str) -> Source:
        return self.attempt(partial(self._source, frame, name), _reading(name))

    def _source(self, frame: Any, name: str) -> Source:
        stored = [self._stored(f"c{place}", column) for place, column in enumerate(frame.schema)]
        renamed = frame.toDF(*(f"c{place}" for place in range(len(stored))))
        # Dropping a view uncaches every equal plan. The extra column keeps the user's own cache.
        marked = renamed.selectExpr("*", f"'{uuid4().hex}' as mark")
        return RemoteSource(self, name, self._view(marked), stored)

    def _stored(self, sql: str, column: Any) -> Stored:
        dialect, stored = self.dialect, column.dataType.typeName()
        kind = _KINDS.get(stored, Kind.TEXT)
        if stored == "daytimeinterval":
            seconds = f"cast(cast({sql} as interval day to second) as decimal(24, 6))"
            sql, kind = dialect.double(seconds), Kind.FLOAT
        elif kind is Kind.TEXT:
            sql = f"nullif(btrim({dialect.text(sql)}, {dialect.string(PADDING)}), '')"
        elif stored in ("float", "double"):
            sql = f"nanvl({sql}, cast(null as {stored}))"
        elif stored == "void":
            sql = dialect.double(sql)
        elif stored == "decimal" and column.dataType.scale == 0:
            kind = Kind.INTEGER
        elif stored == "timestamp":
            # As the time in UTC with no zone, which the session's own zone cannot move.
            sql = f"timestampadd(microsecond, unix_micros({sql}), {_EPOCH})"
        bits = {"float": 24, "double": 53}.get(stored)
        return Stored(column.name, sql, kind, bits, is_zoned=stored == "timestamp")

    def _view(self, frame: Any) -> str:
        name = f"liftwise_{uuid4().hex[:12]}"
        frame.createTempView(name)
        self._views.append(name)
        return name

    def _frame(self, sql: str) -> Any:
        stop_if_cancelled()
        self.queries.append(sql)
        return self.attempt(partial(self.session.sql, sql))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [plain(row) for row in self.attempt(self._frame(sql).collect)]

    def hold(self, sql: str) -> str:
        """Cached by the cluster until its view is dropped."""
        frame = self._frame(sql)
        return self.attempt(lambda: self._view(frame.persist()))

    def matrix(self, sql: str) -> Array:
        return to_matrix(self.attempt(self._frame(sql).toArrow))

    def batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        import pyarrow as pa

        frame = self._frame(sql)
        schema = self.attempt(frame.limit(0).toArrow).schema
        rows, size = self._streamed(frame), rows_a_fetch(len(schema))
        batch = list(islice(rows, size))
        while True:
            yield pa.record_batch([[row[n] for row in batch] for n in range(len(schema))], schema)
            if not (batch := list(islice(rows, size))):
                return

    def map_batches(self, sql: str, function: Callable[[Array], T]) -> Iterator[T]:
        frame = self._frame(sql)
        mapped = self.attempt(lambda: frame.mapInArrow(partial(_apply, function), "result binary"))
        # Results are fetched a partition at a time; the shuffle lets the work run all at once.
        results = self._streamed(mapped.repartition(_RESULT_PARTITIONS))
        first = next(results, None)
        yield pickle.loads(first[0]) if first else function(np.empty((0, len(frame.columns))))
        yield from (pickle.loads(row[0]) for row in results)

    def _streamed(self, frame: Any) -> Iterator[Any]:
        rows = self.attempt(frame.toLocalIterator)
        while block := self.attempt(lambda: list(islice(rows, 64))):
            yield from block

    def is_failure(self, error: Exception) -> bool:
        library = type(error).__module__.partition(".")[0]
        return library in ("pyspark", "py4j", "grpc") or isinstance(error, OSError | EOFError)

    def is_malformed(self, error: Exception) -> bool:
        return any(kind.__name__ == "AnalysisException" for kind in type(error).__mro__)

    def cause(self, error: Exception) -> str:
        text = str(error)
        if "No module named 'liftwise" in text:
            return "its workers need liftwise installed, to score a model's predictions"
        if "RETRIES_EXCEEDED" in text or "UNAVAILABLE" in text:
            return "the server does not answer"
        detail = re.search(r'details = "(.+)|^: [\w.$]+: (.+)', text, re.MULTILINE)
        return (detail[1] or detail[2]) if detail else super().cause(error)

    def close(self) -> None:
        with suppress(InputError):  # the server may be gone
            for name in reversed(self._views):
                self.attempt(partial(self.session.catalog.dropTempView, name))
        if self._is_own:
            self.session.stop()


def _reading(name: str) -> str:
    return f"could not read {name}"


def _connect(url: str) -> Any:
    """A session of our own, which does not become the user's active one."""
    try:
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession
    except ImportError:
        raise missing_extra("Spark Connect", "spark") from None
    try:
        session = SparkSession(url)
    except ValueError:  # its message would quote the URL
        session = None
    if session is None:
        raise InputError("A Spark Connect URL has the form sc://host:15002/;token=...")
    # The default tries for ten minutes before it says that the server is down.
    session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    session.conf.set("spark.sql.session.timeZone", "UTC")
    return session


def _apply(function: Callable[[Array], Any], batches: Iterable[Any]) -> Iterator[Any]:
    """Runs on a worker. Spark's small batches are joined, so that few results come back."""
    import pyarrow as pa

    def result(blocks: list[Array]) -> Any:
        return pa.record_batch({"result": [pickle.dumps(function(np.concatenate(blocks)))]})

    blocks: list[Array] = []
    for batch in batches:
        blocks.append(to_matrix(batch))
        if sum(map(len, blocks)) >= BATCH_ROWS:
            yield result(blocks)
            blocks = []
    if blocks:
        yield result(blocks)
