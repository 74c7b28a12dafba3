"""Synthetic difference-in-differences (Arkhangelsky et al. 2021), one cohort at a time."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from liftwise.panel.estimators.blend import MOST_GAPS, against_blend, filled_paths, gap_share
from liftwise.panel.estimators.comparisons import Comparisons, Summaries
from liftwise.panel.estimators.noise import Noise, model_noise, size_shocks
from liftwise.panel.estimators.placebos import Placebos, every_assignment, shuffles
from liftwise.panel.estimators.protocol import Errors, Estimator, Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.size_aware import event_effects
from liftwise.stats.arrays import Array, divide

#: Beyond this many controls, only those nearest in trend are candidates.
MOST_DONORS = 200
_DRAWS = 199
#: Placebos are fitted in blocks, whose arrays have about this many cells.
_BLOCK_CELLS = 1 << 18
#: With fewer periods before launch, a blend fits any unit and its misfit says nothing.
_FEWEST_TO_JUDGE_FIT = 12


@dataclass(frozen=True)
class Synthetic:
    comparisons: Comparisons
    #: Cohorts x units, and cohorts x periods.
    unit_weights: Array
    period_weights: Array
    #: By draws and seed. The overall effect and the curve share them.
    refits: dict[tuple[int, int], Array] = field(default_factory=dict)
    name = "synthetic difference-in-differences"

    @cached_property
    def noise(self) -> Noise:
        return model_noise(self.comparisons.rollout, event_effects(self.comparisons))

    @property
    def estimator(self) -> Estimator:
        return synthesize

    def errors(self, summaries: Summaries, method: Method) -> Errors:
        return Errors("placebo", _placebos(self, summaries, method.draws or _DRAWS, method.seed))


def donors_of(rollout: Rollout) -> Array:
    """The units that are never treated and were mostly seen, in drawing order."""
    usable = ~rollout.treated & (gap_share(rollout) <= MOST_GAPS)
    return np.asarray(rollout.order[usable[rollout.order]])


def synthesize(rollout: Rollout) -> Synthetic:
    paths, donors = filled_paths(rollout), donors_of(rollout)
    units, periods = np.zeros((len(rollout.starts), len(paths))), np.zeros(rollout.after.shape)
    for cohort, members in enumerate(rollout.members[:-1]):
        blend = _blends(rollout, paths, members[None], donors[None], rollout.starts[cohort])
        units[cohort], periods[cohort] = blend.units[0], blend.periods[0]
    return Synthetic(against_blend(rollout, paths, units, periods), units, periods)


def _placebos(fit: Synthetic, summaries: Summaries, draws: int, seed: int) -> Placebos:
    compared, rollout, noise = fit.comparisons, fit.comparisons.rollout, fit.noise
    if (draws, seed) not in fit.refits:
        fit.refits[draws, seed] = _refitted(fit, draws, seed)
    exposure = compared.exposure(compared.treated)
    errors = summaries.total(fit.refits[draws, seed] * exposure)
    by_size = np.zeros((len(noise.paths), summaries.count))
    for cohort, real in enumerate(rollout.members[:-1]):
        size = np.average(noise.size[real], weights=rollout.mass[real])
        apart = size - fit.unit_weights[cohort] @ noise.size
        changes = noise.paths - noise.paths @ fit.period_weights[cohort, :, None]
        summaries.add(by_size, cohort, apart * changes * exposure[cohort])
    errors += size_shocks(rollout, noise, by_size, len(errors), seed)
    errors /= summaries.weight
    errors[np.abs(errors) <= rollout.rounding] = 0
    return Placebos(errors, np.zeros_like(errors))


def _refitted(fit: Synthetic, draws: int, seed: int) -> Array:
    """Draws x cohorts x periods: the gaps when controls take the launch dates, at the real noise.

    That is the modelled noise or, where it says more, how badly the blend fitted before launch.
    """
    rollout, sd = fit.comparisons.rollout, fit.noise.sd
    paths, pool, cohorts = filled_paths(rollout), donors_of(rollout), rollout.members[:-1]
    counts = [len(members) for members in cohorts]
    *placebo_cohorts, donors = np.split(
        pool[_deals(counts, len(pool), draws, seed)], np.cumsum(counts), axis=1
    )
    gaps, step = (
        np.zeros((len(donors), *rollout.after.shape)),
        _BLOCK_CELLS // max(paths.shape) ** 2 + 1,
    )
    for cohort, (start, members) in enumerate(zip(rollout.starts, placebo_cohorts, strict=True)):
        real = _shares(rollout, cohorts[cohort][None])[0] - fit.unit_weights[cohort]
        for first in range(0, len(donors), step):
            rows = slice(first, first + step)
            blends = _blends(rollout, paths, members[rows], donors[rows], start)
            contrasts = _shares(rollout, members[rows]) - blends.units
            gap = contrasts @ paths
            ratio = np.linalg.norm(real * sd) / np.linalg.norm(contrasts * sd, axis=1)
            if start >= _FEWEST_TO_JUDGE_FIT:
                misfits = (real @ paths[:, :start]).std(), gap[:, :start].std(axis=1)
                ratio = np.maximum(ratio, divide(*misfits, otherwise=0.0))
            baseline = (gap * blends.periods).sum(axis=1, keepdims=True)
            gaps[rows, cohort] = (gap - baseline) * ratio[:, None]
    return gaps


def _deals(counts: list[int], controls: int, draws: int, seed: int) -> Array:
    """Draws x controls: orders in which the cohorts' places come first, and the donors last."""
    counts = [*counts, controls - sum(counts)]
    ways = math.lgamma(controls + 1) - sum(math.lgamma(count + 1) for count in counts)
    if ways <= math.log(draws):
        groups = every_assignment(counts)
    else:
        ordered = np.repeat(np.arange(len(counts)), counts)
        groups = shuffles(ordered, draws, np.random.default_rng(seed))
    return np.argsort(groups, axis=1, kind="stable")


