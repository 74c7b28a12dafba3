"""python -m studies.calibration.matching [RUNS] [WORD]: rollouts with covariates, strata, clusters.

Each world has no effect, and a trend or a shock that misleads whoever ignores the trait.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from liftwise.panel.checks import Evidence, run_checks
from liftwise.panel.estimators.conditional import given_traits
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.traits import Traits
from studies.calibration.tables import table, with_error

BEFORE, PERIODS = 8, 12


def drifts(rng, count):
    return rng.normal(size=(count, PERIODS)).cumsum(axis=1)


def markets(rng, treated, shared, traits, *, spread=0.8, staggered=False, gaps=0.0):
    """Lognormal sizes; noise that is heavy-tailed, partly slow, and larger in small markets."""
    sizes = np.exp(spread * rng.normal(size=len(treated)))
    noise = rng.standard_t(5, (len(sizes), PERIODS)) / np.sqrt(sizes)[:, None]
    values = 100 * sizes[:, None] * (1 + 0.01 * (noise + 0.3 * drifts(rng, len(sizes)) + shared))
    missing = rng.random(values.shape) < gaps
    missing[:, [0, -1]] = False
    launch = BEFORE - 2 * rng.integers(0, 3 if staggered else 1, len(sizes))
    return Rollout(
        np.where(missing, np.nan, values),
        np.where(treated, launch, PERIODS),
        np.ones(len(sizes)),
        traits=traits,
    )


def selected(rng, units, count, **options):
    """Markets with a high covariate grow faster, and are likelier to be treated."""
    x = rng.normal(size=(units, 2))
    treated = np.argsort(np.argsort(-x[:, 0] - rng.gumbel(size=units))) < count
    shared = np.outer(x[:, 0], 0.5 * np.arange(PERIODS))
    return markets(rng, treated, shared, Traits(covariates=x), **options)


def stratified(rng, strata, size, counts, **options):
    """Each stratum has its own drift; `counts` gives their treated units, in turn."""
    stratum = np.repeat(np.arange(strata), size)
    treated = np.tile(np.arange(size), strata) < np.resize(counts, strata)[stratum]
    return markets(rng, treated, drifts(rng, strata)[stratum], Traits(strata=stratum), **options)


def clustered(rng, clusters, count, *, share=1.0, **options):
    """States of 2 to 12 markets share shocks. `share` of a treated state's markets are treated."""
    state = np.repeat(np.arange(clusters), rng.integers(2, 13, clusters))
    is_first = np.diff(state, prepend=-1) > 0
    treated = (state < count) & (is_first | (rng.random(len(state)) < share))
    shared = 0.5 * drifts(rng, clusters)[state]
    return markets(rng, treated, shared, Traits(clusters=state), **options)


@cache
def stores():
    rows = pd.read_csv(Path(os.environ["LIFTWISE_REFERENCE_DATA"], "geo", "walmart.csv.gz"))
    return rows.pivot(index="store", columns="week", values="sales").to_numpy()


def real(rng, design):
    """60 weeks of real stores, the last 8 of them treated. The trait is a store's earlier size."""
    first = rng.integers(stores().shape[1] - 60)
    values = stores()[:, first : first + 60]
    values = values[np.argsort(values[:, :52].mean(axis=1))][1:]
    rank, size = np.arange(len(values)), np.log(values[:, :52].mean(axis=1))
    treated = rng.permutation(rank) < 4
    traits = Traits(covariates=(size - size.mean())[:, None])
    if design == "strata":
        traits = Traits(strata=rank // 11)
    if design == "pairs":
        treated, traits = rank % 2 == rng.integers(0, 2, 22)[rank // 2], Traits(strata=rank // 2)
    return Rollout(values, np.where(treated, 52, 60), np.ones(len(values)), traits=traits)


WORLDS = {
    "covariates, 1 of 30": lambda rng: selected(rng, 30, 1),
    "covariates, 3 of 15": lambda rng: selected(rng, 15, 3),
    "covariates, 4 of 40": lambda rng: selected(rng, 40, 4),
    "covariates, 15 of 60": lambda rng: selected(rng, 60, 15),
    "covariates, 15 of 60, staggered": lambda rng: selected(rng, 60, 15, staggered=True),
    "covariates, 8 of 40, gaps": lambda rng: selected(rng, 40, 8, gaps=0.15),
    "covariates, 150 of 600": lambda rng: selected(rng, 600, 150),
    "strata, 3 of 10": lambda rng: stratified(rng, 3, 10, [1, 2, 7]),
    "strata, 6 of 4": lambda rng: stratified(rng, 6, 4, [1]),
    "strata, 4 of 10, staggered": lambda rng: stratified(rng, 4, 10, [2, 7], staggered=True),
    "strata, 40 of 8": lambda rng: stratified(rng, 40, 8, [5]),
    "pairs, 4": lambda rng: stratified(rng, 4, 2, [1]),
    "pairs, 8": lambda rng: stratified(rng, 8, 2, [1]),
    "pairs, 25": lambda rng: stratified(rng, 25, 2, [1]),
    "pairs, 25, very unequal": lambda rng: stratified(rng, 25, 2, [1], spread=1.5),
    "cluster, 1 of 25": lambda rng: clustered(rng, 25, 1),
    "cluster, 4 of 20": lambda rng: clustered(rng, 20, 4),
    "cluster, 12 of 30": lambda rng: clustered(rng, 30, 12),
    "cluster, 12 of 30, staggered inside": lambda rng: clustered(rng, 30, 12, staggered=True),
    "cluster, half of 3 of 20": lambda rng: clustered(rng, 20, 3, share=0.5),
    "cluster, half of 10 of 20": lambda rng: clustered(rng, 20, 10, share=0.5),
    "cluster, 70 of 150": lambda rng: clustered(rng, 150, 70),
    "Walmart, covariate, 4 of 44": lambda rng: real(rng, "covariates"),
    "Walmart, strata, 4 of 44": lambda rng: real(rng, "strata"),
    "Walmart, 22 pairs": lambda rng: real(rng, "pairs"),
}


def rejections(world, runs, *, lift=0.0, ignoring=False):
    rng, count = np.random.default_rng(0), 0
    for seed in range(runs):
        rollout = WORLDS[world](rng)
        rollout = replace(rollout, values=rollout.values * (1 + lift * rollout.live))
        rollout = replace(rollout, traits=Traits()) if ignoring else rollout
        fit = measure(rollout, Method("proportional", draws=199, seed=seed), given_traits)
        count += fit.p_value < 0.05
    return count / runs


def false_alarms(world, runs):
    rng, method, count = np.random.default_rng(1), Method("proportional", draws=199), 0
    for _ in range(runs):
        checks, _ = run_checks(Evidence(measure(WORLDS[world](rng), method, given_traits)), method)
        count += any(check.status == "fail" for check in checks)
    return count / runs


def row(world, runs):
    return [
        world,
        with_error(rejections(world, runs), runs),
        with_error(rejections(world, runs // 4, ignoring=True), runs // 4),
        with_error(rejections(world, runs // 4, lift=0.02), runs // 4),
        with_error(false_alarms(world, runs // 10), runs // 10),
    ]


def main(runs="1000", word=""):
    table(
        "Rollouts with covariates, strata or clusters, %",
        ["World", "False positives", "If the trait is ignored", "Power at +2%", "A check fails"],
        (row(world, int(runs)) for world in WORLDS if word in world),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
