"""The checks on units that were left out, or that did not keep to their arm."""

from collections.abc import Mapping

import numpy as np

from liftwise import wording
from liftwise.randomized.sample_ratio import planned_shares
from liftwise.results import Check, Status
from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import ALARM, change_points, same_shares_p, sample_ratio_p
from liftwise.stats.distributions import two_sided_p
from liftwise.stats.grouped import Groups
from liftwise.tables.units import Exclusions, Mixing, UnitTable

_TOLERATED_MIXING = 0.01
# The sides of mixed units are known if this share of them are mostly in one arm.
_MOSTLY_KNOWN = 0.8
# In standard errors. A bias of this size raises one-sided false positives from 2.5% to 6%.
_TOLERATED_BIAS = 0.4


def exclusions(units: UnitTable, split: Mapping[str, float]) -> list[Check]:
    counts = units.audit.exclusions
    if counts is None or not counts.lost.any():
        return []
    p = same_shares_p(*_by_constant_split(counts))
    kept, lost = counts.kept.sum(0), counts.lost.sum(0)
    left_out = wording.counted(lost.sum(), "unit")
    if p >= ALARM:
        message = f"Those left out, {left_out}, come evenly from the arms ({wording.p_equals(p)})."
        return [Check("exclusions", "pass", message, p)]
    by_arm = zip(units.arms[:8], lost / (kept + lost).clip(1), strict=False)
    shares = [f"{wording.percent(share)} of {wording.quoted(arm)}" for arm, share in by_arm]
    message = (
        f"Left out: {wording.joined(shares)} ({wording.p_equals(p)}). If the change can move what "
        "`where` asks, or who has an id and a time, the arms that remain are not alike. Filter "
        "only on what was known before the test."
    )
    # A filter that picks one stage of a ramp leaves the planned split, which the whole lacks.
    plan = np.array([*planned_shares(units.arms, split).values()])[: len(kept)]
    restores = sample_ratio_p(kept, plan) >= ALARM > sample_ratio_p(kept + lost, plan)
    status: Status = "warn" if restores and (lost.all() or not split) else "fail"
    return [Check("exclusions", status, message, p)]


def _by_constant_split(counts: Exclusions) -> tuple[Array, Array]:
    """The lost and the kept, by (stratum and stretch of a ramp, arm)."""
    is_timed = ~np.isnan(counts.hours)
    hours, place = np.unique(counts.hours[is_timed], return_inverse=True)
    by_hour = _added((counts.kept + counts.lost)[is_timed], place)
    starts = hours[change_points(by_hour)]
    stretch = np.searchsorted(starts, counts.hours, side="right")
    # Under a ramp, a unit with no time has no one to be compared with.
    stretch = np.where(is_timed | (len(starts) == 0), stretch, len(starts) + 1)
    cell = Groups.of(("stratum", "stretch"), np.column_stack([counts.strata, stretch])).of_row
    return _added(counts.lost, cell), _added(counts.kept, cell)


def _added(counts: Array, group: Array) -> Array:
    return np.column_stack([np.bincount(group, arm) for arm in counts.T])


def mixed_assignment(units: UnitTable) -> list[Check]:
    if not units.has_ids:
        return []
    audit = units.audit
    if not (seen := audit.mixed_units + audit.crossovers):
        return [Check("mixed_assignment", "pass", "Every unit is in one arm.")]
    share = seen / (audit.mixed_units + units.size)
    count = f"{wording.counted(seen, 'unit')} ({wording.percent(share)})"
    message = f"Left out: {count} seen in more than one arm."
    if audit.crossovers:
        message = f"Counted in their first arm: {count} seen in more than one."
        if audit.mixed_units:
            message += f" But {audit.mixed_units:,} of them began in two at once, and are left out."
    if share > _TOLERATED_MIXING:
        message += " Assignment is not sticking to this unit."
    elif audit.mixing and (doubt := _one_sidedness(audit.mixing, units)):
        message += f" {doubt} Give each unit its first arm, or give an exposure log with times."
    else:
        return [Check("mixed_assignment", "warn", message)]
    return [Check("mixed_assignment", "fail", message)]


def _one_sidedness(mixing: Mixing, units: UnitTable) -> str | None:
    """Why leaving out the mixed units may bias the result, if it may."""
    homes, sizes = np.array(mixing.mostly_in), np.array(units.counts)
    # A leak at one rate comes from each arm by its size; a fresh draw, from each alike.
    if homes.any() and all(sample_ratio_p(homes, even) < ALARM for even in (sizes, sizes * 0 + 1)):
        return (
            f"They come mostly from {wording.quoted(units.arms[(homes / sizes.clip(1)).argmax()])}."
        )
    if homes.sum() >= _MOSTLY_KNOWN * units.audit.mixed_units:
        return None
    n, total, squares = mixing.outcomes.T
    mean = divide(total, n)
    variance = np.maximum(divide(squares, n) - mean**2, 0)
    gap = abs(mean[0] - mean[1])
    is_real = two_sided_p(divide(gap, np.sqrt(divide(variance.max(), n[0])))) < ALARM
    # Had they all come from one arm, its mean would be short by their share of the gap.
    bias = divide(n[0] * gap, sizes.min() + n[0])
    error = np.sqrt(variance[1] * divide(1, np.sort(sizes)[:2], otherwise=0.0).sum())
    if is_real and bias > _TOLERATED_BIAS * error:
        return "They are unlike the rest, and nothing shows that they came evenly from the arms."
    return None
