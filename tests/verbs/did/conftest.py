import numpy as np
import pandas as pd
import pytest

import liftwise as lw


@pytest.fixture
def make_panel():
    """A long panel with unit levels, a common trend, noise and a planted effect."""

    def make(starts=(5,) * 4 + (0,) * 16, periods=8, effect=2.0, noise=0.3, seed=1):
        rng, starts = np.random.default_rng(seed), np.array(starts)[:, None]
        time = np.arange(1, periods + 1)
        live = (starts > 0) & (time >= starts)
        y = rng.normal(50, 2, starts.shape) - time + rng.normal(0, noise, live.shape)
        return pd.DataFrame(
            {
                "unit": np.repeat([f"u{place:02}" for place in range(len(starts))], periods),
                "time": np.tile(time, len(starts)),
                "start": np.repeat(starts, periods),
                "live": live.ravel().astype(int),
                "y": (y + effect * live).ravel(),
            }
        )

    return make


@pytest.fixture
def did():
    def run(data, **options):
        how = {} if {"start", "treated_units"} & set(options) else {"treated": "live"}
        return lw.did(data, **{"unit": "unit", "time": "time", "metric": "y", **how, **options})

    return run
