"""PostgreSQL, read in one read-only transaction that is rolled back."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from liftwise import wording
from liftwise.errors import InputError
from liftwise.runs import stoppable
from liftwise.sql.dialect import KEY_BITS, Dialect
from liftwise.sql.engines.server import (
    PADDING,
    QUERYING,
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

if TYPE_CHECKING:
    import pyarrow as pa

try:
    import psycopg
except ImportError:
    raise missing_extra("PostgreSQL", "postgres") from None

# Types by their fixed numbers in the catalogue. Any other is read as text.
_REAL, _NUMERIC, _MONEY, _TIMESTAMPTZ, _INTERVAL = 700, 1700, 790, 1184, 1186
_KINDS = {
    16: Kind.BOOLEAN,
    **dict.fromkeys((20, 21, 23), Kind.INTEGER),
    **dict.fromkeys((_REAL, 701, _NUMERIC, _MONEY), Kind.FLOAT),
    1082: Kind.DATE,
    **dict.fromkeys((1114, _TIMESTAMPTZ), Kind.TIMESTAMP),
}
_SYNTAX_OR_ACCESS, _NO_PRIVILEGE = "42", "42501"  # SQLSTATE
_SETTINGS = {
    "transaction_read_only": "on",
    "timezone": "UTC",
    "datestyle": "ISO",
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    "cursor_tuple_fraction": "1",
    # Compiling hundreds of sums takes longer than it saves.
    "jit": "off",
}
# The server then ends a query whose client was killed. Before version 14, or on Windows, it cannot.
_WATCH_CLIENT = "set local client_connection_check_interval = '1s'"
# With these, LIMIT stops at the same rows each time, though no order or a tie leaves it open.
_IN_ONE_ORDER = ("synchronize_seqscans = off", "max_parallel_workers_per_gather = 0")
# To PostgreSQL, u.f is f(u) if there is such a function and no such column. The built-in ones that
# are passed over are those that a query may call anyway, such as count.
_ROW_FUNCTIONS = """
select proname::text from pg_catalog.pg_proc p
join pg_catalog.pg_type t on t.oid in (p.proargtypes[0], p.provariadic)
where proname = any(array[{}]::name[]) and pronargs - pronargdefaults <= 1
  and (typcategory = 'C' or typname ~ '^(record|any(element|compatible)?|any.*nonarray)$')
  and (pronamespace <> 'pg_catalog'::regnamespace or (prokind = 'f' and proname <> 'concat'))"""
_VOLATILE_FUNCTIONS = """
select proname::text from pg_catalog.pg_proc
where proname = any(array[{}]::name[]) and provolatile = 'v'"""


class PostgresDialect(Dialect):
    name = "postgres"
    double_type = "double precision"
    text_type = "text"
    most_columns = 1664
    like_escapes = True

    def key(self, parts: Sequence[str], seed: int = 0) -> str:
        joined = " || chr(31) || ".join(f"coalesce({self.text(part)}, chr(30))" for part in parts)
        return f"(hashint8extended(hashtextextended({joined}, {seed}), 1) & {2**KEY_BITS - 1})"

    def microseconds(self, sql: str) -> str:
        return f"cast(date_part('epoch', {sql}) * 1000000 as bigint)"

    def remainder(self, dividend: str, divisor: str) -> str:
        return super().remainder(self._exact(dividend), self._exact(divisor))

    def rounded(self, sql: str) -> str:
        return self.double(f"round({self._exact(sql)})")

    def _exact(self, sql: str) -> str:
        """A double cast straight to numeric keeps only 15 digits."""
        return f"cast({self.text(sql)} as numeric)"


class Postgres(Server):
    dialect = PostgresDialect()
    title = "PostgreSQL"

    def __init__(self, database: Any, queries: list[str]) -> None:
        super().__init__(queries)
        self._cleanup = ExitStack()
        if isinstance(database, str):
            self.secrets = secrets_in(database)
            database = self.attempt(partial(_connect, database), "could not be reached")
            self._cleanup.callback(database.close)
        self.connection = database
        try:
            self.attempt(self._begin, "could not be reached")
        except InputError:
            self.close()
            raise

    def _begin(self) -> None:
        """Inside the user's own transaction this is a savepoint, which undoes the settings too."""
        is_idle = self.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        self._cleanup.enter_context(self.connection.transaction(force_rollback=True))
        # Every pass over the data then sees the same rows, though others are writing.
        snapshot = ["set transaction isolation level repeatable read"] if is_idle else []
        settings = [f"set local {name} = '{value}'" for name, value in _SETTINGS.items()]
        self.connection.execute("; ".join(snapshot + settings), prepare=False)
        with suppress(psycopg.Error), self.connection.transaction():
            self.connection.execute(_WATCH_CLIENT, prepare=False)

    def require_columns(self, names: Sequence[str], table: str) -> None:
        if functions := self._functions(_ROW_FUNCTIONS, names):
            raise InputError(
                f"The query for {table} cannot be used as a table: after a table's name, "
                f"{wording.quoted(functions[0])} can call the server's function of that name. If "
                "it is a column, write it alone; or put the query in a view."
            )

    def open(self, query: str, name: str) -> Source:
        relation = f"({query}\n)"
        described = self._run(f"select * from {relation} as t limit 0", f"could not read {name}")[0]
        relation = self._repeatable(relation, name)
        return RemoteSource(self, name, relation, [self._stored(column) for column in described])

    def _repeatable(self, relation: str, name: str) -> str:
        """The relation, if it has the same rows each time: one join may read it several times.

        A read-only transaction has nowhere to keep them. The query plan also shows what views do.
        """
        doing = f"could not read {name}"
        explained = self._run(f"explain (verbose, format json) select * from {relation} t", doing)
        steps = list(_steps(explained[1][0][0][0]["Plan"]))
        if any(step["Node Type"] == "Limit" for step in steps):
            for setting in _IN_ONE_ORDER:
                self._run(f"set local {setting}")
            relation = f"(with once as materialized {relation} select * from once)"
        is_sampled = any("Sampling Method" in s and "Repeatable Seed" not in s for s in steps)
        volatile = self._functions(_VOLATILE_FUNCTIONS, _called(steps))
        if is_sampled or "random" in volatile or (volatile and self._changes(relation, doing)):
            cause = "TABLESAMPLE" if is_sampled else f"{volatile[0]}()"
            raise InputError(
                f"The rows of {name} change each time they are read, because of {cause}, and an "
                "analysis reads them several times. Save them as a table first, or sample by id, "
                "as in: where md5(cast(user_id as text)) < '2'."
            )
        return relation

    def _changes(self, relation: str, doing: str) -> bool:
        """A function counts as volatile unless its author said otherwise, so most are not."""
        row = self.dialect.key(["row(t.*)"])
        checksum = f"select count(*), sum({row}) from {relation} t"
        return self._run(checksum, doing)[1] != self._run(checksum, doing)[1]

    def _functions(self, query: str, names: Sequence[str]) -> list[str]:
        listed = ", ".join(map(self.dialect.string, names))
        return sorted(name for (name,) in self._run(query.format(listed))[1]) if names else []

    def _stored(self, column: Any) -> Stored:
        dialect, code = self.dialect, column.type_code
        sql, kind = dialect.identifier(column.name), _KINDS.get(code, Kind.TEXT)
        if code == _INTERVAL:
            sql, kind = f"date_part('epoch', {sql})", Kind.FLOAT
        elif kind is Kind.TEXT:
            sql = f"nullif(btrim({dialect.text(sql)}, {dialect.string(PADDING)}), '')"
        elif code == _MONEY:
            sql = f"cast({sql} as numeric)"
        elif kind is Kind.FLOAT:
            sql = f"nullif({sql}, 'NaN')"
        if code == _NUMERIC and column.scale == 0:
            kind = Kind.INTEGER
        return Stored(column.name, sql, kind, {_REAL: 24, 701: 53}.get(code), code == _TIMESTAMPTZ)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        self.queries.append(sql)
        return [plain(row) for row in self._run(sql)[1]]

    def batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        self.queries.append(sql)
        cursor = f"liftwise_{uuid4().hex}"
        self._run(f"declare {cursor} no scroll cursor for {sql}")
        fetch = f"fetch {rows_a_fetch(len(self._run(f'fetch 0 from {cursor}')[0]))} from {cursor}"
        described, rows = self._run(fetch)
        yield _batch(described, rows)
        while rows := self._run(fetch)[1]:
            yield _batch(described, rows)
        self._run(f"close {cursor}")

    def _run(self, sql: str, doing: str = QUERYING) -> tuple[Any, list[Any]]:
        def run() -> tuple[Any, list[Any]]:
            cursor = psycopg.Cursor(self.connection, row_factory=psycopg.rows.tuple_row)
            # The savepoint outlives a failed query; the binary protocol takes one statement only.
            with self.connection.transaction(), cursor:
                cursor.execute(sql, prepare=False, binary=True)
                return cursor.description, cursor.fetchall() if cursor.description else []

        with stoppable(self.connection.cancel_safe):
            return self.attempt(run, doing)

    def is_failure(self, error: Exception) -> bool:
        return isinstance(error, psycopg.Error | UnicodeError)

    def is_malformed(self, error: Exception) -> bool:
        code = getattr(error, "sqlstate", None) or ""
        return code.startswith(_SYNTAX_OR_ACCESS) and code != _NO_PRIVILEGE

    def close(self) -> None:
        with suppress(psycopg.Error):  # the server may be gone
            self._cleanup.close()


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {key: value for key, value in plan.items() if key != "Plans"}
    for below in plan.get("Plans", ()):
        yield from _steps(below)


