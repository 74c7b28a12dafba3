"""Small, gappy, lumpy panels under random options: a readout or an InputError, never a crash."""

import json

import numpy as np
import pytest

import liftwise as lw

CHOICES = {
    "metric": ["y", "y/n", "sum(y)", "y - 3"],
    "baseline": ["average", "average", "last"],
    "controls": ["not-yet", "not-yet", "never", "synthetic"],
    "scale": ["auto", "level", "proportional"],
    "inference": ["auto", "auto", "auto", "permutation", "cluster", "collapse"],
    "weights": [None, None, "n"],
    "placebo_metrics": [[], ["n"]],
}


def ugly_case(seed):
    rng = np.random.default_rng(seed)
    units, periods = rng.choice([2, 3, 5, 12, 30]), rng.choice([2, 3, 6])
    starts = rng.integers(1, periods + 1, units) * (rng.random(units) < rng.choice([0.3, 0.3, 1]))
    starts[0] = periods
    sizes = rng.lognormal(rng.choice([-2, 1, 5]), rng.choice([0, 2]), (units, 1))
    data = {
        "unit": np.repeat(np.arange(units), periods),
        "time": np.tile(np.arange(1, periods + 1), units),
        "start": np.repeat(starts, periods),
        "y": rng.poisson(sizes, (units, periods)).ravel(),
        "n": rng.poisson(rng.choice([1, 100]), units * periods),
    }
    kept = rng.random(units * periods) >= rng.choice([0, 0, 0.3])
    options = {name: each[rng.integers(len(each))] for name, each in CHOICES.items()}
    if options["controls"] == "synthetic":
        options |= {"baseline": "average", "inference": "auto"}
    return {name: column[kept] for name, column in data.items()}, options


@pytest.mark.parametrize("seed", range(40))
def test_a_readout_is_consistent_or_the_input_is_refused(did, seed):
    data, options = ugly_case(seed)
    try:
        readout = did(data, start="start", draws=99, **options)
    except lw.InputError:
        return
    json.dumps(readout.to_dict(), allow_nan=False)
    assert max(map(len, repr(readout).splitlines())) <= 80
    effect = readout.effects[0]
    if effect.p_value is None:
        assert effect.note
    else:
        low, high = effect.ci
        assert low <= effect.estimate <= high
        assert effect.p_value < 0.051 or low <= 0 <= high
    cohorts = readout.details["cohorts"]
    assert sum(each["weight"] * each["estimate"] for each in cohorts) == pytest.approx(
        effect.estimate
    )
