"""What a panel says of its units: covariates, strata, clusters and treatment cells."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.did import DidSpec
from liftwise.sql.executor import fetch
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Kind, Table
from liftwise.stats.arrays import Array
from liftwise.tables.arms import arm_key
from liftwise.tables.panel.cells import CellIndex
from liftwise.tables.panel.roster import some

MOST_CATEGORIES = 50
#: What a column of treatment cells calls the units that are in none.
NO_CELL = ("", "control", "holdout", "none", "0")


@dataclass(frozen=True)
class Attributes:
    """Numbers are units x periods. Labels are one for each unit, and "" where it has none."""

    numbers: Mapping[str, Array] = field(default_factory=dict)
    categories: Mapping[str, Array] = field(default_factory=dict)
    strata: Mapping[str, Array] = field(default_factory=dict)
    clusters: Array | None = None
    arms: Array | None = None


def is_category(covariate: Metric, table: Table) -> bool:
    """Whether the covariate is a column of words."""
    columns = [table.values.get(name) for name in covariate.columns]
    return covariate.is_per_row and all(
        column and column.kind is Kind.TEXT and not (column.is_mostly_numbers or column.as_number)
        for column in columns
    )


def read_attributes(
    index: CellIndex,
    names: Array,
    spec: DidSpec,
    numbers: Mapping[str, Array],
    categories: Sequence[str],
) -> Attributes:
    table = index.table

    def labels(column: str, option: str) -> Array:
        sql = table.values[column].sql if option == "covariates" else table.label(column)
        return _label_of_each(index, names, sql, column, option)

    words = {column: labels(column, "covariates") for column in categories}
    for column, values in words.items():
        if (count := len(set(values))) > MOST_CATEGORIES:
            raise InputError(
                f"The covariate {wording.quoted(column)} has {count:,} different values, and the "
                f"limit is {MOST_CATEGORIES}. Give it in `strata`."
            )
    return Attributes(
        numbers,
        words,
        {column: labels(column, "strata") for column in spec.strata},
        labels(spec.cluster, "cluster") if spec.cluster else None,
        labels(spec.arm, "arm") if spec.arm else None,
    )


def _label_of_each(index: CellIndex, names: Array, sql: str, column: str, option: str) -> Array:
    """Blank rows say nothing, and labels that differ only in case or typing are one."""
    table = index.table
    rows = table.where(f"{index.keep} and {sql} is not null")
    pairs = fetch(Aggregates(rows, [], [table.label(index.unit), sql]))
    spelling: dict[str, str] = {}
    usual = {
        label: spelling.setdefault(arm_key(label), label)
        for label in sorted({label for _, label in pairs})
    }
    by_unit = defaultdict(set)
    for unit, label in pairs:
        by_unit[unit].add(usual[label])
    if option == "arm":  # a unit may be called a control until its launch
        for own in by_unit.values():
            if cells := {label for label in own if arm_key(label) not in NO_CELL}:
                own &= cells
    if varying := [name for name in names if len(by_unit[name]) > 1]:
        raise InputError(
            f"Column {wording.quoted(column)} has several values for {some(np.array(varying))}, "
            f"such as {wording.examples(sorted(by_unit[varying[0]]), 2)}. For `{option}` it must "
            "be the same in all of a unit's rows."
        )
    return np.array([min(by_unit[name], default="") for name in names], object)
