"""Files and tables in memory, read by the embedded engine."""

from typing import Any

from liftwise.data.embedded import Embedded
from liftwise.data.local.files import open_files
from liftwise.data.local.frames import open_frame
from liftwise.data.table import Source
from liftwise.specs.base import DataSpec


def open_local(data: Any, role: str, engine: Embedded, spec: DataSpec) -> Source:
    if isinstance(data, str):
        return open_files(data, engine, spec)
    return open_frame(data, role, engine, spec)
