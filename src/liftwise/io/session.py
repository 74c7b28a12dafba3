"""Opens whatever the user passed as data, on the engine that can read it."""

from typing import Any, Self

from liftwise.io.files import open_files
from liftwise.io.frames import open_frame
from liftwise.specs.base import DataSpec
from liftwise.sql.engines import DatabaseTable
from liftwise.sql.engines.connections import Servers
from liftwise.sql.engines.embedded import Embedded
from liftwise.sql.table import Source


class Session:
    """The engines of one analysis. Tables that can be joined share one."""

    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.queries: list[str] = []
        self._embedded = Embedded(self.queries)
        self._servers = Servers(self.queries)

    def open(self, data: Any, role: str = "the data") -> Source:
        """`role` names a table in messages when it has no name of its own."""
        if isinstance(data, DatabaseTable):
            return self._servers.open_table(data.database, data.text, role, is_trusted=True)
        if isinstance(data, str) and self.spec.db:
            return self._servers.open_table(self.spec.db, data, role, is_trusted=False)
        if hasattr(type(data), "sparkSession"):
            return self._servers.open_frame(data, role)
        if isinstance(data, str):
            return open_files(data, self._embedded, self.spec)
        return open_frame(data, role, self._embedded, self.spec)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._embedded.close()
        self._servers.close()
