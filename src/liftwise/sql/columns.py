"""The last steps from stored columns to a typed table, which are the same in every engine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.clocks import with_coded_times, with_dates
from liftwise.sql.executor import fetch_example
from liftwise.sql.requests import Relation
from liftwise.sql.source import Wanted
from liftwise.sql.table import Column, Kind, Table

T = TypeVar("T")

#: From here on, floating point skips whole numbers.
EXACT_DOUBLE = 2**53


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


def narrowed(
    relation: Relation,
    source: str,
    wanted: Wanted,
    column: Column,
    bits: int | None,
    *,
    is_zoned: bool = False,
) -> Column:
    """Midnights as dates, and numbers as times. Ids that floating point has rounded are refused.

    `bits` is the precision of a column that is stored as floating point, and `is_zoned` says that
    times were stored as instants.
    """
    if column.kind is Kind.TIMESTAMP:
        column = replace(column, is_zoned=is_zoned)
        # A log's own census shows whether its times could be dates, with no query for it here.
        return (
            column if wanted.role == "time" else with_dates(relation, wanted.title(source), column)
        )
    if column.kind in (Kind.INTEGER, Kind.FLOAT) and wanted.role == "time":
        return with_coded_times(relation, wanted.title(source), column)
    if bits and wanted.role == "label" and not wanted.is_period:
        size, infinity = f"abs({column.sql})", relation.dialect.double("'Infinity'")
        too_long = relation.where(f"{size} >= {2**bits} and {size} < {infinity}")
        if rounded := fetch_example(too_long, column.sql):
            raise inexact_ids(wanted.title(source), rounded)
    return replace(column, is_single=bits == 24)


def inexact_ids(title: str, example: object) -> InputError:
    return InputError(
        f"Column {title} holds ids such as {example}, which floating point has rounded, so "
        "different ids may have become the same. Export them again as text or integers."
    )


def assemble(
    relation: Relation, source: str, columns: Mapping[Wanted, Column], notes: Iterable[str] = ()
) -> Table:
    """The table that selects each column's SQL from the relation, under its alias."""
    values: dict[str, Column] = {}
    labels: dict[str, Column] = {}
    for wanted, column in columns.items():
        by_name = labels if wanted.role == "label" else values
        by_name[wanted.name] = replace(column, sql=wanted.alias)
    selected = {wanted.alias: column.sql for wanted, column in columns.items()} or {"one": "1"}
    if list(selected) != list(selected.values()):
        relation = relation.select(selected)
    return Table(relation.engine, relation.sql, source, values, labels, tuple(dict.fromkeys(notes)))
