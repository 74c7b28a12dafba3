"""Opens whatever the user passed as data, on the engine that can read it."""

from typing import Any, Self

from liftwise.data.embedded import Embedded
from liftwise.data.local import open_local
from liftwise.data.remote import DatabaseTable
from liftwise.data.remote.servers import Servers
from liftwise.data.table import Source
from liftwise.specs.base import DataSpec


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
        return open_local(data, role, self._embedded, self.spec)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._embedded.close()
        self._servers.close()
