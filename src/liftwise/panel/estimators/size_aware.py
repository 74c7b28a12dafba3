"""The size-aware permutation test, after Ferman and Pinto (2019).

Units keep their launch dates and weights. What is dealt out again is their noise: each unit's
residual path, standardised by its own spread and scaled to that of the unit which receives it.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from liftwise.panel.estimators.comparisons import Comparisons, Summaries
from liftwise.panel.estimators.noise import model_noise, size_shocks
from liftwise.panel.estimators.placebos import Placebos, shuffles
from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.arrays import Array, divide, root

_MOST_UNITS = 1500
_BLOCK_DRAWS = 5000
# Picking rows beats multiplying matrices for a group this many times smaller than the panel.
_SPARSE = 60


def permute_noise(summaries: Summaries, draws: int, seed: int) -> Placebos:
    comparisons = summaries.comparisons
    whole = comparisons.rollout
    rollout, stretch = _thinned(whole)
    noise = model_noise(rollout, event_effects(comparisons))
    spread, units = rollout.mass * noise.sd * stretch, len(stretch)
    share, strength = _stakes(rollout, np.abs(spread))
    paths = np.vstack([noise.paths, whole.after, np.zeros(whole.periods)])
    masses = np.bincount(whole.group, whole.mass)

    errors, overlap = np.zeros((2, draws, summaries.count))
    by_size = np.zeros((units, summaries.count))
    for group, added in _contributions(summaries, paths):
        members = rollout.members[group]
        size = np.average(noise.size[members], weights=rollout.mass[members])
        by_size += added[:units] * masses[group] * size
        effect = added[units:][rollout.group] * strength[:, None] * masses[group]
        for first in range(0, draws, _BLOCK_DRAWS):
            rows = slice(first, first + _BLOCK_DRAWS)
            donors = _donors(units, min(_BLOCK_DRAWS, draws - first), seed, first)
            donors = donors[:, members[0] : members[-1] + 1]
            errors[rows] += _dealt(added[:units], donors, spread[members])
            if units == len(whole.launch):  # a sample of a large panel overlaps too little to count
                overlap[rows] += _dealt(effect, donors, share[members])

    errors = errors * _gap_inflation(summaries) + size_shocks(rollout, noise, by_size, draws, seed)
    overlap = np.clip(divide(overlap, summaries.exposure, otherwise=0.0), -1, 1)
    if summaries.detailed:
        overlap[:, summaries.events][:, summaries.event_times < 0] = 0
    errors[np.abs(overlap) > 1 - 1e-9] = 0  # the real assignment ties with itself
    return Placebos(errors, overlap, floor=1 / whole.assignments)


def _stakes(rollout: Rollout, spread: Array) -> tuple[Array, Array]:
    """Each unit's share of its group's error, and how much of that error its own path holds.

    An error in the estimate comes mostly from the treated units that weigh most, so theirs are
    the paths that take it along when they are dealt to other units.
    """
    group, stake = rollout.group, np.where(rollout.treated, spread, 1.0)
    share = stake / np.bincount(group, stake)[group]
    return share, share / np.bincount(group, share**2)[group]


def event_effects(comparisons: Comparisons) -> Array:
    """Cohorts x periods: the average effect at that time since launch, on the unit-free scale."""
    curve = Summaries(comparisons, detailed=True)
    relative = divide(curve.effects, curve.exposure, otherwise=0.0)[curve.events]
    since = np.arange(comparisons.rollout.periods) - curve.starts[:, None]
    return np.asarray(relative[since - curve.event_times[0]])


def _thinned(rollout: Rollout) -> tuple[Rollout, Array]:
    """The units in drawing order. In a large panel a spread of each group stands in for it.

    The second result stretches those units to the group's variance. Its signs alternate, since
    a sample's errors would otherwise cancel against the rest of the permutation.
    """
    if len(rollout.launch) <= _MOST_UNITS:
        return rollout.select(rollout.order), np.ones(len(rollout.launch))
    most, mass, chosen, stretch = max(_MOST_UNITS // len(rollout.members), 20), rollout.mass, [], []
    for members in np.split(
        rollout.order, np.cumsum([len(group) for group in rollout.members])[:-1]
    ):
        count = min(most, len(members))
        chosen.append(members[((np.arange(count) + 0.5) * len(members) / count).astype(int)])
        factor = np.linalg.norm(mass[members]) / np.linalg.norm(mass[chosen[-1]])
        stretch.append(factor * (-1.0) ** (np.arange(count) * (count < len(members))))
    return rollout.select(np.concatenate(chosen)), np.concatenate(stretch)


@lru_cache(maxsize=2)
def _donors(units: int, draws: int, seed: int, first: int) -> Array:
    """Draws x units: whose noise each unit gets. The checks, and placebo rollouts, reuse it."""
    return shuffles(np.arange(units), draws, np.random.default_rng([seed, 0, first]))


def _dealt(shares: Array, donors: Array, weights: Array) -> Array:
    """For each draw, the sum over units of the unit's weight times its donor's row."""
    if shares.shape[1] == 1:
        return np.asarray(shares[:, 0][donors] @ weights)[:, None]
    if len(weights) * _SPARSE < len(shares):
        total = np.zeros((len(donors), shares.shape[1]))
        for column, weight in zip(donors.T, weights, strict=True):
            total += (shares * weight)[column]
        return total
    received = np.zeros((len(donors), len(shares)))
    np.put_along_axis(received, donors, weights, axis=1)
    return np.asarray(received @ shares)


def _group_totals(rollout: Rollout, amounts: Array) -> tuple[Array, Array]:
    """Totals over each cohort and over its controls in each period, were no unit ever missing."""
    totals = np.bincount(rollout.group, amounts)
    controls = np.zeros((len(rollout.starts), rollout.periods))
    for group, total in enumerate(totals):
        controls[:group, : rollout.serves_until(group)] += total
    return totals[:-1, None], controls


def _contributions(summaries: Summaries, paths: Array) -> Iterator[tuple[int, Array]]:
    """For each group, what each path would add to each column if a unit of mass one had it."""
    comparisons = summaries.comparisons
    rollout, cohorts = comparisons.rollout, len(summaries.starts)
    exposure = comparisons.exposure(comparisons.treated) * comparisons.valid
    treated, controls = (
        divide(exposure, total, 0.0) for total in _group_totals(rollout, rollout.mass)
    )
    bases = paths @ rollout.base_periods.T
    serving = np.zeros((len(paths), summaries.count))
    served = np.zeros(cohorts, int)
    for group in range(cohorts + 1):
        until = rollout.serves_until(group)
        for cohort in range(group if until else 0):
            span = slice(served[cohort], until)
            change = paths[:, span] - bases[:, cohort, None]
            summaries.add(serving, cohort, -change * controls[cohort, span], span.start)
            served[cohort] = until
        totals = serving.copy()
        if group < cohorts:
            summaries.add(totals, group, (paths - bases[:, group, None]) * treated[group])
        yield group, divide(totals, summaries.weight, otherwise=0.0)


def _gap_inflation(summaries: Summaries) -> Array | float:
    """How much noisier each column is for resting on fewer units than a full panel would give."""
    comparisons = summaries.comparisons
    rollout = comparisons.rollout
    if rollout.balanced:
        return 1.0
    totals = zip(*(_group_totals(rollout, rollout.weights**power) for power in (2, 1)), strict=True)
    full = sum(divide(squares, weight**2, otherwise=0.0) for squares, weight in totals)
    sides = (comparisons.treated, comparisons.control)
    actual = sum(divide(side.squared_weight, side.weight**2, otherwise=0.0) for side in sides)
    return root(summaries.average(divide(actual, full, otherwise=1.0)))
