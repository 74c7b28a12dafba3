"""A table on a server, of which each reading selects only the columns that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liftwise.sql.columns import assemble, named_fields, narrowed
from liftwise.sql.engines.server import Server
from liftwise.sql.engines.translation import Storage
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

    def __init__(
        self, engine: Server, name: str, sql: str, stored: Sequence[Stored], ending: str = ""
    ) -> None:
        """`sql` follows FROM, and `ending` ends a SELECT of it. Both are the server's own SQL."""
        self.stored = named_fields([column.name for column in stored], stored, name)
        super().__init__(engine, name, tuple(self.stored))
        self.sql, self.ending = sql, ending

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
        select = f"select {listed(readings or {'one': '1'})} from {self.sql} t{self.ending}"
        return Relation(self.engine, self.engine.verbatim(select))