def _shares(rollout: Rollout, members: Array) -> Array:
    """Rows x units: each member's weight in the mean of its row."""
    shares, mass = np.zeros((len(members), len(rollout.mass))), rollout.mass[members]
    np.put_along_axis(shares, members, mass / mass.sum(axis=1, keepdims=True), axis=1)
    return shares


class _Blends(NamedTuple):
    """Rows x units, and rows x periods."""

    units: Array
    periods: Array


def _blends(rollout: Rollout, paths: Array, members: Array, donors: Array, start: int) -> _Blends:
    """For each row of members, the weights of its donors and of the periods before launch."""
    target = _shares(rollout, members) @ paths[:, :start]
    if donors.shape[1] > MOST_DONORS:
        distance = (paths[donors, :start] - target[:, None]).std(axis=2)
        donors = np.take_along_axis(donors, np.argsort(distance)[:, :MOST_DONORS], axis=1)
    before, after = paths[donors, :start], paths[donors, start:]
    steps = np.diff(before).reshape(len(donors), -1)
    sd = steps.std(axis=1, ddof=1) if steps.shape[1] > 1 else np.zeros(len(donors))
    sd = np.maximum(sd, 1e-9 * np.abs(before).max() or 1.0)
    ridge = (members.shape[1] * after.shape[2]) ** 0.25
    units, periods = np.zeros((len(donors), len(paths))), np.zeros((len(donors), rollout.periods))
    np.put_along_axis(units, donors, _on_simplex(before.swapaxes(1, 2), target, ridge * sd), axis=1)
    periods[:, :start] = _on_simplex(before, after.mean(axis=2), 1e-6 * sd)
    return _Blends(units, periods)


def _on_simplex(columns: Array, targets: Array, ridges: Array) -> Array:
    """For each problem, the blend of columns, plus a constant, nearest its target under a ridge."""
    from scipy.optimize import nnls

    # With weights that sum to one this is the shortest blend of the columns' misses. Any
    # non-negative solution that is merely pulled towards that sum is a multiple of it.
    misses = columns - targets[..., None]
    misses -= misses.mean(axis=1, keepdims=True)
    problems, rows, count = misses.shape
    systems = np.hstack([misses, ridges[:, None, None] * math.sqrt(rows) * np.eye(count)])
    systems /= np.linalg.norm(systems, axis=1).min(axis=1)[:, None, None]
    systems = np.hstack([systems, np.ones((problems, 1, count))])
    sum_to_one = np.append(np.zeros(rows + count), 1)
    weights = np.array([nnls(system, sum_to_one, maxiter=50 * count)[0] for system in systems])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
