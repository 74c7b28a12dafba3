"""A user's expression as SQL with holes, which a loaded table fills."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from liftwise.sql.dialect import Dialect, flag
from liftwise.sql.instants import among_dates, as_moment, instant
from liftwise.sql.table import Kind, Table

Role = Literal[
    "number", "numeric", "condition", "value", "word", "spelling", "to_integer", "to_double"
]
Function = Literal["sum", "count", "count_distinct", "avg", "min", "max", "funnel"]
#: In a metric of events: the time from the opening of the unit's window, with its fraction.
DAYS_SINCE_EXPOSURE = "days_since_exposure"
_TIMES = (Kind.DATE, Kind.TIMESTAMP)


@dataclass(frozen=True)
class Slot:
    """A column, and the role in which the expression reads it."""

    column: str
    role: Role
    #: Which of several event tables holds it.
    source: str = ""

    @property
    def is_label(self) -> bool:
        return self.role in ("word", "spelling")

    @property
    def slots(self) -> tuple["Slot", ...]:
        return (self,)

    def sql(self, table: Table) -> str:
        if self.role == "word":
            return table.word(self.column)
        if self.role == "spelling":  # a stored fraction has none, and is compared as a number
            label = table.labels[self.column]
            return label.sql if label.kind is Kind.FLOAT else table.label(self.column)
        column = table.values[self.column]
        if self.role == "value" or (self.role.startswith("to_") and column.kind is Kind.TEXT):
            return column.sql
        if self.role == "to_integer" and column.kind is Kind.FLOAT:
            return table.dialect.rounded(table.number(self.column))
        if self.role.startswith("to_"):
            return table.numeric(self.column)
        readers = {"number": table.number, "numeric": table.numeric, "condition": table.condition}
        return readers[self.role](self.column)


@dataclass(frozen=True)
class Difference(Slot):
    """A column less another. That of two times is in seconds."""

    less: str = ""

    @property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(Slot(name, self.role, self.source) for name in (self.column, self.less))

    def sql(self, table: Table) -> str:
        if all(table.values[slot.column].kind in _TIMES for slot in self.slots):
            elapsed = f"({table.instant(self.column)} - {table.instant(self.less)})"
            return table.dialect.divide(elapsed, "1000000")
        return f"({table.number(self.column)} - {table.number(self.less)})"


@dataclass(frozen=True)
class Moment(Slot):
    """A time that was typed with its zone, as the column that it is compared with needs it."""

    text: str = ""

    def sql(self, table: Table) -> str:
        kind, dialect = table.values[self.column].kind, table.dialect
        if kind not in _TIMES:
            return dialect.string(self.text)
        return utc_literal((among_dates if kind is Kind.DATE else instant)(self.text), dialect)


@dataclass(frozen=True)
class Elapsed(Slot):
    """The days since exposure, which is no column of the source, and is given to timed events."""

    @property
    def slots(self) -> tuple[Slot, ...]:
        return ()

    def sql(self, table: Table) -> str:
        return DAYS_SINCE_EXPOSURE


def as_if_timed(table: Table) -> Table:
    """A table on which any formula can be tried, though its events have no exposure yet."""
    return table.with_columns({DAYS_SINCE_EXPOSURE: table.dialect.double("1")})


def utc_literal(microseconds: int, dialect: Dialect) -> str:
    return dialect.timestamp(f"'{as_moment(microseconds).replace(tzinfo=None)}'")


@dataclass(frozen=True)
class Aggregate:
    """A total, count or extreme over one unit's rows."""

    function: Function
    argument: "Formula | None"
    condition: "Formula | None" = None
    source: str = ""
    #: For a funnel, the count of the events that fit each step.
    steps: tuple["Aggregate", ...] = ()
    #: If it has conditions on the days since exposure, the same without them, for the time before.
    on_any_day: "Aggregate | None" = None

    @property
    def formulas(self) -> list["Formula"]:
        own = [formula for formula in (self.argument, self.condition) if formula]
        return own + [formula for step in self.steps for formula in step.formulas]

    def over_rows(self, table: Table, within: str | None = None) -> str:
        """As an aggregate of the rows in a group, or of those that also meet `within`."""
        value = self.argument.sql(table) if self.argument else "1"
        if self.condition:
            otherwise = " else 0" if self.function == "sum" else ""
            value = f"case when {self.condition.sql(table)} then {value}{otherwise} end"
        if within:  # not FILTER, for which DuckDB's memory grows as the square of their number
            value = f"case when {within} then {value} end"
        call = "count(distinct " if self.function == "count_distinct" else f"{self.function}("
        return f"{call}{value})"

    def over_one_row(self, table: Table) -> str:
        """The same for a unit that is a single row, which needs no grouping."""
        value = self.argument.sql(table) if self.argument else "1"
        if self.argument and self.function.startswith("count"):
            value = flag(f"{value} is not null")
        if not self.condition:
            return value
        otherwise = " else 0" if self.is_zero_without_rows else ""
        return f"case when {self.condition.sql(table)} then {value}{otherwise} end"

    @property
    def is_zero_without_rows(self) -> bool:
        return self.function in ("sum", "count", "count_distinct")


