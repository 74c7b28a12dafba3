"""Sound tests, and tests that a pipeline has spoilt, end to end through `liftwise.ab`.

    python -m studies.calibration.spoilt [RUNS] [TABLE ...]

The tables are spoilt and sound. The worlds are those of the tests, which need pandas.
"""

import sys
from dataclasses import replace

import numpy as np

import liftwise as lw
from studies.calibration.tables import share, table
from tests.verbs.ab.spoilt import CASES, logs, units

LIFT = 0.2


def fate(world):
    try:
        readout = world.readout()
    except lw.InputError:
        return "stopped"
    if readout.verdict.decision == "untrustworthy":
        return "stopped"
    return (
        "covers"
        if any(low <= LIFT <= high for low, high in readout.effects[0].lift_set)
        else "misses"
    )


def spoilt(runs):
    def row(name):
        rng = np.random.default_rng(1)
        fates = np.array([fate(CASES[name](rng, LIFT)[1]) for _ in range(runs)])
        return [name, share(fates == "stopped"), share(fates == "misses")]

    header = ["World", "A check fails, or it is refused", "Passes, and misses the true lift"]
    table(f"A true lift of 20% ({runs} runs each)", header, map(row, CASES))


def busy(world, rng):
    """With something for every check to test."""
    rows = world.exposures
    rows = rows.assign(
        country=rng.choice(list("abcde"), len(rows), p=[0.6, 0.2, 0.1, 0.08, 0.02]),
        is_staff=rng.random(len(rows)) < 0.03,
        town=rng.integers(0, 300, len(rows)),
    )
    options = {"where": "not is_staff", "segments": "country", "covariates": "activity"}
    if world.events is None:
        rows["amount"] = rows.amount.mask(rng.random(len(rows)) < 0.02)
        return replace(world, exposures=rows, options=options)
    events = world.events.assign(
        amount=world.events.amount.mask(rng.random(len(world.events)) < 0.02)
    )
    return replace(world, exposures=rows, events=events, options=options | {"adjust": "cuped"})


def sound(runs):
    def row(make):
        rng = np.random.default_rng(2)
        readouts = (busy(make(rng, LIFT), rng).readout() for _ in range(10 * runs))
        return [
            make.__name__,
            share([each.verdict.decision == "untrustworthy" for each in readouts]),
        ]

    table(
        f"Sound tests ({10 * runs} runs each)",
        ["Data", "Some check fails"],
        map(row, (units, logs)),
    )


if __name__ == "__main__":
    runs, *names = sys.argv[1:] or ["200"]
    for study in (spoilt, sound):
        if not names or study.__name__ in names:
            study(int(runs))
