"""A source of rows, and the typed table that is loaded from it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.engine import Engine


class Kind(Enum):
    INTEGER = auto()
    FLOAT = auto()  # decimals too
    BOOLEAN = auto()
    TEXT = auto()
    DATE = auto()
    TIMESTAMP = auto()


@dataclass(frozen=True)
class Column:
    #: A plain identifier that selects the column from `Table.sql`. Missing values are null.
    sql: str
    kind: Kind
    #: For text that is neither numbers nor dates, why not: a count and examples.
    doubt: str = "it holds text"
    #: Text that was meant as numbers, which a few stray values spoil. It is not categories.
    is_mostly_numbers: bool = False


@dataclass(frozen=True)
class Table:
    """The columns that an analysis asked for, and the SQL that reads each in a given role."""

    engine: Engine
    name: str
    #: What follows FROM: an identifier, or a query in parentheses. It needs an alias.
    sql: str
    values: Mapping[str, Column]
    #: Ids, arms and other names. Text is trimmed, never read as a number, and null if blank.
    labels: Mapping[str, Column]
    notes: tuple[str, ...] = ()

    def number(self, name: str) -> str:
        """The column as doubles."""
        return self.engine.dialect.double(self.numeric(name))

    def numeric(self, name: str) -> str:
        """The column as numbers of its own type, so that long integers stay exact."""
        column = self.values[name]
        if column.kind is Kind.BOOLEAN:
            return f"cast({column.sql} as integer)"
        if column.kind not in (Kind.INTEGER, Kind.FLOAT):
            raise self._unfit(name, "numbers")
        return column.sql

    def condition(self, name: str) -> str:
        column = self.values[name]
        return column.sql if column.kind is Kind.BOOLEAN else f"({self.numeric(name)} <> 0)"

    def instant(self, name: str) -> str:
        """The column as microseconds since 1970, UTC."""
        column = self.values[name]
        if column.kind not in (Kind.DATE, Kind.TIMESTAMP):
            raise self._unfit(name, "dates or times")
        return self.engine.dialect.microseconds(column.sql)

    def label(self, name: str) -> str:
        """A label column as text, the same in every engine: 7.0 is 7 and TRUE is true."""
        column, text = self.labels[name], self.engine.dialect.text
        if column.kind is Kind.TEXT:
            return column.sql
        if column.kind is not Kind.FLOAT:
            return text(column.sql)
        whole = f"{column.sql} = floor({column.sql}) and abs({column.sql}) < 9e18"
        as_integer = text(f"cast({column.sql} as bigint)")
        return f"case when {whole} then {as_integer} else {text(column.sql)} end"

    def _unfit(self, name: str, wanted: str) -> InputError:
        column = self.values[name]
        found = {Kind.TEXT: column.doubt, Kind.DATE: "it holds dates"}.get(
            column.kind, "it holds times" if column.kind is Kind.TIMESTAMP else "it holds numbers"
        )
        return InputError(
            f"Column {wording.quoted(name)} of {self.name} must hold {wanted}, but {found}."
        )


class Source(ABC):
    """Data whose column names are known, but which has not been read."""

    engine: Engine
    #: How messages refer to it: a file name, a table name or "the data".
    name: str
    columns: tuple[str, ...]

    @abstractmethod
    def load(self, *, values: Iterable[str] = (), labels: Iterable[str] = ()) -> Table:
        """The named columns, typed. Names are exact, as `find` gives them; one may be in both."""

    def match(self, name: str) -> str | None:
        """The column with this name, despite case and spaces; user_id also finds "User Id"."""
        if name in self.columns:
            return name
        wanted = wording.folded(name)
        matches = [each for each in self.columns if wording.folded(each) == wanted] or [
            each for each in self.columns if wording.folded(each) == wanted.replace("_", " ")
        ]
        if len(matches) > 1:
            raise InputError(
                f"{wording.quoted(name)} could be {wording.examples(matches)} in {self.name}. "
                "Type the name exactly."
            )
        return matches[0] if matches else None

    def find(self, name: str, option: str) -> str:
        """The column that an option names."""
        found = self.match(name)
        if found is None:
            raise InputError(
                f"There is no column {wording.quoted(name)} in {self.name}, as `{option}` needs. "
                + wording.suggestion(name, self.columns)
            )
        return found


def alias(role: str, place: int, name: str) -> str:
    """An identifier that is safe in every engine, yet recognisable in --show-sql."""
    return f"{role}{place}_{re.sub('[^a-z0-9]+', '_', name.lower())[:30]}".rstrip("_")
