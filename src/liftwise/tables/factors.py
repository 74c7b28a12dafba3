"""Finds the arms of a factorial test: every combination of several columns' levels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results.factorial import Factor, combinations
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Column, Kind, Table
from liftwise.tables.arms import KEPT, MOST_ARMS, ArmCensus, Arms, arm_key


@dataclass(frozen=True)
class FactorCensus:
    """The censuses of the factors, taken in one scan."""

    factors: Sequence[ArmCensus]

    def request(self, table: Table) -> Aggregates:
        """Its rows are those of the first factor's, with the others' in front."""
        first, others = self.factors[0].request(table), self._columns[1:]
        stored = [table.labels[column].sql for column in others]
        labels = [table.label(column) for column in others]
        return replace(first, by=[*stored, *first.by], values=[*labels, *first.values])

    def read(self, table: Table, census: Sequence[tuple[Any, ...]]) -> Arms:
        count = len(self.factors)
        # Each row as (state, each factor's label, its counts).
        rows = [
            (row[count], (row[2 * count], *row[count + 1 : 2 * count]), row[2 * count + 1 :])
            for row in census
        ]
        by_factor = [
            own.read(table, [(None, state, labels[place], *rest) for state, labels, rest in rows])
            for place, own in enumerate(self.factors)
        ]
        factors = tuple(map(Factor, self._columns, (arms.labels for arms in by_factor)))
        _require_few_cells(factors)
        keys = product(*(map(arm_key, factor.levels) for factor in factors))
        numbers = {key: str(number) for number, key in enumerate(keys)}
        by_cell = [
            (None, state, numbers.get(tuple(arm_key(label or "") for label in labels)), *rest)
            for state, labels, rest in rows
        ]
        names = dict(zip(numbers.values(), combinations(factors), strict=True))
        filled = {number for _, state, number, *_ in by_cell if state == KEPT}
        _require_every_cell([name for number, name in names.items() if number not in filled])

        # The cell's number is read as one more column, so that its rows are accounted for as usual.
        cell = Column(_cell_number(by_factor), Kind.INTEGER)
        numbered = replace(table, labels={**table.labels, self._columns[0]: cell})
        arms = replace(self.factors[0], control="0").read(numbered, by_cell)
        left_out = {
            why: Counter({names.get(number, ""): lost for number, lost in by_number.items()})
            for why, by_number in arms.left_out.items()
        }
        spellings = [
            note for own in by_factor for note in own.notes if note.startswith("The labels")
        ]
        return replace(
            arms,
            labels=tuple(names.values()),
            sql=cell.sql,
            left_out=left_out,
            notes=(*arms.notes, *spellings),
            factors=factors,
        )

    @property
    def _columns(self) -> list[str]:
        return [str(census.column) for census in self.factors]


def _cell_number(factors: Sequence[Arms]) -> str:
    sql = factors[0].sql
    for factor in factors[1:]:
        sql = f"({sql} * {len(factor.labels)} + {factor.sql})"
    return sql


def _require_few_cells(factors: Sequence[Factor]) -> None:
    if (cells := math.prod(len(factor.levels) for factor in factors)) > MOST_ARMS:
        raise InputError(
            f"The columns in `arm` make {cells:,} combinations; the limit is {MOST_ARMS}."
        )


def _require_every_cell(empty: Sequence[str]) -> None:
    if empty:
        raise InputError(
            f"No row has {wording.examples(empty)}. A factorial test needs every combination of "
            "its factors. Leave a stray label out with `where`; or, to compare the combinations "
            "that were run, give `arm` one column that names them."
        )
