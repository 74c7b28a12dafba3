"""Opens whatever the user passed as data, on the engine that can read it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from liftwise.specs.base import DataSpec

if TYPE_CHECKING:
    from liftwise.sql.engines.connections import Servers
    from liftwise.sql.engines.embedded import Embedded
    from liftwise.sql.source import Source


class Session:
    """The engines and open sources of one analysis or of several.

    Tables that can be joined share an engine. Engines, and their libraries, load on first use.
    """

    def __init__(self) -> None:
        #: Every query that has been run.
        self.queries: list[str] = []
        # The data are kept beside their source, or another object could take their id.
        self._sources: dict[tuple[object, ...], tuple[Any, Source]] = {}

    def open(self, data: Any, spec: DataSpec, role: str = "the data") -> "Source":
        """`spec` says how to read it. `role` names a table that has no name of its own."""
        how = (spec.db, spec.encoding, spec.sheet, spec.decimal, spec.date_order, role)
        key = (data if isinstance(data, str) else id(data), *how)
        if key not in self._sources:
            self._sources[key] = data, self._open(data, spec, role)
        return self._sources[key][1]

    def _open(self, data: Any, spec: DataSpec, role: str) -> "Source":
        from liftwise.io.files import open_files
        from liftwise.io.frames import open_frame
        from liftwise.sql.engines import DatabaseTable

        if isinstance(data, DatabaseTable):
            return self._servers.open_table(data.database, data.text, role, is_trusted=True)
        if isinstance(data, str) and spec.db:
            return self._servers.open_table(spec.db, data, role, is_trusted=False)
        if hasattr(type(data), "sparkSession"):
            return self._servers.open_frame(data, role)
        if isinstance(data, str):
            return open_files(data, self._embedded, spec)
        return open_frame(data, role, self._embedded, spec)

    @cached_property
    def _embedded(self) -> "Embedded":
        from liftwise.sql.engines.embedded import Embedded

        return Embedded(self.queries)

    @cached_property
    def _servers(self) -> "Servers":
        from liftwise.sql.engines.connections import Servers

        return Servers(self.queries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sources.clear()
        for started in vars(self).keys() & {"_embedded", "_servers"}:
            getattr(self, started).close()
