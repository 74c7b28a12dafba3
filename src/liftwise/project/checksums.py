"""Checksums of what a test reads, by which an update knows that its result still stands."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.paths import files_of
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec, Spec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Table

#: Keeps a sum of rows' hashes within 64 bits.
MODULUS = 2**31 - 1


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def plain_options(spec: Spec) -> dict[str, Any]:
    """Those that were set, and are no tables."""
    tables = spec.map_objects(vars(spec), lambda *_: None)
    return {name: value for name, _, value in spec.chosen() if name not in tables}


def mentioned(source: Source, options: Mapping[str, Any]) -> set[str]:
    """The columns whose names occur in the options: all that are used, and perhaps a few more."""
    text = _words(" ".join(map(str, _leaves(options))))
    return {name for name in source.columns if _words(name) in text}


def _leaves(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, Mapping) else value
    is_nested = isinstance(value, Mapping | list | tuple)
    return [leaf for item in items for leaf in _leaves(item)] if is_nested else [value]


def _words(text: str) -> str:
    return " " + re.sub(r"[\W_]+", " ", wording.folded(text)).strip() + " "


def table_checksums(
    spec: Spec, session: Session, *, only: str | None = None, but: str | None = None
) -> str:
    """Of the tables that are no logs: of a file's bytes, or of a server's rows."""
    if not isinstance(spec, DataSpec):
        return ""

    def checksum(table: str, _: object) -> list[str]:
        session.opened.require_in_reach(table, spec.db)
        if not spec.db:
            return list(map(_file_digest, files_of(table)))
        source = session.open(table, spec)
        rows = source.load(Selection(values=sorted(mentioned(source, plain_options(spec)))))
        cells = [column.sql for column in rows.values.values()]
        return list(map(str, fetch_totals(rows, *row_checksums(rows, cells))))

    options = {
        name: value
        for name, value in vars(spec).items()
        if value and only in (None, name) and name != but
    }
    return digest(spec.map_objects(options, checksum))


def row_checksums(table: Table, cells: Sequence[str]) -> list[str]:
    """Aggregates that change with any of these cells, and not with the order of the rows."""
    return ["count(*)", f"sum({table.dialect.key([*cells] or ['1'])} % {MODULUS})"]


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
