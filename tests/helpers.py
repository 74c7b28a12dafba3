"""Small tables with known answers, and quick ways into a readout."""

import numpy as np
import pandas as pd

import liftwise as lw


def users(n=4000, seed=0, lift=0.0, treated=0.5):
    """Units whose `y` has mean 10 and correlation 0.8 with the covariate `x`."""
    rng = np.random.default_rng(seed)
    x, is_new = rng.normal(size=n), rng.random(n) < treated
    y = (10 + 2.4 * x + 1.8 * rng.normal(size=n)) * (1 + lift * is_new)
    arm = np.where(is_new, "new", "control")
    return pd.DataFrame({"user_id": np.arange(n), "arm": arm, "x": x, "y": y})


def two_arms(control, new, **columns):
    arm = ["control"] * len(control) + ["new"] * len(new)
    return pd.DataFrame({"arm": arm, "y": np.concatenate([control, new]), **columns})


def ab(data, metrics=("y",), **options):
    return lw.ab(data, **{"arm": "arm", "metrics": metrics, **options})


def effect(data, *arguments, **options):
    return ab(data, *arguments, **options).effects[0]


def check(readout, name):
    return next(each for each in readout.checks if each.name == name)


def numbers(found):
    return [found.estimate, found.se, found.p_value, found.lift, *found.ci, *found.lift_set[0]]
