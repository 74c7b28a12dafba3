"""What is left of an effect if treated and control units would not have moved together."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.curve import EventStudy
from liftwise.panel.estimators.inference import Measurement
from liftwise.results import Interval
from liftwise.results.did import PreTrend, Sensitivity, TrendBound
from liftwise.stats.arrays import Array
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule

_MULTIPLES = (0.0, 0.25, 0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Drifting(Rule):
    """Accepts the effects that fit if the drift stopped at launch, went on, or did some of each."""

    rule: Rule
    #: What the drift adds to the estimate if it goes on, in standard errors.
    shift: float

    def critical(self, alpha: float) -> tuple[Array, Array]:
        low, high = self.rule.critical(alpha)
        return low + min(self.shift, 0), high + max(self.shift, 0)

    def p_value(self, estimate: Estimate) -> Array:
        ends = estimate.effect, estimate.effect - self.shift * estimate.se
        nearest = np.clip(0, min(ends), max(ends))
        return self.rule.p_value(replace(estimate, value=np.array([nearest, estimate.baseline])))


def periods_elapsed(fit: Measurement) -> float:
    """From the baseline to the average treated period: what a drift per period is multiplied by."""
    times = np.arange(fit.rollout.periods)
    since_baseline = times - (fit.fitted.period_weights @ times)[:, None]
    return float(Summaries(fit.comparisons).average(since_baseline)[0])


def allowing_for_drift(fit: Measurement, trend: PreTrend | None, alpha: float) -> Measurement:
    """With a wider interval, if a significant drift before launch would undo its result."""
    if not (trend and (trend.slope_p_value or 1.0) < alpha and fit.p_value < alpha):
        return fit
    shift = trend.slope * periods_elapsed(fit) / float(fit.estimate.se)
    widened = replace(fit, rule=Drifting(fit.rule, shift))
    return fit if widened.p_value < alpha else widened


def sensitivity(study: EventStudy, ci: Interval | None) -> Sensitivity | None:
    """Bounds on relative magnitudes (Rambachan and Roth 2023), with the largest move as measured.

    In each period from the launch on, the gap may move by M times its largest move before.
    """
    summaries = study.summaries
    times, events = summaries.event_times, summaries.events
    gaps = np.where(summaries.weight > 0, summaries.effects, np.nan)[events][times < 0]
    moves = np.abs(np.diff(gaps))
    if ci is None or not np.isfinite(ci).all() or np.isnan(moves).all():
        return None
    largest_move = float(np.nanmax(moves))
    steps = np.average(times[times >= 0] + 1, weights=summaries.weight[events][times >= 0])
    bias, (low, high) = largest_move * float(steps), ci
    clearance = max(low, -high, 0.0)
    return Sensitivity(
        breakdown=clearance / bias if bias else None if clearance else 0.0,
        bounds=tuple(TrendBound(m, (low - m * bias, high + m * bias)) for m in _MULTIPLES),
        largest_move=largest_move,
    )
