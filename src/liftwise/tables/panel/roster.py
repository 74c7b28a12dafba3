"""A panel's units, and what their rows say about when they went live."""

from dataclasses import dataclass

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import DAY
from liftwise.stats.arrays import Array
from liftwise.tables.panel.cells import CellIndex, Cells
from liftwise.tables.panel.timeline import Axis


@dataclass(frozen=True)
class Roster:
    """Times are positions on the time axis, and NaN where a unit has none."""

    names: Array
    #: The first and last periods in which `treated` is 1, and the last in which it is 0.
    first_live: Array
    last_live: Array
    last_idle: Array
    start: Array | None


def list_units(cells: Cells, index: CellIndex, start: str | None, zero: float | None) -> Roster:
    """`cells.extremes` are those of the `start` column if there is one, else of `treated`."""
    names, unknown = cells.names, np.full(len(cells.names), np.nan)
    if cells.extremes is None:
        return Roster(names, unknown, unknown, unknown, None)
    low, high = cells.extremes
    if start:
        first, last = np.fmin.reduce(low, axis=1), np.fmax.reduce(high, axis=1)
        if (varying := first < last).any():
            raise InputError(
                f"Column {wording.quoted(start)} gives several launches for "
                f"{some(names[varying])}. `start` must be the same in all of a unit's rows."
            )
        first[first == np.inf] = np.nan
        if zero is not None and (first == zero).any() and _means_never(zero, first, index, start):
            first[first == zero] = np.nan
        return Roster(names, unknown, unknown, unknown, first)

    for state in (high, low):
        if (odd := (state != 0) & (state != 1) & ~np.isnan(state)).any():
            raise InputError(
                f"`treated` must be 0 or 1, but is {state[odd][0]:g} or the like for "
                f"{some(names[odd.any(axis=1)])}. If it holds launch times, give it as `start`."
            )
    _require_one_stretch(high, names)

    def earliest(marked: Array, times: Array) -> Array:
        return np.where(marked.any(axis=1), times[marked.argmax(axis=1)], np.nan)

    last_live, last_idle = (
        earliest(marked[:, ::-1], index.firsts[::-1]) for marked in (high == 1, low == 0)
    )
    return Roster(names, earliest(high == 1, index.firsts), last_live, last_idle, None)


def _require_one_stretch(live: Array, names: Array) -> None:
    """One pause may be an outage. A unit that comes on three times is being switched."""
    stops = (live[:, :-1] == 1) & (live[:, 1:] != 1)
    names, live = names[stops.any(axis=1)], live[stops.any(axis=1)]
    units, periods = np.nonzero(~np.isnan(live))
    is_on = live[units, periods] == 1
    comes_on = is_on & ~np.append(False, is_on[:-1] & (np.diff(units) == 0))
    if (switched := np.bincount(units[comes_on], minlength=len(names)) > 2).any():
        raise InputError(
            f"Treatment goes on and off repeatedly for {some(names[switched])}, so this is no "
            "rollout. Read it with switchback."
        )


def _means_never(zero: float, launches: Array, index: CellIndex, column: str) -> bool:
    """Whether a launch of 0 stands for never, where there may also be a period 0."""
    first, last = index.firsts[[0, -1]]
    if not first <= zero <= last:
        return True
    where = f"0 in column {wording.quoted(column)}"
    if (np.isnan(launches) | (launches > last)).any():
        evidence = "there is such a period, and other units have no launch"
        presumption = Presumption("start", f"that {where} is a launch in period 0", evidence)
        index.table.engine.presumptions.append(presumption)
        return False
    if first < zero:
        raise InputError(
            f"The {where} could be a launch in period 0, or mean never. If it means never, leave "
            "it empty. If it is a launch, give `treated` as a condition in place of `start`, such "
            'as "week >= launch_week".'
        )
    evidence = "no period comes before 0, and nothing else in the column means never"
    index.table.engine.presumptions.append(Presumption("start", f"that {where} is never", evidence))
    return True


def first_launch(axis: Axis, unit: str, keep: str, marker: str, *, is_flag: bool) -> float | None:
    """The earliest launch that has rows before it. `marker` is the SQL of `treated` or `start`."""
    table, time = axis.table, axis.sql
    launch = f"case when {marker} = 1 then {time} end" if is_flag else marker
    firsts = {"launch": f"min({launch})", "earliest": f"min({time})"}
    units = table.where(keep).select(firsts, by=[table.labels[unit].sql])
    (first,) = fetch_totals(units.where("launch > earliest"), "min(launch)")
    if first is None:
        return None
    # The first treated row comes a little after the launch itself.
    return float(first // DAY * DAY if is_flag else first)


def some(names: Array, noun: str = "unit") -> str:
    """A count of units, and the first few by name."""
    return f"{wording.counted(len(names), noun)} ({wording.examples(names)})"
