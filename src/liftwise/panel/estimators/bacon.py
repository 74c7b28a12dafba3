"""Two-way fixed effects as the weighted average of 2x2 comparisons (Goodman-Bacon 2021)."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from liftwise.panel.estimators.rollout import Rollout

CLEAN = ("treated vs never treated", "earlier vs later treated")
TAINTED = ("later vs earlier treated", "later vs always treated")


@dataclass(frozen=True)
class TwoByTwo:
    kind: str
    #: The launch periods of the group that changes, and of the one that serves as its control.
    treated: int
    control: int
    estimate: float
    weight: float


def decompose(rollout: Rollout) -> list[TwoByTwo]:
    """The panel must be balanced. The weights sum to one."""
    periods = rollout.periods
    sums = np.zeros((len(rollout.members), periods))
    for group, units in rollout.blocks():
        sums[group] += rollout.weights[units] @ rollout.values[units]
    sizes = np.bincount(rollout.group, rollout.weights, minlength=len(sums))
    launches = [*rollout.starts.tolist(), periods]

    pairs = []
    for early, late in combinations(np.flatnonzero(sizes), 2):
        gap = sums[early] / sizes[early] - sums[late] / sizes[late]
        first, second = launches[early], launches[late]
        pair = sizes[early] * sizes[late] * (second - first)
        between = gap[first:second].mean()
        if first > 0:
            kind, estimate = CLEAN[second < periods], between - gap[:first].mean()
            pairs.append(TwoByTwo(kind, first, second, float(estimate), pair * first))
        if second < periods:
            kind, estimate = TAINTED[first == 0], between - gap[second:].mean()
            pairs.append(TwoByTwo(kind, second, first, float(estimate), pair * (periods - second)))
    total = sum(comparison.weight for comparison in pairs)
    return [replace(comparison, weight=float(comparison.weight / total)) for comparison in pairs]
