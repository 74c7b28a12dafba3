"""The roster of an exposure log: each unit's first exposure, and the time that counts for it."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec, as_timedelta
from liftwise.sql.dialect import flag
from liftwise.sql.engine import Engine
from liftwise.sql.instants import DAY, MICROSECOND, floored, instant, spelled
from liftwise.stats.counts import change_points
from liftwise.tables.assignment import Described, shared_by_rows
from liftwise.tables.units import ARM, SEVERAL, STRATUM, UNIT_ID, UnitTable

EXPOSED = "exposed_at"
_HOUR = DAY // 24


@dataclass(frozen=True)
class Clock:
    """The times that bound an analysis of logs, in microseconds."""

    until: int
    window: int | None
    features_before: int | None

    @classmethod
    def of(cls, spec: UnitSpec, last_seen: int) -> "Clock":
        return cls(
            instant(spec.until) if spec.until else (last_seen // DAY + 1) * DAY,
            as_timedelta(str(spec.window)) // MICROSECOND if spec.window else None,
            instant(spec.features_before) if spec.features_before else None,
        )


def first_exposures(described: Described, time: str, until: object) -> str:
    """One row a unit. Its arm is judged on all exposures before `until`, the rest on the first."""
    table, traits = described.table, {trait.column: trait for trait in described.traits}
    when, identity = table.instant(time), traits.pop(UNIT_ID).row
    rows = f"from {table.sql} t where {described.arms.usable}"
    arm = traits.pop(ARM).row
    if until:  # after the test, everyone may have been moved to the winner
        arm = f"case when {when} < {instant(until)} then {arm} end"
    first = (
        f"select {identity} as {UNIT_ID}, {shared_by_rows(arm, str(SEVERAL))} as {ARM}, "
        f"min({when}) as {EXPOSED} {rows} group by {identity}"
    )
    if not traits:
        return table.engine.hold(first)
    others = ", ".join(f"{trait.group} as {trait.column}" for trait in traits.values())
    return table.engine.hold(
        f"select {UNIT_ID}, {ARM}, {EXPOSED}, {others} from ({first}) f "
        f"join (select * {rows}) t on {identity} = {UNIT_ID} "
        f"and ({when} = {EXPOSED} or {EXPOSED} is null) group by {UNIT_ID}, {ARM}, {EXPOSED}"
    )


def finished(engine: Engine, roster: str, clock: Clock, opens: str) -> tuple[str, list[str]]:
    """The units whose window has closed by `until`, and notes that count the rest."""
    is_in = f"{EXPOSED} < {clock.until}"
    is_done = f"{is_in} and {opens} + {clock.window} <= {clock.until}" if clock.window else is_in
    counts = f"count(*), count({EXPOSED}), sum({flag(is_in)}), sum({flag(is_done)})"
    total, timed, exposed, done = map(int, engine.rows(f"select {counts} from {roster} r")[0])
    dropped = {
        "with no exposure time": total - timed,
        "first exposed after the end": timed - exposed,
        "whose window had not finished": exposed - done,
    }
    notes = [f"Left out: {wording.counted(n, 'unit')} {why}." for why, n in dropped.items() if n]
    if not done:
        raise InputError(
            f"No unit has a finished window by {spelled(clock.until)}. {' '.join(notes)} "
            "Shorten `window`, or set `until` if the logs are complete to a later time."
        )
    return f"(select * from {roster} r where {is_done})" if notes else roster, notes


def within_ramp(units: UnitTable) -> UnitTable:
    """If the split changed over time, make each stretch of constant split a stratum."""
    hours = f"select {floored(EXPOSED, _HOUR)} as exposure_hour, {ARM} from {units.sql} u"
    query = f"select exposure_hour, {ARM}, count(*) from ({hours}) h group by exposure_hour, {ARM}"
    found = np.array(units.engine.rows(query), dtype=np.int64)
    times, row = np.unique(found[:, 0], return_inverse=True)
    counts = np.zeros((len(times), len(units.arms)))
    counts[row, found[:, 1]] = found[:, 2]
    cuts = change_points(counts)
    if not cuts:
        return units

    starts = times[cuts].tolist()
    stretch = " + ".join(flag(f"{EXPOSED} >= {start}") for start in starts)
    if units.is_stratified:
        stretch = units.engine.dialect.key([STRATUM, stretch])
    listed = ", ".join(column for column in units.columns if column != STRATUM)
    note = (
        f"The split changed at {wording.joined([spelled(start) for start in starts[:5]])}"
        f"{' and later' * (len(starts) > 5)}, so arms are compared within each of "
        f"{len(starts) + 1} stretches."
    )
    return replace(
        units.noting(note),
        sql=f"(select {listed}, {stretch} as {STRATUM} from {units.sql} u)",
        is_stratified=True,
        audit=replace(units.audit, ramp=np.add.reduceat(counts, [0, *cuts])),
    )
