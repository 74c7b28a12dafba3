"""From a rollout to its overall effect, with the test that suits it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from liftwise.panel.estimators.analytic import clustered_covariance, collapsed_variance
from liftwise.panel.estimators.comparisons import Comparisons, Summaries, compare
from liftwise.panel.estimators.permutation import permute
from liftwise.panel.estimators.placebos import Inverted, Placebos
from liftwise.panel.estimators.rollout import Rollout, comparable, effective_count
from liftwise.panel.estimators.scale import with_scale
from liftwise.panel.estimators.size_aware import permute_noise
from liftwise.panel.estimators.synthetic import Synthetic, synthesize, synthetic_placebos
from liftwise.stats.arrays import Array
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule, Student

#: With this many units on each side, allowing for unequal weights, analytic errors hold.
MANY = 40
DRAWS = 4999
SYNTHETIC_DRAWS = 199


@dataclass(frozen=True)
class Method:
    scale: str = "auto"
    inference: str = "auto"
    synthetic: bool = False
    draws: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Measurement:
    """The overall effect over the counterfactual level, and how it was reached."""

    estimate: Estimate
    rule: Rule
    #: size-aware, permutation, cluster, collapse or placebo.
    inference: str
    scale_reason: str
    comparisons: Comparisons
    placebos: Placebos | None = None
    synthetic: Synthetic | None = None

    @property
    def rollout(self) -> Rollout:
        return self.comparisons.rollout

    @property
    def p_value(self) -> float:
        """NaN if the error cannot be measured."""
        return float(self.rule.p_value(self.estimate)) if self.estimate.se > 0 else math.nan

    @property
    def smallest_p(self) -> float:
        return self.placebos.smallest_p if self.placebos else 0.0


def measure(rollout: Rollout, method: Method) -> Measurement | None:
    """Choose the scale, estimate and test. None if no treated unit has a comparison."""
    kept, periods = comparable(rollout)
    if not kept.all() or periods < rollout.periods:
        rollout = rollout.select(kept, periods)
    if not rollout.treated.any():
        return None
    rollout, reason = with_scale(rollout, method.scale)
    fit = synthesize(rollout) if method.synthetic else None
    summaries = Summaries(fit.comparisons if fit else compare(rollout))
    if not summaries.weight[0] > 0:
        return None

    inference = "placebo" if fit else _chosen(rollout, method.inference)
    effect, placebos, df = float(summaries.effects[0]), None, math.inf
    if inference == "cluster":
        variance = float(clustered_covariance(summaries)[0, 0])
        df = clustered_df(rollout, method)
    elif inference == "collapse":
        variance, df = collapsed_variance(summaries)
    else:
        placebos = draw_placebos(summaries, inference, fit, method)
        variance = float(placebos.se[0]) ** 2
    se = math.sqrt(variance)
    if se <= rollout.rounding:  # without any noise, ranking the placebos is still a valid test
        se = 1e3 * rollout.rounding if placebos and effect and len(rollout.launch) > 2 else 0.0
    estimate = _over_counterfactual(effect, float(summaries.observed[0]), se, df)
    rule = Inverted(placebos, se) if placebos else Student(df)
    return Measurement(estimate, rule, inference, reason, summaries.comparisons, placebos, fit)


def draw_placebos(
    summaries: Summaries, inference: str, fit: Synthetic | None, method: Method
) -> Placebos:
    if fit:
        return synthetic_placebos(fit, summaries, method.draws or SYNTHETIC_DRAWS, method.seed)
    test = permute if inference == "permutation" else permute_noise
    return test(summaries, method.draws or DRAWS, method.seed)


def fewest(rollout: Rollout, sides: list[Array] | None = None) -> float:
    """The effective number of units on the smallest side: by default, treated or control."""
    mass = rollout.mass
    return min(effective_count(mass[side]) for side in sides or [rollout.treated, ~rollout.treated])


def clustered_df(rollout: Rollout, method: Method) -> float:
    """The customary units - 1 when clustering was asked for; otherwise a safer count."""
    return (len(rollout.launch) if method.inference == "cluster" else fewest(rollout)) - 1


def _chosen(rollout: Rollout, inference: str) -> str:
    if inference != "auto":
        return inference
    return "cluster" if round(fewest(rollout), 6) >= MANY else "size-aware"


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
