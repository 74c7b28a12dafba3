"""The last steps from stored columns to a typed table, which are the same in every engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.data.engine import Engine
from liftwise.data.table import Column, Kind, Table, alias
from liftwise.errors import InputError

#: From here on, floating point skips whole numbers.
EXACT_DOUBLE, _EXACT_SINGLE = 2**53, 2**24
_DAY = 86_400_000_000


@dataclass(frozen=True)
class Wanted:
    name: str
    alias: str
    is_label: bool

    def title(self, source: str) -> str:
        return f"{wording.quoted(self.name)} of {source}"


def wanted_columns(values: Iterable[str], labels: Iterable[str]) -> list[Wanted]:
    return [
        Wanted(name, alias(role, place, name), role == "l")
        for role, names in (("v", values), ("l", labels))
        for place, name in enumerate(dict.fromkeys(names))
    ]


def narrowed(
    engine: Engine, source: str, relation: str, wanted: Wanted, column: Column, is_single: bool
) -> Column:
    """Times that are all at midnight as dates. Ids that floating point has rounded are refused."""

    if column.kind is Kind.TIMESTAMP:
        timed = f"{engine.dialect.microseconds(column.sql)} % {_DAY} <> 0"
        if not engine.rows(f"select 1 from {relation} as t where {timed} limit 1"):
            return Column(engine.dialect.date(column.sql), Kind.DATE)
    elif column.kind is Kind.FLOAT and wanted.is_label:
        limit = _EXACT_SINGLE if is_single else EXACT_DOUBLE
        large = f"abs({column.sql}) >= {limit}"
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
    sql = f"(select {listed or '1 as one'} from {relation} as stored)"
    return Table(engine, source, sql, values, labels, tuple(dict.fromkeys(notes)))
