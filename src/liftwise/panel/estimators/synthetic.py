"""Synthetic difference-in-differences (Arkhangelsky et al. 2021), one cohort at a time."""

import math
from dataclasses import dataclass

import numpy as np

from liftwise.panel.estimators.blend import MOST_GAPS, against_blend, filled_paths, gap_share
from liftwise.panel.estimators.comparisons import Comparisons, Summaries
from liftwise.panel.estimators.noise import model_noise, size_shocks
from liftwise.panel.estimators.placebos import Placebos, every_assignment, shuffles
from liftwise.panel.estimators.protocol import Errors, Estimator, Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.size_aware import event_effects
from liftwise.stats.arrays import Array, divide

#: Beyond this many controls, only those nearest in trend are candidates.
MOST_DONORS = 200
_DRAWS = 199
#: With fewer periods before launch, a blend fits any unit and its misfit says nothing.
_FEWEST_TO_JUDGE_FIT = 12


@dataclass(frozen=True)
class Synthetic:
    comparisons: Comparisons
    #: Cohorts x units, and cohorts x periods.
    unit_weights: Array
    period_weights: Array
    name = "synthetic difference-in-differences"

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
        units[cohort, donors], periods[cohort] = _weights(rollout, paths, members, donors, cohort)
    return Synthetic(against_blend(rollout, paths, units, periods), units, periods)


def _placebos(fit: Synthetic, summaries: Summaries, draws: int, seed: int) -> Placebos:
    """Give the launch dates to controls and fit again, scaling each result to the real noise.

    That is the modelled noise or, where it says more, how badly the blend fitted before launch.
    """
    rollout = fit.comparisons.rollout
    noise = model_noise(rollout, event_effects(fit.comparisons))
    paths, mass = filled_paths(rollout), rollout.mass
    pool = donors_of(rollout)
    counts = [len(cohort) for cohort in rollout.members[:-1]]
    counts.append(len(pool) - sum(counts))
    ways = math.lgamma(len(pool) + 1) - sum(math.lgamma(count + 1) for count in counts)
    if ways <= math.log(draws):
        dealt = every_assignment(counts)
    else:
        groups = np.repeat(np.arange(len(counts)), counts)
        dealt = shuffles(groups, draws, np.random.default_rng(seed))

    def spread(members: Array, donors: Array, blend: Array) -> float:
        own = np.linalg.norm((mass * noise.sd)[members]) / mass[members].sum()
        return math.hypot(own, np.linalg.norm(blend * noise.sd[donors]))

    def gap(members: Array, donors: Array, blend: Array) -> Array:
        return np.asarray(np.average(paths[members], 0, mass[members]) - blend @ paths[donors])

    compared = fit.comparisons
    exposure = compared.exposure(compared.treated)
    errors, by_size = (np.zeros((len(rows), summaries.count)) for rows in (dealt, paths))
    for cohort, real in enumerate(rollout.members[:-1]):
        blend = fit.unit_weights[cohort]
        real_spread, start = spread(real, pool, blend[pool]), rollout.starts[cohort]
        real_misfit = gap(real, pool, blend[pool])[:start].std()
        apart = np.average(noise.size[real], weights=mass[real]) - blend @ noise.size
        changes = noise.paths - noise.paths @ fit.period_weights[cohort, :, None]
        summaries.add(by_size, cohort, apart * changes * exposure[cohort])
        for totals, row in zip(errors, dealt, strict=True):
            members, donors = pool[row == cohort], pool[row == len(counts) - 1]
            blend, periods = _weights(rollout, paths, members, donors, cohort)
            path = gap(members, donors, blend)
            ratio = real_spread / spread(members, donors, blend)
            if start >= _FEWEST_TO_JUDGE_FIT:
                ratio = max(ratio, float(divide(real_misfit, path[:start].std(), otherwise=0.0)))
            summaries.add(totals, cohort, (path - path @ periods) * ratio * exposure[cohort])
    errors += size_shocks(rollout, noise, by_size, len(dealt), seed)
    errors /= summaries.weight
    errors[np.abs(errors) <= rollout.rounding] = 0
    return Placebos(errors, np.zeros_like(errors))


def _weights(
    rollout: Rollout, paths: Array, members: Array, donors: Array, cohort: int
) -> tuple[Array, Array]:
    """The weights of the donors, and of the periods before launch."""
    start = rollout.starts[cohort]
    target = np.average(paths[members, :start], axis=0, weights=rollout.mass[members])
    nearest = np.argsort((paths[donors, :start] - target).std(axis=1))[:MOST_DONORS]
    before, after = np.split(paths[donors[nearest]], [start], axis=1)
    steps = np.diff(before, axis=1)
    sd = float(steps.std(ddof=1)) if steps.size > 1 else 0.0
    sd = max(sd, 1e-9 * float(np.abs(before).max())) or 1.0
    units, periods = np.zeros(len(donors)), np.zeros(rollout.periods)
    ridge = (len(members) * after.shape[1]) ** 0.25
    units[nearest] = _on_simplex(before.T / sd, target / sd, ridge)
    periods[:start] = _on_simplex(before / sd, after.mean(axis=1) / sd, 1e-6)
    return units, periods


def _on_simplex(columns: Array, target: Array, ridge: float) -> Array:
    """The blend of columns, plus a constant, that is nearest the target under a ridge penalty."""
    from scipy.optimize import nnls

    # With weights that sum to one this is the shortest blend of the columns' misses. Any
    # non-negative solution that is merely pulled towards that sum is a multiple of it.
    misses = columns - target[:, None]
    misses -= misses.mean(axis=0)
    count = misses.shape[1]
    system = np.vstack([misses, ridge * math.sqrt(len(target)) * np.eye(count)])
    system = np.vstack([system / np.linalg.norm(system, axis=0).min(), np.ones(count)])
    weights = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=50 * count)[0]
    return np.asarray(weights / weights.sum())
