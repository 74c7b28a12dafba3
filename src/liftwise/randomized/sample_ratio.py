"""The check that the arms got the shares that were planned."""

from collections.abc import Mapping, Sequence

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.summary import Summary
from liftwise.results import Check, Status
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM, sample_ratio_p, shares_differ_p
from liftwise.tables.arms import arm_key
from liftwise.tables.units import UnitTable

_NAME = "sample_ratio"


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


def sample_ratio(units: UnitTable, summary: Summary, split: Mapping[str, float]) -> Check:
    shares = planned_shares(units.arms, split)

    def tested(counts: Array) -> Check:
        return _against_plan(np.pad(counts, (0, len(shares) - len(counts))), shares, bool(split))

    by_stratum, ramp = summary.counts.T, units.audit.ramp
    overall = tested(by_stratum.sum(0))
    if ramp is not None:
        last = tested(ramp[(ramp > 0).sum(1) > 1][-1]) if ((ramp > 0).sum(1) > 1).any() else overall
        message = (
            f"The split changed {wording.counted(len(ramp) - 1, 'time')}; make sure that was meant."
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
    control = (by_stratum[:, 0] / np.maximum(by_stratum.sum(1), 1))[by_stratum.sum(1) > 0]
    message = (
        f"The control's share runs from {wording.percent(control.min())} to "
        f"{wording.percent(control.max())} across strata. Arms are compared within each, but "
        "check those shares against the design."
    )
    return Check(_NAME, "warn", message)


def _against_plan(counts: Array, shares: Mapping[str, float], was_given: bool) -> Check:
    p = sample_ratio_p(counts, np.array(list(shares.values())))
    seen = " / ".join(f"{count:,.0f}" for count in counts[:8]) + (
        " / ..." if len(counts) > 8 else ""
    )
    plan = "the planned split" if was_given else "an equal split"
    if p >= ALARM:
        return Check(_NAME, "pass", f"{seen} units fit {plan} ({wording.p_equals(p)}).", p)
    message = f"{seen} units do not fit {plan} ({wording.p_equals(p)})."
    if empty := [arm for arm, count in zip(shares, counts, strict=True) if not count]:
        message += f" There are no units in {wording.examples(empty)}."
    elif was_given:
        message += " Units are being lost or misassigned; find out why."
    else:
        message += f" If that is the design, confirm it with {_confirming_split(counts, shares)}"
    return Check(_NAME, "fail", message, p)


def _confirming_split(counts: Array, arms: Mapping[str, float]) -> str:
    """The roundest percentages that fit the counts."""
    exact = 100 * counts / counts.sum()
    candidates = (np.round(exact / step) * step for step in (5, 1, 0.1, 0.01))
    fitting = (
        split for split in candidates if split.all() and sample_ratio_p(counts, split) > 0.01
    )
    pairs = zip(arms, next(fitting, exact), strict=True)
    return wording.setting("split", {arm: _tidy(share) for arm, share in pairs})


def _tidy(share: float) -> float:
    return int(share) if share.is_integer() else float(f"{share:g}")
