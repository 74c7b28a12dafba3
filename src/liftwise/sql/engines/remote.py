"""A table on a server, of which each reading selects only the columns that it needs."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass

from liftwise.sql.clocks import EARLIEST, LATEST, TICKS
from liftwise.sql.columns import assemble, named_fields, narrowed
from liftwise.sql.engines.server import Server
from liftwise.sql.engines.translation import Storage
from liftwise.sql.executor import fetch_example
from liftwise.sql.instants import as_moment
from liftwise.sql.names import is_no_name
from liftwise.sql.requests import Relation, listed
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Column, Kind, Table

KINDS: dict[Storage, Kind] = {
    "boolean": Kind.BOOLEAN,
    "integer": Kind.INTEGER,
    **dict.fromkeys(("single", "double", "decimal", "interval"), Kind.FLOAT),
    **dict.fromkeys(("text", "other"), Kind.TEXT),
    "date": Kind.DATE,
    **dict.fromkeys(("timestamp", "zoned"), Kind.TIMESTAMP),
}
_CONSTANTS = {
    "date": "cast('{:%Y-%m-%d}' as date)",
    "timestamp": "cast('{:%Y-%m-%d} 00:00:00' as timestamp)",
    "zoned": "cast('{:%Y-%m-%d} 00:00:00+00:00' as timestamptz)",
}
_BITS = {"single": 24, "double": 53}


@dataclass(frozen=True)
class Stored:
    name: str
    #: As the server names it.
    type: str
    #: What the server calls the column, if not by its name.
    alias: str = ""


class RemoteSource(Source):
    engine: Server
    skips_rows = True

    def __init__(
        self, engine: Server, name: str, sql: str, stored: Sequence[Stored], ending: str = ""
    ) -> None:
        """`sql` follows FROM, and `ending` ends a SELECT of it. Both are the server's own SQL."""
        self.stored = named_fields([column.name for column in stored], stored, name)
        super().__init__(engine, name, tuple(self.stored))
        self.sql, self.ending = sql, ending

    def within(self, time: str, start: int, stop: int | None) -> Source:
        """By a plain condition on the stored column, so that the server skips partitions."""
        stored, dialect = self.stored[time], self.engine.dialect
        column = f"t.{dialect.server_identifier(stored.alias or stored.name)}"
        ranges = [
            f"{column} >= {dialect.translate(f'({low})', {})}"
            + (f" and {column} < {dialect.translate(f'({high})', {})}" if high else "")
            for low, high in _ranges(dialect.storage(stored.type), start, stop)
        ]
        if not ranges:
            return self
        condition = f"({') or ('.join(ranges)})"
        if not fetch_example(self._where(condition)._selecting({})):
            return self  # only the whole log can show what is wrong with it
        return self._where(f"{condition} or {column} is null")  # the ledger counts those

    def _where(self, condition: str) -> "RemoteSource":
        part = copy(self)
        part.ending = f" where {condition}{self.ending}"
        return part

    def peek(self, names: Sequence[str], rows: int) -> Relation:
        return self._selecting({f"c{n}": name for n, name in enumerate(names)}).first(rows)

    def read(self, selection: Selection) -> Table:
        relation = self._selecting({wanted.alias: wanted.name for wanted in selection.wanted})
        columns = {}
        for wanted in selection.wanted:
            storage = self.engine.dialect.storage(self.stored[wanted.name].type)
            column = Column(wanted.alias, KINDS[storage])
            if wanted.spared is not None and column.kind is Kind.TEXT:
                is_blank = is_no_name(relation, column.sql, wanted.spared)
                column = Column(f"case when not {is_blank} then {column.sql} end", column.kind)
            columns[wanted] = narrowed(
                relation, self.name, wanted, column, _BITS.get(storage), is_zoned=storage == "zoned"
            )
        return assemble(relation, self.name, columns)

    def _selecting(self, names: Mapping[str, str]) -> Relation:
        """These columns, by the aliases that are their keys."""
        stored = {alias: self.stored[name] for alias, name in names.items()}
        readings = {
            alias: self.engine.dialect.reading(column.alias or column.name, column.type)
            for alias, column in stored.items()
        }
        columns = listed(readings or {"one": "1"}) + self.engine.dialect.fence
        select = f"select {columns} from {self.sql} t{self.ending}"
        return Relation(self.engine, self.engine.verbatim(select))


def _ranges(storage: Storage, start: int, stop: int | None) -> list[tuple[str, str | None]]:
    """The bounds as constants. Numbers may count time in several ways, and each gets a range."""
    if storage in _CONSTANTS:
        write = _CONSTANTS[storage].format
        return [(write(as_moment(start)), write(as_moment(stop)) if stop else None)]
    if storage != "integer":
        return []
    first, last = max(start // 10**6, EARLIEST), stop // 10**6 if stop else LATEST
    digits = [f"{as_moment(second * 10**6):%Y%m%d}" for second in (first, last)]
    return [
        *((str(first * per), str(last * per)) for per in TICKS.values()),
        (digits[0], digits[1]),
    ]
