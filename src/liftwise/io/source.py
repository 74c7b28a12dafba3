"""Reads the columns that an analysis asks for, from one file or several, and types them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io import text
from liftwise.io.cells import Cells, Typing
from liftwise.io.numbers import Mark
from liftwise.specs.base import DataSpec
from liftwise.sql.columns import EXACT_DOUBLE, Wanted, assemble, narrowed, wanted_columns
from liftwise.sql.engines.embedded import Embedded
from liftwise.sql.table import Column, Kind, Source, Table


@dataclass(frozen=True)
class Field:
    """A column as it is stored."""

    sql: str
    type: str
    mark: Mark
    #: The first cells of a text file.
    head: tuple[str, ...] = ()
    may_hold_nan: bool = True
    #: For categories: a table of the distinct values, in a column named "value".
    categories: str | None = None

    @property
    def kind(self) -> Kind:
        if self.type.endswith("]"):
            return Kind.TEXT
        if self.type.startswith("DECIMAL") and self.type.endswith(",0)"):
            return Kind.INTEGER
        if self.type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
            return Kind.FLOAT
        if self.type.startswith("TIMESTAMP"):
            return Kind.TIMESTAMP
        if self.type.endswith(("INT", "INTEGER")):
            return Kind.INTEGER
        return {"BOOLEAN": Kind.BOOLEAN, "DATE": Kind.DATE}.get(self.type, Kind.TEXT)


@dataclass(frozen=True)
class Part:
    """One file, a set of Parquet files, or a frame."""

    name: str
    sql: str
    fields: Mapping[str, Field]
    notes: tuple[str, ...] = ()
    #: Text must be parsed to be read, so it is read once and held.
    is_saved_text: bool = False
    #: For a file that looked clean: the slower reading, should its middle prove otherwise.
    tidied: Callable[[], "Part"] | None = None


class LocalSource(Source):
    engine: Embedded

    def __init__(self, engine: Embedded, name: str, parts: Sequence[Part], spec: DataSpec) -> None:
        self.engine, self.name, self.parts, self.spec = engine, name, parts, spec
        first = parts[0].fields
        known = set(map(wording.folded, first))
        others = {wording.folded(each): each for part in parts[1:] for each in part.fields}
        self.columns = (*first, *(each for key, each in others.items() if key not in known))

    def load(self, *, values: Iterable[str] = (), labels: Iterable[str] = ()) -> Table:
        wanted = wanted_columns(values, labels)
        if not any(part.tidied for part in self.parts):
            return self._load(wanted)
        try:
            table = self._load(wanted)
            if not self._has_empty_rows(table, wanted):
                return table
        except InputError as error:
            if error.__cause__ is None:  # a finding about a column, not a failure to parse
                raise
        self.parts = [part.tidied() if part.tidied else part for part in self.parts]
        return self._load(wanted)

    def _load(self, wanted: Sequence[Wanted]) -> Table:
        fields = [self._field(each) for each in wanted]
        stored = [_stored(each, field) for each, field in zip(wanted, fields, strict=True)]
        relation = self._stacked(wanted, fields)
        is_held = any(part.is_saved_text for part in self.parts)
        if is_held:
            relation, stored = self._held(relation, wanted, fields, stored)

        readings = [
            self._read(relation, *each) for each in zip(wanted, fields, stored, strict=True)
        ]
        is_converted = any(
            before.kind is Kind.TEXT and after.sql != before.sql
            for before, after in zip(stored, readings, strict=True)
        )
        # Parquet and frames are scanned in place, unless each scan would parse text again.
        is_parsed = any(a.kind is not b.kind for a, b in zip(stored, readings, strict=True))
        if is_parsed or (is_held and is_converted):
            relation, readings = self._hold(relation, wanted, readings)

        columns = [
            self._column(relation, *each) for each in zip(wanted, fields, readings, strict=True)
        ]
        notes = [note for part in self.parts for note in part.notes]
        notes += [each.note for each in readings if each.note]
        return assemble(self.engine, self.name, relation, wanted, columns, notes)

    def _field(self, wanted: Wanted) -> Field:
        """The column across all parts. Where their types clash, it is text."""
        found = [_find(part, wanted.name) for part in self.parts]
        if len(found) == 1:
            return replace(found[0], sql=wanted.alias)
        types, marks = {each.type for each in found}, {each.mark for each in found}
        if len(marks) > 1:
            marks -= {None, "plain"}
        return Field(
            wanted.alias,
            types.pop() if len(types) == 1 else "VARCHAR",
            marks.pop() if len(marks) == 1 else None,
            tuple(cell for each in found for cell in each.head),
        )

    def _stacked(self, wanted: Sequence[Wanted], fields: Sequence[Field]) -> str:
        def select(part: Part) -> str:
            found = [_find(part, each.name) for each in wanted]
            columns = [
                f"{own.sql if own.type == common.type else f'cast({own.sql} as varchar)'} "
                f"as {common.sql}"
                for own, common in zip(found, fields, strict=True)
            ]
            return f"select {', '.join(columns) or '1 as one'} from {part.sql}"

        return f"({' union all '.join(map(select, self.parts))})"

    def _held(
        self, relation: str, wanted: Sequence[Wanted], fields: list[Field], stored: list[Typing]
    ) -> tuple[str, list[Typing]]:
        """Read the files once: typed on the way if they are as plain as their first rows."""
        guesses = [
            text.quick_labels(field.sql, field.head)
            if each.is_label
            else text.quick_values(field.sql, field.head, field.mark)
            for each, field in zip(wanted, fields, strict=True)
        ]
        try:
            quick = [guess or plain for guess, plain in zip(guesses, stored, strict=True)]
            return self._hold(relation, wanted, quick)
        except InputError as error:
            if not str(error).endswith(text.NOT_PLAIN):
                raise
        return self._hold(relation, wanted, stored)

    def _hold(
        self, relation: str, wanted: Sequence[Wanted], readings: Sequence[Typing]
    ) -> tuple[str, list[Typing]]:
        pairs = list(zip(wanted, readings, strict=True))
        columns = ", ".join(f"{reading.sql} as {each.alias}" for each, reading in pairs)
        held = self.engine.hold(f"select {columns or '1 as one'} from {relation}")
        return held, [replace(reading, sql=each.alias) for each, reading in pairs]

    def _read(self, relation: str, wanted: Wanted, field: Field, stored: Typing) -> Typing:
        if stored.kind is not Kind.TEXT:
            return stored
        cells = Cells(self.engine, relation, stored.sql, wanted.title(self.name))
        if wanted.is_label and field.categories:  # far fewer to look through than the rows
            cells = replace(
                cells, relation=f"(select value as {wanted.alias} from {field.categories})"
            )
        if wanted.is_label:
            return text.read_labels(cells)
        return text.read_values(cells, field.mark, self.spec.date_order)

    def _column(self, relation: str, wanted: Wanted, field: Field, reading: Typing) -> Column:
        sql, kind = reading.sql, reading.kind
        if field.kind is Kind.TEXT and kind is Kind.FLOAT and self._is_whole(relation, sql, field):
            return Column(f"cast({sql} as bigint)", Kind.INTEGER)
        column = Column(sql, kind, reading.doubt or Column.doubt, reading.is_mostly_numbers)
        bits = {"FLOAT": 24, "DOUBLE": 53}.get(field.type)
        return narrowed(self.engine, self.name, relation, wanted, column, bits)

    def _is_whole(self, relation: str, sql: str, field: Field) -> bool:
        fraction = f"{sql} <> floor({sql}) or abs({sql}) >= {EXACT_DOUBLE}"
        query = f"select count({sql}) > 0 and not bool_or({fraction}) from {relation}"
        return not any(map(_is_fraction, field.head)) and bool(self.engine.rows(query)[0][0])

    def _has_empty_rows(self, table: Table, wanted: Sequence[Wanted]) -> bool:
        """Whether some rows are bare separators, as opposed to rows with values missing."""
        empty = " and ".join(f"{each.alias} is null" for each in wanted) or "true"
        if not self.engine.rows(f"select 1 from {table.sql} where {empty} limit 1"):
            return False
        blank = "trim(concat(*columns(*))) = ''"
        return any(
            self.engine.rows(f"select 1 from {part.sql} where {blank} limit 1")
            for part in self.parts
            if part.tidied
        )


def _is_fraction(cell: str) -> bool:
    whole, _, decimals = cell.lstrip("-").partition(".")
    return (
        whole.isdigit() and decimals.isdigit() and len(decimals) != 3 and bool(decimals.strip("0"))
    )


def _find(part: Part, name: str) -> Field:
    if name in part.fields:
        return part.fields[name]
    for each, field in part.fields.items():
        if wording.folded(each) == wording.folded(name):
            return field
    raise InputError(f"{part.name} has no column {wording.quoted(name)}, which other files have.")


def _stored(wanted: Wanted, field: Field) -> Typing:
    """A column in the type that it is stored in, with null for NaN and times in UTC."""
    sql = wanted.alias
    if field.kind is Kind.TEXT and field.type != "VARCHAR":
        sql = f"cast({sql} as varchar)"
    elif field.type in ("DOUBLE", "FLOAT") and field.may_hold_nan:
        sql = f"nullif({sql}, cast('NaN' as {field.type}))"
    elif field.type.startswith(("TIMESTAMP_", "TIMESTAMPTZ_")):
        sql = f"cast({sql} as timestamp)"
    return Typing(sql, field.kind)
