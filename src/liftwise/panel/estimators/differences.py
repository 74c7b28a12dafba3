"""Plain difference-in-differences: every control counts by its size."""

from dataclasses import dataclass

import numpy as np

from liftwise.panel.estimators.analytic import clustered_covariance, collapsed_variance
from liftwise.panel.estimators.comparisons import Comparisons, Summaries, compare
from liftwise.panel.estimators.permutation import permute
from liftwise.panel.estimators.protocol import Errors, Estimator, Method
from liftwise.panel.estimators.rollout import Rollout, effective_count
from liftwise.panel.estimators.size_aware import permute_noise
from liftwise.stats.arrays import Array

#: With this many units on each side, allowing for unequal weights, analytic errors hold.
MANY = 40
DRAWS, CURVE_DRAWS = 4999, 1999


@dataclass(frozen=True)
class Differences:
    comparisons: Comparisons
    unit_weights = None

    @property
    def name(self) -> str:
        staggered = "staggered " if len(self.comparisons.rollout.starts) > 1 else ""
        return f"{staggered}difference-in-differences"

    @property
    def estimator(self) -> Estimator:
        return differences

    @property
    def period_weights(self) -> Array:
        return self.comparisons.rollout.base_periods

    def errors(self, summaries: Summaries, method: Method) -> Errors:
        rollout = self.comparisons.rollout
        inference = _chosen(summaries, method.inference)
        if inference == "cluster":
            # The customary units - 1 when clustering was asked for; otherwise a safer count.
            count = len(rollout.launch) if method.inference == "cluster" else fewest(rollout)
            return Errors(inference, clustered_covariance(summaries), count - 1)
        if inference == "collapse":
            variance, df = collapsed_variance(summaries)
            return Errors(inference, np.array([[variance]]), df)
        test = permute if inference == "permutation" else permute_noise
        draws = CURVE_DRAWS if summaries.detailed else method.draws or DRAWS
        return Errors(inference, test(summaries, draws, method.seed))


def differences(rollout: Rollout) -> Differences:
    return Differences(compare(rollout))


def fewest(rollout: Rollout, sides: list[Array] | None = None) -> float:
    """The effective number of units on the smallest side: by default, treated or control."""
    mass = rollout.mass
    return min(effective_count(mass[side]) for side in sides or [rollout.treated, ~rollout.treated])


def _chosen(summaries: Summaries, asked: str) -> str:
    """Only clustering and the size-aware test can trace a curve."""
    if asked == "cluster" or (asked != "auto" and not summaries.detailed):
        return asked
    rollout = summaries.comparisons.rollout
    sides = rollout.members if summaries.detailed else None
    return "cluster" if round(fewest(rollout, sides), 6) >= MANY else "size-aware"
