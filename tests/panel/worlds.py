"""Panels without any effect, each of a kind that one rule of the default test is there for."""

from dataclasses import replace

import numpy as np

from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout


def panel(rng, treated, *, units=30, before=6, jitter=1.0, slow=0.0, drift=0.0, gaps=0.0):
    """Units in order of size. Jitter falls with size, slow shocks do not, and drift is shared."""
    sizes, periods = np.exp(np.linspace(-2, 2, units)), before + 4
    values = jitter * rng.normal(size=(units, periods)) / np.sqrt(sizes)[:, None]
    values += slow * rng.normal(size=(units, periods)).cumsum(axis=1)
    values += drift * np.outer(sizes**-0.5, rng.normal(size=periods).cumsum())
    launch = np.full(units, periods)
    launch[treated] = before
    is_missing = rng.random((len(treated), periods)) < gaps
    is_missing[:, [0, -1]] = False
    values[treated] = np.where(is_missing, np.nan, values[treated])
    return Rollout(values, launch, sizes)


SMALLEST, LARGEST, MIDDLE = [0, 1, 2], [-1, -2, -3], [13, 15, 17]
WORLDS = {
    "small treated": (SMALLEST, {}),
    "large treated": (LARGEST, {}),
    "slow shocks, large": (LARGEST, {"slow": 0.5}),
    "slow shocks, small": (SMALLEST, {"slow": 0.5}),
    "drift, small": (SMALLEST, {"drift": 1.0}),
    "drift, large": (list(range(-8, 0)), {"drift": 1.0}),
    "middle": (MIDDLE, {}),
    "short history": (MIDDLE, {"before": 2}),
    "short history, small": (SMALLEST, {"before": 2}),
    "gaps": (MIDDLE, {"gaps": 0.7}),
}


def rejections(name, runs, effect=0.0, estimator=differences):
    (treated, options), rng, count = WORLDS[name], np.random.default_rng(0), 0
    for seed in range(runs):
        rollout = panel(rng, treated, **options)
        rollout = replace(rollout, values=rollout.values + effect * rollout.live)
        count += measure(rollout, Method("level", draws=99, seed=seed), estimator).p_value <= 0.05
    return count / runs
