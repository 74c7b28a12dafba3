"""The last steps from stored columns to a typed table, which are the same in every engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.engine import Engine
from liftwise.sql.instants import DAY
from liftwise.sql.table import Column, Kind, Table, alias

T = TypeVar("T")

#: From here on, floating point skips whole numbers.
EXACT_DOUBLE = 2**53


@dataclass(frozen=True)
class Wanted:
    name: str
    alias: str
    is_label: bool

    def title(self, source: str) -> str:
        return f"{wording.quoted(self.name)} of {source}"


def named_fields(names: Sequence[str], fields: Sequence[T], source: str) -> dict[str, T]:
    """Columns by their trimmed names. One without a name cannot be asked for."""
    named: dict[str, T] = {}
    for name, field in zip(map(str.strip, names), fields, strict=True):
        if name in named:
            raise InputError(f"Two columns of {source} are named {wording.quoted(name)}.")
        if name:
            named[name] = field
    if not named:
        raise InputError(f"There are no columns in {source}.")
    return named


def wanted_columns(values: Iterable[str], labels: Iterable[str]) -> list[Wanted]:
    return [
        Wanted(name, alias(role, place, name), role == "l")
        for role, names in (("v", values), ("l", labels))
        for place, name in enumerate(dict.fromkeys(names))
    ]


def narrowed(
    engine: Engine, source: str, relation: str, wanted: Wanted, column: Column, bits: int | None
) -> Column:
    """Times that are all at midnight as dates. Ids that floating point has rounded are refused.

    `bits` is the precision of a column that is stored as floating point.
    """

    if column.kind is Kind.TIMESTAMP:
        timed = f"{engine.dialect.microseconds(column.sql)} % {DAY} <> 0"
        if not engine.rows(f"select 1 from {relation} as t where {timed} limit 1"):
            return Column(engine.dialect.date(column.sql), Kind.DATE)
    elif bits and wanted.is_label:
        large = f"abs({column.sql}) >= {2**bits}"
        if found := engine.rows(f"select {column.sql} from {relation} as t where {large} limit 1"):
            raise inexact_ids(wanted.title(source), found[0][0])
    return column


def inexact_ids(title: str, example: object) -> InputError:
    return InputError(
        f"Column {title} holds ids such as {example}, which floating point has rounded, so "
        "different ids may have become the same. Export them again as text or integers."
    )


def assemble(
    engine: Engine,
    source: str,
    relation: str,
    wanted: Sequence[Wanted],
    columns: Sequence[Column],
    notes: Iterable[str] = (),
) -> Table:
    """The table that selects each column's SQL from the relation, under its alias."""
    pairs = list(zip(wanted, columns, strict=True))
    listed = ", ".join(f"{column.sql} as {each.alias}" for each, column in pairs)
    values, labels = (
        {
            each.name: replace(column, sql=each.alias)
            for each, column in pairs
            if each.is_label == role
        }
        for role in (False, True)
    )
    is_ready = pairs and all(column.sql == each.alias for each, column in pairs)
    sql = relation if is_ready else f"(select {listed or '1 as one'} from {relation} as stored)"
    return Table(engine, source, sql, values, labels, tuple(dict.fromkeys(notes)))
