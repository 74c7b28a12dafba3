"""Errors from each unit's influence on the estimates: clustered, and collapsed to a t-test."""

from collections.abc import Iterator

import numpy as np

from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.rollout import effective_count
from liftwise.stats.arrays import Array, divide


def influences(summaries: Summaries) -> Iterator[tuple[Array, Array]]:
    """Blocks of units, each with its units x columns shares of the estimates' errors.

    These are Callaway and Sant'Anna's, with the part that comes from estimating cohort sizes.
    """
    comparisons = summaries.comparisons
    rollout = comparisons.rollout
    reach = (
        divide(
            comparisons.exposure(comparisons.treated),
            comparisons.exposure(comparisons.control),
            0.0,
        )
        * comparisons.valid
    )
    relative = divide(summaries.effects, summaries.exposure, otherwise=0.0)
    for group, units in rollout.blocks():
        values = np.asfortranarray(rollout.values[units])
        bases = rollout.baselines(values)
        totals = np.zeros((len(units), summaries.count), order="F")
        until = rollout.serves_until(group)
        for cohort in range(min(group + 1, len(rollout.starts))):
            own = cohort == group
            span = slice(None if own else until)
            base = bases[:, cohort, None]
            exposure = base if rollout.proportional else 1.0
            residual = values[:, span] - base
            residual -= comparisons.movement[cohort, span] * exposure
            if own:
                counted = np.zeros_like(totals)
                known = ~np.isnan(residual) & comparisons.valid[cohort]
                summaries.add(counted, cohort, np.where(known, exposure, 0))
                totals -= counted * relative
            residual *= comparisons.valid[cohort] if own else -reach[cohort, span]
            if not rollout.balanced:
                residual[np.isnan(residual)] = 0
            summaries.add(totals, cohort, residual)
        totals *= rollout.weights[units, None]
        totals *= divide(1.0, summaries.weight, otherwise=0.0)
        yield units, totals


def clustered_covariance(summaries: Summaries) -> Array:
    return np.asarray(sum(block.T @ block for _, block in influences(summaries)))


def collapsed_variance(summaries: Summaries) -> tuple[float, float]:
    """The variance and degrees of freedom of Welch's test on one change per unit.

    A side with a single unit has no spread of its own, and borrows the other's.
    """
    rollout = summaries.comparisons.rollout
    shares = np.zeros(len(rollout.launch))
    for units, block in influences(summaries):
        shares[units] = block[:, 0]
    sides = []
    for side in (rollout.treated, ~rollout.treated):
        mass = rollout.mass[side]
        if len(mass) > 1:
            variance = divide(shares[side] ** 2, 1 - mass / mass.sum(), otherwise=0.0).sum()
            sides.append((float(variance), effective_count(mass)))
    if len(sides) == 1:
        variance, count = sides[0]
        return variance * (1 + count), max(count - 1, 1)
    total = sum(variance for variance, _ in sides)
    spread = sum(variance**2 / max(count - 1, 1) for variance, count in sides)
    return total, total**2 / spread if spread else 1.0
