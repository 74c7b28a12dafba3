"""Small, gappy, lumpy panels under random options: a readout, or a refusal whose cause is true."""

import json

import numpy as np
import pandas as pd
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


def is_justified(message, data, options):
    """Whether the cause that a refusal names holds, by a plain count of the rows."""
    rows = pd.DataFrame(data)
    starts = rows.groupby("unit").start.first()
    starts = starts.where(starts <= rows.time.max(), 0)
    treated, never = (starts > 0).sum(), (starts == 0).sum()
    launches = set(starts[starts > rows.time.min()])
    is_full = len(rows) == len(starts) * rows.time.nunique()
    lacks_values = not is_full or (rows.n == 0).any()
    causes = {
        "marks no unit as treated": not treated,
        "live from the first period": not launches,
        "Every unit is treated by the same period": not never and len(launches) == 1,
        "Every unit is treated in the end": not never and options["controls"] != "not-yet",
        "below zero": options["metric"] == "y - 3" and (rows.y < 3).any(),
        "need more untreated units": options["controls"] == "synthetic"
        and (never <= treated or lacks_values),
        "more are missing": options["controls"] == "synthetic" and lacks_values,
        "No treated unit can be compared": lacks_values,
        "No unit that is never treated has data": lacks_values,
    }
    return any(holds for cause, holds in causes.items() if cause in message)


@pytest.mark.parametrize("seed", range(80))
def test_a_readout_is_consistent_or_the_input_is_refused(did, seed):
    data, options = ugly_case(seed)
    try:
        readout = did(data, start="start", draws=99, **options)
    except lw.InputError as error:
        assert is_justified(str(error), data, options), str(error)  # noqa: PT017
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