def _called(steps: Sequence[dict[str, Any]]) -> list[str]:
    """The names in a query plan that a bracket follows, outside its strings."""
    text = re.sub(r"'[^']*'", "", json.dumps(steps, ensure_ascii=False))
    return sorted(set(re.findall(r'(\w+)(?:\\")?\(', text)))


def _connect(url: str) -> Any:
    # The driver would take part of such a password for the host, and look it up.
    if re.match(r"[^:]*://([^/?]*@[^/?]*@|[^/@:]*:(?!\d*(/[^@?]*)?(\?|$))[^@]*/.*@)", url):
        raise InputError(
            "The database URL has @ or / in its user name or password. Write them as %40 and %2F, "
            "or set the password in PGPASSWORD."
        )
    options = psycopg.conninfo.conninfo_to_dict(re.sub(r"^(\w+)\+\w+:", r"\1:", url))
    defaults = {"connect_timeout": 10, "application_name": "liftwise", "client_encoding": "utf8"}
    return psycopg.connect(**(defaults | options), autocommit=True)


def _batch(described: Sequence[Any], rows: list[Any]) -> "pa.RecordBatch":
    import pyarrow as pa

    types = {Kind.INTEGER: pa.int64(), Kind.FLOAT: pa.float64(), Kind.BOOLEAN: pa.bool_()}
    arrays = []
    for place, column in enumerate(described):
        cells = [row[place] for row in rows]
        if column.type_code == _NUMERIC:
            cells = [cell if cell is None else float(cell) for cell in cells]
        arrays.append(pa.array(cells, types.get(_KINDS.get(column.type_code, Kind.TEXT))))
    return pa.record_batch(arrays, names=[column.name for column in described])
