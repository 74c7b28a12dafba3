"""Counts the units that were left out, beside those that were kept."""

import numpy as np

from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch
from liftwise.sql.instants import HOUR, floored
from liftwise.sql.requests import Aggregates
from liftwise.tables.arms import FAILED_WHERE, NO_UNIT
from liftwise.tables.assignment import Assignments
from liftwise.tables.units import ARM, STRATUM, UNIT_ID, Exclusions


def count_exclusions(
    assigned: Assignments, *, row_is: str | None, time: str | None = None, untimed: int = 0
) -> Exclusions | None:
    """`row_is` gives the number of units that a row stands for, unless units have several rows.

    `untimed` units are known to lack a `time`.
    """
    arms, table = assigned.arms, assigned.table
    lost = [arms.left_out[why].get(arm) for why in (FAILED_WHERE, NO_UNIT) for arm in arms.labels]
    if len(arms.labels) < 2 or not (any(lost) or untimed):
        return None
    when = table.instant(time) if time else "0"
    columns = {
        ARM: arms.sql,
        STRATUM: assigned.of_row.get(STRATUM, "0"),
        "first_seen": when,
        "is_kept": flag(f"{arms.usable} and {when} is not null"),
        "size": row_is or "0",
        UNIT_ID: assigned.of_row.get(UNIT_ID, "0"),
    }
    units = table.where(f"{arms.in_test} and {arms.sql} is not null").select(columns)
    if assigned.unit:
        # A unit is lost only if all its rows are. Rows without an id stay apart by arm and stratum.
        nameless = [f"case when {UNIT_ID} is null then {name} end" for name in (ARM, STRATUM)]
        merged = {name: f"min({name})" for name in (ARM, STRATUM, "first_seen")}
        merged["is_kept"] = "max(is_kept)"
        merged["size"] = f"case when {UNIT_ID} is null then sum(size) else 1 end"
        units = units.select(merged, by=[UNIT_ID, *nameless])
    by = [STRATUM, floored("first_seen", HOUR), ARM, "is_kept"]
    rows = np.array(fetch(Aggregates(units, ["sum(size)"], by)), dtype=float)
    cells, place = np.unique(np.nan_to_num(rows[:, :2], nan=np.inf), axis=0, return_inverse=True)
    counts = np.zeros((2, len(cells), len(arms.labels)))
    index = rows[:, 3].astype(int), place.ravel(), rows[:, 2].astype(int)
    np.add.at(counts, index, np.nan_to_num(rows[:, 4]))
    hours = np.where(np.isinf(cells[:, 1]), np.nan, cells[:, 1])
    return Exclusions(cells[:, 0], hours, kept=counts[1], lost=counts[0])
