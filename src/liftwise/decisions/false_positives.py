"""What a run of placebos adds up to: rates with their simulation error, a check and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise import wording
from liftwise.results import Check, Interval, Verdict
from liftwise.results.aa import ErrorRates
from liftwise.stats.arrays import Array, finite
from liftwise.stats.proportions import wilson_interval

CHECK = "false_positives"
_BINS = 20
_SIMULATION_ALPHA = 0.05
# The check fails when a rate is, at this level over all metrics, beyond a tenth above its own.
_ALARM, _TOLERANCE = 0.01, 1.1


@dataclass(frozen=True)
class Draws:
    """What a method said of each placebo. NaN marks a number that did not exist."""

    #: (draw, arm), before any correction for several arms.
    p_values: Array
    #: Whether the verdict would have called the result significant.
    found: Array
    #: 1 where the lift's interval held the true lift, and 0 where it did not.
    covered: Array
    lifts: Array

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> "Draws":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _interval(rate: float, draws: int, alpha: float) -> Interval:
    return wilson_interval((round(rate * draws), draws), alpha)


def error_rates(
    metric: str, method: str | None, placebos: Draws, planted: Draws | None, independent: int
) -> ErrorRates:
    """The draws are worth this many `independent` ones."""

    def share(hits: Array) -> tuple[float | None, Interval | None]:
        known = hits[~np.isnan(hits)]
        if not (len(known) and len(p_values)):
            return None, None
        rate = float(known.mean())
        return rate, _interval(rate, min(len(known), independent), _SIMULATION_ALPHA)

    p_values = placebos.p_values[~np.isnan(placebos.p_values)]
    rate, ci = share(placebos.found)
    coverage, coverage_ci = share((planted or placebos).covered)
    power, power_ci = share(planted.found) if planted else (None, None)
    lifts = (planted or placebos).lifts
    lifts = lifts[np.isfinite(lifts)]
    return ErrorRates(
        metric=metric,
        method=method,
        false_positive_rate=rate,
        ci=ci,
        coverage=coverage,
        coverage_ci=coverage_ci,
        power=power,
        power_ci=power_ci,
        mean_lift=finite(lifts.mean()) if len(lifts) else None,
        untestable=1 - len(p_values) / placebos.p_values.size,
        p_histogram=tuple(np.histogram(p_values, _BINS, (0, 1))[0].tolist()),
    )


def rate_check(rate: ErrorRates, draws: int, alpha: float, metrics: int, advice: str) -> Check:
    """`advice` says what to change if the rate is too high."""
    name, share = rate.metric, rate.false_positive_rate
    if share is None:
        return Check(CHECK, "warn", f"No placebo of {name} had a p-value.", metric=name)
    message = (
        f"{name} was significant in {wording.percent(share)} of placebos, where "
        f"{wording.level(alpha)} is expected."
    )
    lowest = _interval(share, draws, 2 * _ALARM / metrics)[0]
    if lowest > _TOLERANCE * alpha:
        return Check(CHECK, "fail", f"{message} {advice}", metric=name)
    if rate.untestable > alpha:
        message += f" {wording.percent(rate.untestable)} had no p-value: there is too little data."
        return Check(CHECK, "warn", message, metric=name)
    if rate.ci and rate.ci[0] > alpha and share > _TOLERANCE * alpha:
        return Check(CHECK, "warn", f"{message} That may be chance: use more draws.", metric=name)
    return Check(CHECK, "pass", message, metric=name)


def conclude(rates: Sequence[ErrorRates], checks: Sequence[Check], alpha: float) -> Verdict:
    shares = {rate.metric: rate.false_positive_rate for rate in rates}
    by_name = {name: share for name, share in shares.items() if share is not None}
    failed = [check for check in checks if check.status == "fail"]
    expected = f"{wording.level(alpha)} is expected"
    if high := [str(check.metric) for check in failed if check.name == CHECK]:
        worst = max(high, key=by_name.__getitem__)
        others = f", and in {wording.counted(len(high) - 1, 'other metric')}" if high[1:] else ""
        return Verdict(
            "untrustworthy",
            f"The method finds effects that are not there: in {worst}, "
            f"{wording.percent(by_name[worst])} of the time where {expected}{others}.",
        )
    if failed:
        return distrust(failed)
    known = by_name.values()
    if not known:
        return Verdict("inconclusive", "No placebo had a p-value, so nothing was learned.")
    reach = " to ".join(dict.fromkeys(map(wording.percent, (min(known), max(known)))))
    reason = f"No clear excess of false positives: {reach}, where {expected}."
    if rates[0].power is not None:
        reason += (
            f" The planted effect on {rates[0].metric} was found "
            f"{wording.percent(rates[0].power)} of the time."
        )
    if rates[0].share_used is not None:
        reason += f" On average that took {wording.percent(rates[0].share_used)} of the units."
    return Verdict("inconclusive", reason)


def distrust(failed: Sequence[Check]) -> Verdict:
    name = failed[0].name.replace("_", " ")
    return Verdict("untrustworthy", f"Do not rely on these numbers: the {name} check failed.")
