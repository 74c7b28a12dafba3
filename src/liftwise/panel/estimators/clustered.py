"""Errors for estimates whose units come in clusters or pairs, or are weighted to be alike.

Many independent clusters get the sandwich. Pairs, and clusters that hold both sides, get it with a
correction for their number. A few clusters get the size-aware test, each as one unit.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from liftwise.panel.estimators.blend import filled_paths
from liftwise.panel.estimators.comparisons import Comparisons, Summaries, compare
from liftwise.panel.estimators.differences import CURVE_DRAWS, DRAWS, MANY, fewest
from liftwise.panel.estimators.noise import model_noise
from liftwise.panel.estimators.placebos import Placebos
from liftwise.panel.estimators.protocol import Errors, Method
from liftwise.panel.estimators.rollout import Rollout, effective_count
from liftwise.panel.estimators.size_aware import event_effects, permute_noise
from liftwise.panel.estimators.traits import Traits, numbered, totals_by
from liftwise.stats.arrays import Array, divide, root
from liftwise.stats.rules import Student

#: Strata with at most this many controls, on average, cannot show their controls' noise.
_CONTROLS_IN_A_PAIR = 2
#: Fewer clusters than this that hold both sides say too little of their own spread.
_FEWEST_MIXED = 4


class Linear(Protocol):
    """An estimate that is a weighted sum of the units' changes."""

    @property
    def comparisons(self) -> Comparisons: ...

    def influences(self, summaries: Summaries) -> Array: ...

    def loads(self, summaries: Summaries, *, treated: bool, matched: bool = True) -> Array: ...


def clustered_errors(fit: Linear, summaries: Summaries, method: Method) -> Errors:
    rollout = fit.comparisons.rollout
    pairs = pairs_of(rollout)
    clusters = pairs if pairs is not None else rollout.traits.clusters
    clusters = None if clusters is None else numbered(clusters)

    def by_cluster(rows: Array) -> Array:
        return rows if clusters is None else totals_by(clusters, rows)

    if method.inference == "cluster":
        shares = by_cluster(fit.influences(summaries))
        df = len(shares) - 1  # a lone cluster has no error that can be measured
        return Errors("cluster", shares.T @ shares * (df > 0), max(df, 1))

    treated, control = (by_cluster(fit.loads(summaries, treated=side)) for side in (True, False))
    sides = summaries.cohorts if summaries.detailed else slice(1)
    measured = summaries.weight[sides] > 0
    loads = np.abs(np.hstack([treated[:, sides][:, measured], control[:, sides][:, measured]]))
    count = round(min(map(effective_count, loads.T)), 6)
    is_mixed = clusters is not None and numbered(clusters, rollout.treated).max() > clusters.max()
    if count >= MANY or (is_mixed and count >= _FEWEST_MIXED):
        shares = by_cluster(fit.influences(summaries))
        if clusters is None:  # the heaviest units' squared residuals are most of the variance
            count = min(map(effective_count, loads.T**1.5))
        else:
            shares *= np.maximum(_for_own_pull(treated), _for_own_pull(control * (treated == 0)))
        return Errors("cluster" if pairs is None else "paired", shares.T @ shares, count - 1)
    draws = CURVE_DRAWS if summaries.detailed else method.draws or DRAWS
    return Errors("size-aware", _placebos(fit, summaries, draws, method.seed))


def fewest_clusters(rollout: Rollout) -> float:
    """The effective number of clusters, or else of units, on the smaller side."""
    if (clusters := rollout.traits.clusters) is None:
        return fewest(rollout)
    sides = (rollout.treated, ~rollout.treated)
    return min(effective_count(np.bincount(clusters, rollout.mass * side)) for side in sides)


def pairs_of(rollout: Rollout) -> Array | None:
    """The strata, if they are so small that each must count as one observation."""
    strata, clusters = rollout.traits.strata, rollout.traits.clusters
    if strata is None:
        return None
    if clusters is None:
        clusters = np.arange(len(strata))
    elif numbered(clusters, strata).max() > numbered(clusters).max():
        return None  # a cluster reaches across strata
    controls = len(np.unique(clusters[~rollout.treated]))
    return strata if controls <= _CONTROLS_IN_A_PAIR * len(np.unique(strata)) else None


