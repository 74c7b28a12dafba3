"""Tables in which y = 10 + a + b / 2 + noise, and the new arm shifts a."""

import numpy as np
import pandas as pd

import liftwise as lw


def people(n, seed, shift=0.0, direct=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    is_new, before = np.arange(n) % 2 == 1, rng.normal(size=n)
    a, b = 0.8 * before + 0.6 * rng.normal(size=n) + shift * is_new, rng.normal(size=n)
    return pd.DataFrame(
        {
            "id": seed * 1_000_000 + np.arange(n),
            "arm": np.where(is_new, "new", "control"),
            "before": before,
            "a": a,
            "b": b,
            "guess": 10 + a + b / 2,
            "y": 10 + a + b / 2 + direct * is_new + noise * rng.normal(size=n),
        }
    )


HISTORY = people(3000, seed=1).drop(columns=["arm", "before"])
TEST = people(4000, seed=2, shift=0.3).drop(columns="y")


def learned(data=TEST, **options):
    defaults = {"arm": "arm", "outcome": "y", "surrogates": ["a", "b"], "history": HISTORY}
    return lw.surrogate(data, **defaults | options)


def given(data=TEST, **options):
    return lw.surrogate(data, **{"arm": "arm", "prediction": "guess", "mse": 1.0} | options)


def gap(data, column):
    means = data.groupby("arm")[column].mean()
    return means["new"] - means["control"]
