"""The check that the arms got the shares that were planned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.checks import imbalance
from liftwise.randomized.summary import Summary
from liftwise.results import Check, Status
from liftwise.stats.arms import DENOMINATOR
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM, sample_ratio_p, shares_differ_p
from liftwise.stats.moments import Moments
from liftwise.tables.arms import arm_key
from liftwise.tables.units import UnitTable

_NAME = "sample_ratio"
# A split that merely fits the counts would hide whatever caused them, so none is offered.
_LOST = (
    "Units may be lost from an arm, or filtered by what they did, or the split may have changed. "
    "If the arms were set up unequal, give `split` from those settings, not from these counts."
)
# An arm with less than this share of the largest is more likely a stray label.
_STRAY = 0.01
# With only two values, a column of totals may be an outcome.
_FEWEST_STAGES = 3
# Rows with this many visitors each are totals, not units.
_MANY_IN_A_ROW = 50


def planned_shares(arms: Sequence[str], split: Mapping[str, float]) -> dict[str, float]:
    """The share of each arm in the data, then of any planned arm that has no units."""
    if not split:
        return dict.fromkeys(arms, 1.0)
    names = {arm_key(name): name for name in split}
    for arm in arms:
        if arm_key(arm) not in names:
            raise InputError(
                f"`split` gives no share for the arm {wording.quoted(arm)}; it names "
                f"{wording.examples(split, most=8)}. Add it, or leave its rows out with `where`."
            )
    present = {arm: split[names.pop(arm_key(arm))] for arm in arms}
    return present | {name: split[name] for name in names.values()}


def sample_ratio(
    units: UnitTable,
    summary: Summary,
    split: Mapping[str, float],
    by_column: Callable[[], Mapping[str, Array]] = dict,
) -> Check:
    """`by_column` counts the units by (value, arm), for each column that no option names."""
    shares = planned_shares(units.arms, split)
    if check := _of_denominators(units, summary, shares, bool(split)):
        return check
    check = _of_units(units, summary, shares, split)
    # A ramp hides in daily totals even if their sum fits, and totals are quick to search.
    if check.status != "fail" and not units.multiplicity:
        return check
    fewest = 2 if check.status == "fail" else _FEWEST_STAGES
    if not (varying := _ramp_or_groups(by_column(), fewest)):
        return check
    name, counts = varying
    message = (
        f"{check.message} {_control_range(counts)} with {wording.quoted(name)}. If that is a ramp, "
        "or groups fixed before the test, compare within them"
    )
    # A column of a unit table may as well be something that the change moved, which as a stratum
    # would hide the fault. So it is not offered for pasting.
    how = f": {wording.setting('strata', [name])}" if units.multiplicity else " with `strata`."
    return replace(check, status="fail", message=message + how)


def _ramp_or_groups(by_column: Mapping[str, Array], fewest: int) -> tuple[str, Array] | None:
    """The column on which the split depends most clearly, if any, and its counts."""
    shared = {name: counts[(counts > 0).sum(1) > 1] for name, counts in by_column.items()}
    p_values = {
        name: shares_differ_p(counts)
        for name, counts in shared.items()
        if len(counts) >= max(fewest, len(by_column[name]) / 2)
    }
    name = min(p_values, key=p_values.__getitem__, default=None)
    if name is None or p_values[name] * len(p_values) >= ALARM:
        return None
    return name, shared[name]


def _control_range(counts: Array) -> str:
    control = (counts[:, 0] / np.maximum(counts.sum(1), 1))[counts.sum(1) > 0]
    ends = f"{wording.percent(control.min())} to {wording.percent(control.max())}"
    return f"The control's share runs from {ends}"


def _of_denominators(
    units: UnitTable, summary: Summary, shares: Mapping[str, float], was_given: bool
) -> Check | None:
    """Where each arm has the same rows, such as days, the visitors in them were what was split."""
    rates = [m.name for m in units.measures if m.denominator and m.name in summary.rates]
    if units.has_ids or not rates or len({*units.counts}) > 1 or len(shares) > len(units.arms):
        return None
    totals = {name: summary.outcomes[name].total(1).power_sum(DENOMINATOR, 1) for name in rates}
    name = max(totals, key=lambda name: totals[name].sum())
    if totals[name].sum() < _MANY_IN_A_ROW * units.size:
        return None
    per_share = [
        np.array([[0, 0, 1 / share, 0], [1, 0, 0, 0], [0] * 4]) for share in shares.values()
    ]
    cells = summary.outcomes[name]
    scaled = Moments.stack([cells[arm].project(matrix) for arm, matrix in enumerate(per_share)])
    # Rows may be markets of unequal size, so the arms must differ by more than their rows do.
    p = max(
        float(imbalance([scaled])[0]), sample_ratio_p(totals[name], np.array([*shares.values()]))
    )
    fit = _fit(totals[name], f"in the denominator of {name}", p, was_given)
    return Check(_NAME, "pass", fit, p) if p >= ALARM else Check(_NAME, "fail", f"{fit} {_LOST}", p)


def _of_units(
    units: UnitTable, summary: Summary, shares: Mapping[str, float], split: Mapping[str, float]
) -> Check:

    def tested(counts: Array) -> Check:
        return _against_plan(np.pad(counts, (0, len(shares) - len(counts))), shares, bool(split))

    by_stratum, ramp = summary.counts.T, units.audit.ramp
    overall = tested(by_stratum.sum(0))
    if ramp is not None:
        last = tested(ramp[(ramp > 0).sum(1) > 1][-1]) if ((ramp > 0).sum(1) > 1).any() else overall
        message = (
            f"The split changed {'once' if len(ramp) == 2 else f'{len(ramp) - 1} times'}; "
            "make sure that was meant."
        )
        status: Status = "warn" if "pass" in (last.status, overall.status) else "fail"
        shown = overall if (last.status, overall.status) == ("fail", "pass") else last
        prefix = "Overall" if shown is overall else "In the last stretch"
        return Check(_NAME, status, f"{message} {prefix}: {shown.message}", shown.p_value)
    if shares_differ_p(by_stratum) >= ALARM:
        return overall

    # The strata have different splits, which no single plan describes.
    fits = (
        not split
        or overall.status == "pass"
        or any(tested(row).status == "pass" for row in by_stratum)
    )
    if not fits or len(shares) > len(units.arms):
        return overall
    message = (
        f"{_control_range(by_stratum)} across strata. Arms are compared within each, but check "
        "those shares against the design."
    )
    return Check(_NAME, "warn", message)


def _fit(counts: Array, noun: str, p: float, was_given: bool) -> str:
    seen = " / ".join(f"{count:,.0f}" for count in counts[:8])
    seen += " / ..." if len(counts) > 8 else ""
    plan = "the planned split" if was_given else "an equal split"
    return f"{seen} {noun} {'fit' if p >= ALARM else 'do not fit'} {plan} ({wording.p_equals(p)})."


def _against_plan(counts: Array, shares: Mapping[str, float], was_given: bool) -> Check:
    planned = np.array(list(shares.values()))
    p = sample_ratio_p(counts, planned)
    message = _fit(counts, "units", p, was_given)
    if p >= ALARM:
        return Check(_NAME, "pass", message, p)
    is_stray = counts < _STRAY * counts.max()
    if empty := [arm for arm, count in zip(shares, counts, strict=True) if not count]:
        advice = f"There are no units in {wording.examples(empty)}."
    elif is_stray.any() and (~is_stray).sum() > 1 and not was_given:
        strays = wording.examples(compress(shares, is_stray))
        advice = f"If {strays} is a stray label, and no arm, leave it out with `where`."
    else:
        advice = "Units are being lost or misassigned; find out why." if was_given else _LOST
    return Check(_NAME, "fail", f"{message} {advice}", p)
