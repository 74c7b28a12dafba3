"""The plain permutation test: deal the launch dates out again, and estimate again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.placebos import Placebos, every_assignment, shuffles
from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.arrays import Array, divide

_BLOCK_CELLS = 1 << 22


def permute(summaries: Summaries, draws: int, seed: int) -> Placebos:
    rollout, effect = summaries.comparisons.rollout, float(summaries.effects[0])
    # Estimating again with the effect taken out shows how much of it each placebo picks up.
    step = effect or float(np.nanstd(rollout.values)) or 1.0
    scale = rollout.unit_scale[:, None] / (summaries.exposure[0] or 1.0)
    lowered = replace(rollout, values=rollout.values - step * scale * rollout.live)
    columns = _Columns(rollout)
    terms = [columns.terms(rollout, lowered, cohort) for cohort in range(len(rollout.starts))]
    blocks = _assignments(rollout, draws, seed, terms[0][0].size)
    given, without = np.concatenate([columns.estimates(terms, groups) for groups in blocks]).T
    overlap = (given - without) / step
    noise = given - effect * overlap
    noise[np.abs(noise) <= rollout.rounding] = 0
    complete = rollout.assignments <= draws
    return Placebos(noise[:, None], overlap[:, None], complete, 1 / rollout.assignments)


def _assignments(rollout: Rollout, draws: int, seed: int, width: int) -> Iterator[Array]:
    size = max(_BLOCK_CELLS // max(len(rollout.launch), width), 1)
    if rollout.assignments <= draws:
        rows = every_assignment([len(members) for members in rollout.members])
        yield from (rows[first : first + size] for first in range(0, len(rows), size))
        return
    rng = np.random.default_rng(seed)
    for first in range(0, draws, size):
        yield shuffles(np.sort(rollout.group), min(size, draws - first), rng)


class _Columns:
    """The periods since the first launch. In a balanced panel, those between launches merge."""

    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        every = np.arange(rollout.starts[0], rollout.periods)
        self.firsts = rollout.starts if rollout.balanced else every
        #: The columns at which each cohort launches, and the end.
        self.edges = np.searchsorted(self.firsts, [*rollout.starts, rollout.periods])

    def terms(self, given: Rollout, lowered: Rollout, cohort: int) -> Array:
        """Units x columns since launch x (weight, change, exposure) x the two panels."""
        firsts, order, panels = self.firsts[self.edges[cohort] :], given.order, []
        for rollout in (given, lowered):
            base = rollout.baselines(rollout.values)[:, cohort, None]
            change = rollout.values - base
            weight = ~np.isnan(change) * rollout.weights[:, None]
            parts = (1.0, change, base if rollout.proportional else 1.0)
            weighted = (np.where(weight > 0, weight * part, 0) for part in parts)
            panels.append([np.add.reduceat(term, firsts, axis=1)[order] for term in weighted])
        return np.ascontiguousarray(np.transpose(panels, (2, 3, 1, 0)))

    def estimates(self, terms: list[Array], groups: Array) -> Array:
        """The overall effect in both panels, for each row of group numbers."""
        effect, weight = np.zeros((2, len(groups), 2))
        last = len(terms) - 1
        for cohort, own in enumerate(terms):
            treated, edges = _totals(groups == cohort, own), self.edges - self.edges[cohort]
            stages = [
                (stage, own[:, edges[stage] : edges[stage + 1]])
                for stage in range(cohort, last + 1)
            ]
            if self.rollout.never_only:
                stages = [(last, own)]
            control = np.concatenate([_totals(groups > stage, part) for stage, part in stages], 1)
            valid = control[:, :, 2] > 0
            movement = divide(control[:, :, 1], control[:, :, 2], otherwise=0.0)
            effect += (valid * (treated[:, :, 1] - movement * treated[:, :, 2])).sum(axis=1)
            weight += (valid * treated[:, :, 0]).sum(axis=1)
        return divide(effect, weight, otherwise=0.0)


def _totals(chosen: Array, terms: Array) -> Array:
    totals = chosen.astype(float) @ terms.reshape(len(terms), -1)
    return np.asarray(totals.reshape(len(chosen), *terms.shape[1:]))
