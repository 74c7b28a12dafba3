"""The trust checks of a randomized test, other than the sample ratio."""

from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.randomized.summary import Summary
from liftwise.results import Check
from liftwise.stats.arms import DENOMINATOR, NUMERATOR, compare, imbalance_p
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM
from liftwise.stats.moments import Moments
from liftwise.stats.multiple import holm
from liftwise.tables.units import Feature, Measure, UnitTable

_TOLERATED_MIXING = 0.01
_OUTLIER_SHARE = 0.2
# In a handful of units someone holds a large share by chance, so the unit must be far out too.
_OUTLIER_Z = 6
_WEEK = 7


def mixed_assignment(units: UnitTable) -> list[Check]:
    if not units.has_ids:
        return []
    mixed = units.audit.mixed_units
    if not mixed:
        return [Check("mixed_assignment", "pass", "Every unit is in one arm.")]
    share = mixed / (mixed + units.size)
    count = f"{wording.counted(mixed, 'unit')} ({wording.percent(share)})"
    message = f"Left out: {count} seen in more than one arm."
    if share <= _TOLERATED_MIXING:
        return [Check("mixed_assignment", "warn", message)]
    return [
        Check("mixed_assignment", "fail", f"{message} Assignment is not sticking to this unit.")
    ]


def repeated_units(units: UnitTable) -> list[Check]:
    if repeats := units.audit.repeats:
        message = (
            f"Column {wording.quoted(repeats.column)} has {repeats.distinct:,} values in "
            f"{repeats.rows:,} rows, so rows are not independent and the errors are too small. "
            f"Name it as the unit: {wording.setting('unit', repeats.column)}"
        )
        return [Check("repeated_units", "fail", message)]
    if units.multiplicity:
        message = "Each row totals distinct units, and no unit may be counted in two rows."
    elif not units.has_ids:
        message = "No unit was named, so each row is a unit."
    elif units.audit.rows > units.size + units.audit.mixed_units and not units.is_from_logs:
        message = f"{units.audit.rows:,} rows are clustered by unit."
    else:
        message = "Each unit counts once."
    return [Check("repeated_units", "pass", message)]


def _imbalance(parts: Sequence[Moments]) -> Array:
    """For each quantity, the Holm-adjusted p-value that any arm differs from the control."""
    if len(parts[0].n) < 2:
        return np.ones(len(parts))
    p = imbalance_p(compare(Moments.stack(parts)).estimate)
    adjusted = holm(p.ravel()).reshape(p.shape)
    return np.asarray(np.nan_to_num(adjusted, nan=1.0).min(axis=-1, initial=1.0))


def is_balanced(cells: Moments) -> bool:
    return bool(_imbalance([cells])[0] >= ALARM)


def missing_values(units: UnitTable, summary: Summary) -> list[Check]:
    blanks = [(measure, summary.blanks.get(measure.name)) for measure in units.measures]
    gaps = [
        (measure, cells) for measure, cells in blanks if cells and cells.mean[..., NUMERATOR].any()
    ]
    if not gaps:
        return [Check("missing_values", "pass", "No outcome is missing.")]
    p_values = _imbalance([cells for _, cells in gaps])
    return [_missing_check(*gap, float(p)) for gap, p in zip(gaps, p_values, strict=True)]


def _missing_check(measure: Measure, cells: Moments, p: float) -> Check:
    by_arm = cells.total(1)
    blank, rows = ((by_arm.n * by_arm.mean[:, side]) for side in (NUMERATOR, DENOMINATOR))
    metric, noun = measure.metric, "row" if measure.blank_rows else "unit"
    names = [name if name.isidentifier() else f'"{name}"' for name in metric.columns]
    fixes = [f"coalesce({value}, 0)" for value in (names if metric.is_per_row else [metric.text])]
    message = (
        f"{measure.name} leaves out {wording.counted(round(blank.sum()), noun)} "
        f"({wording.percent(blank.sum() / rows.sum())}) with no value."
    )
    if p < ALARM:
        shares = (blank / np.maximum(rows, 1))[rows > 0]
        message += (
            f" That differs by arm ({wording.percent(shares.min())} to "
            f"{wording.percent(shares.max())}), so this metric is void."
        )
    message += f" If missing means zero, use {wording.joined(fixes)}."
    return Check("missing_values", "fail" if p < ALARM else "warn", message, p, measure.name)