@dataclass(frozen=True)
class Formula:
    parts: tuple[str | Slot | Aggregate, ...]

    def sql(self, table: Table) -> str:
        """The expression on one row of the table."""
        return self.filled(table, lambda aggregate: aggregate.over_one_row(table))

    def grouped(self, table: Table) -> str:
        """The expression on a group of the table's rows."""
        return self.filled(table, lambda aggregate: aggregate.over_rows(table))

    def filled(self, table: Table, aggregate_sql: Callable[[Aggregate], str]) -> str:
        def fill(part: str | Slot | Aggregate) -> str:
            if isinstance(part, Aggregate):
                return table.dialect.double(aggregate_sql(part))
            return part.sql(table) if isinstance(part, Slot) else part

        text = "".join(map(fill, self.parts))
        return text if len(self.parts) == 1 and not isinstance(self.parts[0], str) else f"({text})"

    def as_flag(self) -> "Formula":
        """A condition as 1 where it holds, and 0 where it does not or is unknown."""
        return Formula(("case when ", *self.parts, " then 1 else 0 end"))

    def within(self, source: str) -> "Formula":
        """The expression with null for whatever it takes from other event tables."""
        parts: list[str | Slot | Aggregate] = []
        for part in self.parts:
            if isinstance(part, Aggregate) and part.steps:  # only its columns matter here
                own = [step for step in part.steps if step.source == source]
                parts += ["(0", *(piece for step in own for piece in (" + ", step)), ")"]
            else:
                is_own = isinstance(part, str) or part.source == source
                parts.append(part if is_own else "cast(null as float)")
        return Formula(tuple(parts))

    @property
    def aggregates(self) -> list[Aggregate]:
        return [part for part in self.parts if isinstance(part, Aggregate)]

    def holes(self) -> Iterator[Slot | Aggregate]:
        """At any depth."""
        for part in self.parts:
            if not isinstance(part, str):
                yield part
            if isinstance(part, Aggregate):
                yield from part.steps
                for inner in part.formulas:
                    yield from inner.holes()

    def slots(self) -> Iterator[Slot]:
        return (slot for hole in self.holes() if isinstance(hole, Slot) for slot in hole.slots)

    @property
    def sources(self) -> set[str]:
        """The event tables that it reads."""
        return {hole.source for hole in self.holes()} - {""}

    @property
    def reads_elapsed(self) -> bool:
        return any(isinstance(hole, Elapsed) for hole in self.holes())

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(slot.column for slot in self.slots()))


@dataclass(frozen=True)
class Parsed:
    """An expression split at its top: a quantile of it, a division, or neither."""

    numerator: Formula
    denominator: Formula | None = None
    denominator_text: str | None = None
    quantile: float | None = None
    is_rescaled: bool = False
