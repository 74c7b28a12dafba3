"""The column that says who took the change up, as a share of each metric's denominator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.sql.executor import fetch, hold
from liftwise.sql.expressions.formulas import Aggregate, Formula
from liftwise.sql.expressions.metrics import parse_metrics
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Selection
from liftwise.sql.table import Schema, alias
from liftwise.tables.assignment import Assignments
from liftwise.tables.units import ARM, UNIT_ID, Measure, UnitTable

TOOK = "took"
#: In `took`, the name of the exposure log with its attributes.
EXPOSURES = "exposures"


@dataclass(frozen=True)
class Uptake:
    """The option `took`: a 0 or 1 for each row or, if it has aggregates, for each unit."""

    text: str
    of_unit: Formula
    of_row: Formula | None

    @classmethod
    def parse(cls, text: str, sources: Schema | Mapping[str, Schema]) -> Self:
        (metric,) = parse_metrics([f"{TOOK}={text}"], sources, TOOK)
        if metric.form == "units":
            return cls(text, metric.numerator, None)
        if metric.form != "rows":
            raise InputError(
                f"`took` must be 0 or 1, such as used_feature or clicks > 0; "
                f"{wording.quoted(text)} is a {metric.form}."
            )
        total = metric.numerator.aggregates[0]
        any_row = Aggregate("max", total.argument, source=total.source)
        return cls(text, Formula((any_row,)), total.argument)

    @classmethod
    def parse_for_logs(cls, text: str, exposures: Schema, events: Mapping[str, Schema]) -> Self:
        """Of the events in a unit's window, unless only the exposures have its columns."""
        try:
            of_exposures = cls.parse(text, {EXPOSURES: exposures})
        except InputError:
            return cls.parse(text, events)
        try:
            of_events = cls.parse(text, events)
        except InputError:
            return of_exposures
        if columns := of_events.of_unit.columns:
            raise InputError(
                f"Both logs have {wording.examples(columns)}, so `took` must name its table, as in "
                f"{EXPOSURES}.{columns[0]} or {next(iter(events))}.{columns[0]}."
            )
        return of_events

    @property
    def is_of_exposures(self) -> bool:
        return any(part.source == EXPOSURES for part in self.of_unit.aggregates)

    def beside(self, roster: Relation, assigned: Assignments) -> Relation:
        """The roster, with whether any of a unit's exposures says that it took the change up."""
        identity, columns = assigned.of_row[UNIT_ID], self.of_rows(assigned, [], is_grouped=True)[1]
        by_unit = assigned.rows.select({"taker_id": identity} | columns, by=[identity])
        joined = f"{roster.sql} r join {by_unit.sql} t on taker_id = {UNIT_ID}"
        return hold(roster.query(f"select r.*, {TOOK} from {joined}"))

    def selecting(self, selection: Selection, log: str = "") -> Selection:
        return selection.computing([("`took`", self.of_unit.within(log))])

    def of_rows(
        self, assigned: Assignments, measures: Sequence[Measure], *, is_grouped: bool
    ) -> tuple[list[Measure], dict[str, str]]:
        """The measures with their uptake, and the unit table's columns for it."""
        rows, marked = assigned.rows, []
        of_unit = self.of_unit.grouped(rows) if is_grouped else self.of_unit.sql(rows)
        if is_grouped and not self.of_row:
            values = {ARM: assigned.of_group[ARM], TOOK: of_unit}
            self.require_binary(rows.select(values, by=[assigned.of_row[UNIT_ID]]))
        else:
            self.require_binary(rows.select({ARM: assigned.arms.sql, TOOK: self.of_unit.sql(rows)}))

        columns = {TOOK: f"coalesce({of_unit}, 0)"}
        for place, measure in enumerate(measures):
            metric, column = measure.metric, TOOK
            # An average over a cluster's rows is moved by the share of them that took it up.
            if is_grouped and self.of_row and metric.is_per_row and metric.denominator:
                column, weight = alias(TOOK, place, metric.name), metric.denominator.sql(rows)
                taken = f"sum({weight} * {self.of_row.sql(rows)})"
                columns[column] = f"coalesce({rows.dialect.divide(taken, f'sum({weight})')}, 0)"
            marked.append(with_uptake(measure, column))
        return marked, columns

    def require_binary_in(self, units: UnitTable) -> None:
        for column in dict.fromkeys(measure.uptake for measure in units.measures if measure.uptake):
            self.require_binary(units.select({ARM: ARM, TOOK: column}))

    def require_binary(self, values: Relation) -> None:
        """Of a relation of arms and values. Blanks are zeros only in arms that write no zero."""
        tallies = [
            f"max(case when {TOOK} <> 0 and {TOOK} <> 1 then {TOOK} end)",
            f"count(*) - count({TOOK})",
            f"count(case when {TOOK} = 0 then 1 end)",
        ]
        by_arm, name = fetch(Aggregates(values, tallies, by=[ARM])), wording.quoted(self.text)
        if others := [other for _, other, _, _ in by_arm if other is not None]:
            raise InputError(
                f"`took` must be 0 or 1, but {name} has values such as {max(others):g}. Write a "
                f"condition, such as {wording.setting(TOOK, f'{self._operand} > 0')}."
            )
        if any(blanks and zeros for _, _, blanks, zeros in by_arm):
            raise InputError(
                f"{name} in `took` has blanks as well as zeros, so a blank may mean unknown. If it "
                f"means no, write {wording.setting(TOOK, f'coalesce({self._operand}, 0)')}."
            )
        if any(blanks for _, _, blanks, _ in by_arm):
            presumed, evidence = f"that a blank in {name} means no", "no arm with blanks has a zero"
            values.engine.presumptions.append(Presumption(TOOK, presumed, evidence))

    @property
    def _operand(self) -> str:
        is_column = self.of_unit.columns == [self.text] and not self.text.isidentifier()
        return f'"{self.text}"' if is_column else self.text


def with_uptake(measure: Measure, column: str) -> Measure:
    """A quantile's effect is no average of the units' effects, so it cannot be scaled up."""
    return measure if measure.metric.form == "quantile" else replace(measure, uptake=column)
