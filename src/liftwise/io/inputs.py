"""The way back from a readout to the data that it was made from, without keeping them alive."""

import weakref
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from liftwise.errors import InputError
from liftwise.io.paths import Opened
from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.options import Kind, Object

S = TypeVar("S", bound=DataSpec)


@dataclass(frozen=True, repr=False)
class Inputs:
    """What a result's spec leaves out. It is never saved or pickled."""

    db: str | None
    #: The options that are tables, with a function that gives each in its place.
    tables: Mapping[str, Any]
    opened: Opened

    @classmethod
    def of(cls, spec: Spec, opened: Opened) -> Self:
        def reference(value: Any, kind: Kind) -> Callable[[], Any]:
            return _reference(repr(value) if isinstance(kind, Object) else value)

        return cls(getattr(spec, "db", None), spec.map_objects(vars(spec), reference), opened)

    def attached_to(self, spec: S) -> S:
        """The spec of a result, made fit to read its data again."""
        return replace(spec, db=self.db, **spec.map_objects(self.tables, lambda get, _: get()))


def _reference(table: Any) -> Callable[[], Any]:
    """Paths and lazy tables hold no rows, and Python has no weak reference to a list."""
    if isinstance(table, Mapping):
        columns = {name: _reference(column) for name, column in table.items()}
        return lambda: {name: column() for name, column in columns.items()}
    if not (isinstance(table, Sized) and type(table).__weakrefoffset__):
        return lambda: table
    weak = weakref.ref(table)

    def still_there() -> Any:
        if (alive := weak()) is None:
            raise InputError(
                "Exporting units reads the data again, and the table that this readout was made "
                "from is gone. Keep it in a variable until the export is done."
            )
        return alive

    return still_there