def _for_own_pull(loads: Array) -> Array:
    """Clusters x columns: undoes each cluster's pull on the mean that its residual is taken from.

    With equal clusters this is the n / (n - 1) of a t-test.
    """
    pull = divide(np.abs(loads), np.abs(loads).sum(axis=0), otherwise=0.0)
    kept = 1 - 2 * pull + (pull**2).sum(axis=0)
    return np.where(pull > 0, 1 / np.sqrt(np.maximum(kept, 0.1)), 1.0)


def _placebos(fit: Linear, summaries: Summaries, draws: int, seed: int) -> Placebos:
    """The size-aware test on what the traits leave, widened for leaning on some controls more."""
    rollout, clusters = fit.comparisons.rollout, fit.comparisons.rollout.traits.clusters
    pieces = (
        np.arange(len(rollout.launch)) if clusters is None else numbered(clusters, rollout.group)
    )
    values, spent = _without_traits(fit.comparisons)
    merged = compare(_merged(rollout, values, pieces))
    placebos = permute_noise(Summaries(merged, summaries.detailed), draws, seed)

    variances = model_noise(merged.rollout, event_effects(merged)).sd ** 2
    treated, matched, plain = (
        variances @ totals_by(pieces, fit.loads(summaries, treated=side, matched=how)) ** 2
        for side, how in ((True, True), (False, True), (False, False))
    )
    widening = root(divide(treated + matched, treated + plain, otherwise=1.0))
    df = max(len(variances) - 2, 1)
    widening *= Student(max(df - spent, df / 3)).multiplier(0.05) / Student(df).multiplier(0.05)
    return replace(placebos, noise=placebos.noise * widening)


def _without_traits(comparisons: Comparisons) -> tuple[Array, int]:
    """The values, gaps filled, less what the traits explain; and the coefficients that took."""
    rollout = comparisons.rollout
    paths, traits, mass = filled_paths(rollout), rollout.traits, rollout.mass
    if traits.covariates is None and traits.strata is None:
        return paths * rollout.unit_scale[:, None], 0
    effects = np.vstack([event_effects(comparisons) * rollout.after, np.zeros(rollout.periods)])
    kept = effects[rollout.group] + paths[:, : rollout.starts[0]].mean(axis=1, keepdims=True)
    explained, leverage = _regressed(paths - kept, traits, mass)
    stretch = np.sqrt((1 - mass / mass.sum()) / np.maximum(1 - leverage, 0.05))
    paths = kept + (paths - kept - explained) * stretch[:, None]
    return paths * rollout.unit_scale[:, None], round(leverage.sum()) - 1


def _regressed(paths: Array, traits: Traits, mass: Array) -> tuple[Array, Array]:
    """The weighted least-squares fit of each period on the traits, and each unit's leverage."""
    if traits.covariates is None and traits.strata is not None:
        leverage = mass / np.bincount(traits.strata, mass)[traits.strata]
        return totals_by(traits.strata, leverage[:, None] * paths)[traits.strata], leverage
    x = traits.regressors(len(mass))
    solving = np.linalg.pinv(x * np.sqrt(mass)[:, None], 1e-6) * np.sqrt(mass)
    return x @ (solving @ paths), (x * solving.T).sum(axis=1)


def _merged(rollout: Rollout, values: Array, pieces: Array) -> Rollout:
    """The rollout whose units are the weighted means of these pieces."""
    weights = np.bincount(pieces, rollout.weights)
    means = totals_by(pieces, rollout.weights[:, None] * values) / weights[:, None]
    means[totals_by(pieces, ~np.isnan(rollout.values)) == 0] = np.nan
    launch = np.zeros(len(weights), int)
    launch[pieces] = rollout.launch
    return replace(rollout, values=means, launch=launch, weights=weights, traits=Traits())
