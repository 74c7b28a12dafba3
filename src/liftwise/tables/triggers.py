"""The option `trigger`: only the units that met a condition count.

The others stay in the unit table without a value, for the checks and for the overall effect.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_totals
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import parse_filter
from liftwise.sql.source import Selection
from liftwise.sql.table import Schema
from liftwise.tables.assignment import Assignments
from liftwise.tables.filters import EXPOSURES, log_condition
from liftwise.tables.subsets import with_counts
from liftwise.tables.units import TRIGGERED, UnitTable


@dataclass(frozen=True)
class Trigger:
    #: The event log whose rows it is about, or else the table that assigns the units.
    log: str
    condition: Formula

    @classmethod
    def of_rows(cls, text: str, source: Schema) -> Self:
        return cls(EXPOSURES, parse_filter(text, source, "trigger"))

    @classmethod
    def of_logs(cls, text: str, exposures: Schema, events: Mapping[str, Schema]) -> Self:
        return cls(*log_condition(text, "trigger", exposures, events))

    def selecting(self, selection: Selection, log: str = EXPOSURES) -> Selection:
        return selection.filtered_by(self.condition, "trigger") if log == self.log else selection

    def marking(self, assigned: Assignments) -> Assignments:
        """Without times, a unit is triggered by any of its rows, and all of them count."""
        met = flag(self.condition.sql(assigned.table))
        return replace(
            assigned,
            of_row={**assigned.of_row, TRIGGERED: met},
            of_group={**assigned.of_group, TRIGGERED: f"max({met})"},
        )


def among_triggered(units: UnitTable) -> UnitTable:
    """For a plain table, whose measures are so far those of all units."""
    if not units.is_triggered:
        return units
    counted, columns, measures = f"{TRIGGERED} = 1", {}, []
    for whole in units.measures:
        measure = replace(whole, counted=counted, whole=whole)
        if not whole.row_values:
            measure = replace(measure, numerator=f"triggered_{whole.numerator}")
            columns[measure.numerator] = f"case when {counted} then {whole.numerator} end"
        measures.append(measure)
    units = units.with_columns(columns) if columns else units
    return noting_trigger(with_counts(replace(units, measures=tuple(measures))))


def noting_trigger(units: UnitTable, log: str | None = None, *, so_far: bool = False) -> UnitTable:
    """From logs, `log` names the one that was searched. In events `so_far`, it may be to come."""
    (count,) = fetch_totals(units, f"sum({TRIGGERED})")
    if not (count or so_far):
        raise InputError(
            "No unit met `trigger`. Check its spelling, and that `where` keeps those rows."
        )
    where, since = (f" in {log} within a window", ", from that moment on") if log else ("", "")
    return units.noting(
        f"{int(count):,} of {wording.counted(units.size, 'unit')} "
        f"({wording.percent(count / units.size)}) met `trigger`{where}. Metrics count only such "
        f"units{since}; sizes count them all."
    )
