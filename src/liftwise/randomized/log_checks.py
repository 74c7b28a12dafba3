"""The checks on event logs that begin late, or that hold copies in one arm."""

import math

from liftwise import wording
from liftwise.results import Check, Status
from liftwise.sql.instants import spelled
from liftwise.stats.counts import ALARM, same_shares_p
from liftwise.tables.units import Copies, UnitTable

# Over the root of an arm's size, about a third of the least error that a total's lift can have.
_TOLERATED_COPIES = 0.5


def log_checks(units: UnitTable) -> list[Check]:
    if not (entries := units.audit.entries):
        return []
    checks = [check for copies in entries.copies if (check := _repeated_events(copies, units))]
    if entries.late_logs:
        starts = [f"{spelled(first)} in {name}" for name, first in entries.late_logs.items()]
        message = (
            f"Events begin at {wording.joined(starts)}, well after the exposures do. If earlier "
            "ones are missing, the effect is diluted: export them from before the test."
        )
        checks.append(Check("log_start", "warn", message))
    return checks


def _repeated_events(copies: Copies, units: UnitTable) -> Check | None:
    p = same_shares_p(copies.affected[None], (copies.active - copies.affected)[None])
    if p >= ALARM:
        return None
    most, least = (pick(copies.shares, key=copies.shares.__getitem__) for pick in (max, min))
    added = [
        f"{wording.percent(copies.shares[arm])} in {wording.quoted(units.arms[arm])}"
        for arm in (most, least)
    ]
    message = (
        f"In {copies.log}, rows that repeat another at the same time add {wording.joined(added)} "
        f"({wording.p_equals(p)})."
    )
    gap = copies.shares[most] - copies.shares[least]
    matters = gap * math.sqrt(min(units.counts)) > _TOLERATED_COPIES
    if copies.are_exact:
        message += (
            " One arm seems to log events twice. Remove the copies or, if they are real events, "
            "export a column that tells them apart."
        )
    else:
        message += " Other columns may tell them apart, so see whether they are real."
    status: Status = "fail" if copies.are_exact and matters else "warn"
    return Check("repeated_events", status, message, p)
