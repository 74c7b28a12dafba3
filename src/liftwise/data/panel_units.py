"""A panel's units, numbered, with what their rows say about when they went live."""

from dataclasses import dataclass

import numpy as np

from liftwise import wording
from liftwise.data.engine import to_matrix
from liftwise.data.formulas import Formula
from liftwise.data.panel_time import Axis
from liftwise.errors import InputError
from liftwise.stats.arrays import Array


@dataclass(frozen=True)
class Roster:
    """Times are positions on the time axis, and NaN where a unit has none."""

    #: Something to select unit_id and unit_number from.
    sql: str
    names: Array
    earliest: float
    #: The first and last times at which the `treated` column is 1, and the last at which it is 0.
    first_live: Array
    last_live: Array
    last_idle: Array
    start: Array | None


def list_units(axis: Axis, unit: str, keep: str, live: Formula | None, start: str | None) -> Roster:
    table, time = axis.table, axis.sql
    facts = {"earliest": f"min({time})"}
    if live:
        state = live.sql(table)
        facts |= {
            "first_live": f"min(case when {state} = 1 then {time} end)",
            "last_live": f"max(case when {state} = 1 then {time} end)",
            "last_idle": f"max(case when {state} = 0 then {time} end)",
            "odd_flag": f"max(case when {state} not in (0, 1) then {state} end)",
        }
    if start:
        launch = axis.launch_sql(start)
        facts |= {"first_start": f"min({launch})", "last_start": f"max({launch})"}
    column = table.labels[unit].sql
    relation = table.engine.hold(
        f"select {column} as unit_id, row_number() over (order by {column}) - 1 as unit_number, "
        f"{table.label(unit)} as unit_name, "
        + ", ".join(f"{sql} as {name}" for name, sql in facts.items())
        + f" from {table.sql} as t where {keep} group by {column}"
    )
    query = f"select unit_name, unit_number, {', '.join(facts)} from {relation} as u"
    batches = list(table.engine.batches(query))
    numbers, *columns = np.concatenate(
        [to_matrix(each.drop_columns("unit_name")) for each in batches]
    ).T
    order = np.argsort(numbers)
    names = np.concatenate([each.column(0).to_numpy(zero_copy_only=False) for each in batches])[
        order
    ]
    found = {name: column[order] for name, column in zip(facts, columns, strict=True)}
    unknown = np.full(len(names), np.nan)

    if len(odd := np.flatnonzero(~np.isnan(found.get("odd_flag", unknown)))):
        raise InputError(
            f"`treated` must be 0 or 1, but is {found['odd_flag'][odd[0]]:g} or the like for "
            f"{some(names[odd])}. If it holds launch times, give it as `start`."
        )
    if start and (varying := found["first_start"] < found["last_start"]).any():
        raise InputError(
            f"Column {wording.quoted(start)} gives several launches for {some(names[varying])}. "
            "`start` must be the same in all of a unit's rows."
        )
    times = {name: found.get(name, unknown) for name in ("first_live", "last_live", "last_idle")}
    earliest = float(found["earliest"].min())
    return Roster(relation, names, earliest, start=found.get("first_start"), **times)


def some(names: Array, noun: str = "unit") -> str:
    """A count of units, and the first few by name."""
    return f"{wording.counted(len(names), noun)} ({wording.examples(names)})"
