"""Files and tables in memory, read by the embedded engine."""

from collections.abc import Iterable
from typing import Any

from liftwise.data.embedded import Embedded
from liftwise.data.table import Column, Kind, Source, Table, alias
from liftwise.specs.base import DataSpec


class _Relation(Source):
    def __init__(self, engine: Embedded, name: str, sql: str) -> None:
        self.engine, self.name, self.sql = engine, name, sql
        self.types = dict(engine.describe(sql))
        self.columns = tuple(self.types)

    def load(self, *, values: Iterable[str] = (), labels: Iterable[str] = ()) -> Table:
        dialect, select = self.engine.dialect, []
        found: dict[str, dict[str, Column]] = {"v": {}, "l": {}}
        for role, names in (("v", values), ("l", labels)):
            for place, name in enumerate(dict.fromkeys(names)):
                kind, sql = _kind(self.types[name]), dialect.identifier(name)
                if kind is Kind.FLOAT:
                    sql = dialect.without_nan(sql)
                elif kind is Kind.TEXT:
                    sql = f"nullif(trim({dialect.text(sql)}), '')"
                found[role][name] = Column(alias(role, place, name), kind)
                select.append(f"{sql} as {found[role][name].sql}")
        query = f"(select {', '.join(select)} from {self.sql})"
        return Table(self.engine, self.name, query, found["v"], found["l"])


def _kind(type_name: str) -> Kind:
    if type_name.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return Kind.FLOAT
    if type_name.startswith("TIMESTAMP"):
        return Kind.TIMESTAMP
    if type_name.endswith(("INT", "INTEGER")):
        return Kind.INTEGER
    return {"BOOLEAN": Kind.BOOLEAN, "DATE": Kind.DATE}.get(type_name, Kind.TEXT)


def open_local(data: Any, role: str, engine: Embedded, spec: DataSpec) -> Source:
    if not isinstance(data, str):
        return _Relation(engine, role, engine.register(data))
    path = engine.dialect.string(data)
    if data.endswith(".parquet"):
        return _Relation(engine, data, f"read_parquet({path})")
    return _Relation(engine, data, engine.hold(f"from read_csv({path}, sample_size = -1)"))
