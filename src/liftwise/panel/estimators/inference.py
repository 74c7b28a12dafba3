"""From a rollout to its overall effect, with the test that suits it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from liftwise.panel.estimators.backtested import in_proportions_if_sharper
from liftwise.panel.estimators.comparisons import Comparisons, Summaries
from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.placebos import Inverted, Placebos
from liftwise.panel.estimators.protocol import Estimator, Fit, Method
from liftwise.panel.estimators.rollout import Rollout, comparable
from liftwise.panel.estimators.scale import UNCLEAR, with_scale
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule, Student


@dataclass(frozen=True)
class Measurement:
    """The overall effect over the counterfactual level, and how it was reached."""

    estimate: Estimate
    rule: Rule
    #: The name of the test.
    inference: str
    scale_reason: str
    fitted: Fit
    #: Those that the estimate was ranked among, or whose spread gave its error.
    placebos: Placebos | None = None

    @property
    def comparisons(self) -> Comparisons:
        return self.fitted.comparisons

    @property
    def rollout(self) -> Rollout:
        return self.comparisons.rollout

    @property
    def p_value(self) -> float:
        """NaN if the error cannot be measured."""
        return float(self.rule.p_value(self.estimate)) if self.estimate.se > 0 else math.nan

    @property
    def smallest_p(self) -> float:
        return self.placebos.smallest_p if self.placebos and math.isinf(self.estimate.df) else 0.0


def measure(
    rollout: Rollout, method: Method, estimator: Estimator = differences
) -> Measurement | None:
    """Choose the scale, estimate and test. None if no treated unit has a comparison."""
    kept, periods = comparable(rollout)
    if not kept.all() or periods < rollout.periods:
        rollout = rollout.select(kept, periods)
    if not rollout.treated.any():
        return None
    rollout, reason = with_scale(rollout, method.scale)
    fitted = estimator(rollout)
    if reason == UNCLEAR and (sharper := in_proportions_if_sharper(fitted)):
        fitted, reason = sharper, "it did better in the backtest"
    summaries = Summaries(fitted.comparisons)
    if not summaries.weight[0] > 0:
        return None

    errors = fitted.errors(summaries, method)
    effect, placebos, df = float(summaries.effects[0]), errors.placebos, errors.df
    se = float(errors.se[0])
    if se <= rollout.rounding:  # without any noise, ranking the placebos is still a valid test
        se = 1e3 * rollout.rounding if placebos and effect and len(rollout.launch) > 2 else 0.0
    estimate = _over_counterfactual(effect, float(summaries.observed[0]), se, df)
    rule = Inverted(placebos, se) if placebos else Student(df)
    return Measurement(estimate, rule, errors.inference, reason, fitted, placebos or errors.behind)


def _over_counterfactual(effect: float, observed: float, se: float, df: float) -> Estimate:
    """What the treated units did is known, so the counterfactual errs as the effect does."""
    variance = se**2
    return Estimate.of(
        effect,
        observed - effect,
        variance=variance,
        baseline_variance=variance,
        covariance=-variance,
        df=df,
    )


def earlier_launch(rollout: Rollout) -> Rollout | None:
    """The periods before a launch, with a fake launch halfway through them.

    The launch is the one that leaves the most treated history; earlier cohorts are left out.
    """
    sizes = np.bincount(rollout.group)[: len(rollout.starts)]
    history = np.cumsum(sizes[::-1])[::-1] * (rollout.starts - 1)
    if not history.any():
        return None
    cut = int(rollout.starts[history.argmax()])
    kept = rollout.launch >= cut
    fake = np.where(rollout.treated[kept], (cut + 1) // 2, cut)
    return replace(rollout.select(kept, cut), launch=fake)
