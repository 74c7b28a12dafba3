"""Opens whatever the user passed as data, on the engine that can read it."""

from typing import Any, Self

from liftwise.data.embedded import Embedded
from liftwise.data.local import open_local
from liftwise.data.table import Source
from liftwise.specs.base import DataSpec


class Session:
    """The engines of one analysis. Tables that can be joined share one."""

    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.queries: list[str] = []
        self._embedded = Embedded(self.queries)

    def open(self, data: Any, role: str = "the data") -> Source:
        """`role` names a table in messages when it has no name of its own."""
        return open_local(data, role, self._embedded, self.spec)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._embedded.close()