def covariate_balance(summary: Summary) -> tuple[list[Check], set[Feature]]:
    """The leak alarm: the check, and the covariates that must not be used."""
    supplied = [feature for feature in summary.balance if not feature.is_built]
    parts = [(feature, *part) for feature in supplied for part in summary.balance[feature].items()]
    if not parts:
        return [], set()
    p_values = _imbalance([cells for _, _, cells in parts])
    failed: dict[Feature, str] = {}
    for place in np.argsort(p_values):
        if p_values[place] < ALARM:
            failed.setdefault(*parts[place][:2])
    p = float(p_values.min())
    if not failed:
        message = f"The arms agree on {wording.counted(len(supplied), 'covariate')}."
        return [Check("covariate_balance", "pass", message, p)], set()
    message = (
        f"The arms differ on {wording.joined(list(failed.values()))} ({wording.p_equals(p)}), "
        "which is therefore left out of the adjustment. Either it was measured after the test "
        "began, and must go, or the split differed between groups, and those belong in strata."
    )
    return [Check("covariate_balance", "fail", message, p)], set(failed)


def outliers(units: UnitTable, summary: Summary) -> list[Check]:
    if units.multiplicity:
        return []
    shares = {measure.name: _largest_share(summary, measure) for measure in units.measures}
    heavy = [f"{wording.percent(share)} in {name}" for name, share in shares.items() if share]
    if not heavy:
        return [Check("outliers", "pass", "No single unit dominates a metric.")]
    message = (
        f"One unit holds much of the variance: {wording.joined(heavy[:5])}"
        f"{' and more' if len(heavy) > 5 else ''}. Check that it is real, or use `cap=0.99`."
    )
    return [Check("outliers", "warn", message)]


def _largest_share(summary: Summary, measure: Measure) -> float:
    """The share of the variance that the most extreme unit holds, or zero if it is unremarkable."""
    total = summary.outcomes[measure.name].total((0, 1))
    if (
        measure.metric.form == "quantile"
        or measure.name in summary.rates
        or not total.mean[DENOMINATOR]
    ):
        return 0.0
    residual = np.array([1, -total.mean[NUMERATOR] / total.mean[DENOMINATOR], 0])
    squares = residual @ total.products @ residual
    distance = np.sqrt(summary.largest_squares[measure.name]) - abs(total.mean[NUMERATOR])
    if not squares > 1e-12 * total.products[NUMERATOR, NUMERATOR]:
        return 0.0
    share = min(1.0, float(distance**2 / squares))
    return share if share > _OUTLIER_SHARE and share * total.n > _OUTLIER_Z**2 else 0.0


def duration(units: UnitTable) -> list[Check]:
    if units.audit.entries is None:
        return []
    days = units.audit.entries.days
    message = f"The logs cover {days:.1f} days from the first exposure."
    if days >= _WEEK:
        return [Check("duration", "pass", message)]
    return [Check("duration", "warn", f"{message} Less than a week misses the weekly cycle.")]


def stratum_notes(units: UnitTable, summary: Summary) -> list[str]:
    counts = summary.counts
    if counts.shape[1] == 1:
        return []
    weighed = "size" if units.audit.ramp is None else "precision over time"
    notes = [f"Arms are compared within {counts.shape[1]:,} strata, averaged by {weighed}."]
    if (counts == 1).any():
        notes.append("Strata with one unit in an arm take their error from how such strata differ.")
    for arm, treated in zip(units.arms[1:], counts[1:], strict=True):
        if alone := (counts[0] + treated)[(counts[0] == 0) | (treated == 0)].sum():
            notes.append(
                f"Left out for {wording.quoted(arm)}: {wording.counted(alone, 'unit')} in strata "
                "that lack it or the control."
            )
    return notes
