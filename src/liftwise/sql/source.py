"""A source of rows, and the selection of its columns that an analysis reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from liftwise import wording
from liftwise.sql.engine import Engine
from liftwise.sql.executor import fetch
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Schema, Table, alias

#: Given a table, the request that counts its rows. It may leave no row out.
Census = Callable[[Table], Aggregates]


@dataclass(frozen=True)
class Wanted:
    """A column to read. A time is a value that is only ever read as an instant."""

    name: str
    alias: str
    role: Literal["value", "label", "time"]

    def title(self, source: str) -> str:
        return f"{wording.quoted(self.name)} of {source}"


@dataclass(frozen=True)
class Selection:
    """Columns by their exact names, as `Schema.find` gives them. One may have several roles."""

    values: Sequence[str] = ()
    labels: Sequence[str] = ()
    times: Sequence[str] = ()
    #: The user's expressions on these columns, each with its name in messages.
    expressions: Sequence[tuple[str, Formula]] = ()

    def measuring(self, metrics: Sequence[Metric], log: str = "") -> "Selection":
        """With the columns of these metrics; of several event tables, those of the one named."""
        return self.computing(
            [
                (f"the metric {wording.quoted(metric.text)}", side.within(log))
                for metric in metrics
                for side in metric.formulas
            ]
        )

    def filtered_by(self, condition: Formula, option: str = "where") -> "Selection":
        return self.computing([(f"`{option}`", condition.as_flag())])

    def computing(self, expressions: Sequence[tuple[str, Formula]]) -> "Selection":
        slots = [slot for _, formula in expressions for slot in formula.slots()]
        return replace(
            self,
            values=[*self.values, *(slot.column for slot in slots if slot.role != "word")],
            labels=[*self.labels, *(slot.column for slot in slots if slot.role == "word")],
            expressions=[*self.expressions, *expressions],
        )

    @property
    def wanted(self) -> list[Wanted]:
        values = [
            Wanted(name, alias("v", place, name), "value" if name in self.values else "time")
            for place, name in enumerate(dict.fromkeys([*self.values, *self.times]))
        ]
        labels = enumerate(dict.fromkeys(self.labels))
        return values + [Wanted(name, alias("l", place, name), "label") for place, name in labels]


class Source(Schema, ABC):
    """Data whose column names are known. It can be read any number of times."""

    def __init__(self, engine: Engine, name: str, columns: tuple[str, ...]) -> None:
        super().__init__(name, columns, engine.dialect)
        self.engine = engine

    @abstractmethod
    def read(self, selection: Selection) -> Table:
        """The selected columns, typed."""

    def load(self, selection: Selection) -> Table:
        return self._traced(selection, self.read(selection))

    def load_counted(
        self, selection: Selection, census: Census
    ) -> tuple[Table, list[tuple[Any, ...]]]:
        """The table, and the answer to its census, which may share a scan with the loading."""
        table = self.load(selection)
        return table, fetch(census(table))

    def _traced(self, selection: Selection, table: Table) -> Table:
        """Let the executor trace a malformed query to the expression that caused it."""
        self.engine.expressions += [
            (name, partial(_alone, formula, table)) for name, formula in selection.expressions
        ]
        return table


def _alone(formula: Formula, table: Table) -> str:
    return Aggregates(table.first(0), [f"sum({formula.sql(table)})"]).sql
