"""Known results, reproduced: small-sample coverage, the bias of a ratio, and a leaked covariate."""

import numpy as np

import liftwise as lw
from liftwise.randomized.inference import Inference, estimate
from liftwise.stats.reading import read
from liftwise.stats.rules import Student
from studies.calibration.populations import Population, cells
from studies.calibration.tables import ALPHA, average, share, table

DRAWS = 10_000
SIZE = 200_000
INTERVALS = ("delta", "delta-bc", "edgeworth", "fieller", "auto")


def population(values):
    return Population(values.astype(float), np.ones(SIZE), np.zeros(SIZE))


def models(rng):
    """Those of Deng, Knoblich and Lu (2018), with their coverage for delta and delta-bc."""
    yield (
        "Normal 1 and 1.1, sd 0.1",
        [rng.normal(mean, 0.1, SIZE) for mean in (1, 1.1)],
        "94.2, 94.2",
    )
    yield "Poisson 1 and 1.1", [rng.poisson(mean, SIZE) for mean in (1, 1.1)], "93.2, 93.7"
    yield "Bernoulli 0.5 and 0.6", [rng.random(SIZE) < mean for mean in (0.5, 0.6)], "94.0, 94.9"


def small_samples():
    rng, coverage, bias = np.random.default_rng(1), [], []
    for name, values, paper in models(rng):
        control, treated = map(population, values)
        truth = treated.mean / control.mean - 1
        raw = estimate(cells(control, treated, (20, 20), DRAWS, rng), 0.0, is_pooled=False).raw
        draws = [raw[draw, 0] for draw in range(DRAWS)]
        readings = {
            kind: [Inference(ALPHA, kind).read(each, each.estimate) for each in draws]
            for kind in INTERVALS
        }
        # The paper takes normal quantiles where liftwise takes Student's.
        as_published = [
            [read(each.estimate, Student(), ALPHA, kind) for each in draws]
            for kind in INTERVALS[:2]
        ]
        hits = (
            [any(a <= truth <= b for a, b in each.lift_set or ()) for each in found]
            for found in (*as_published, *readings.values())
        )
        coverage.append([name, paper, *map(share, hits)])
        errors = (
            [100 * (each.lift - truth) for each in readings[kind] if each.lift is not None]
            for kind in INTERVALS[:2]
        )
        bias.append([name, *(average(each, 2) for each in errors)])
    table(
        "Coverage of the lift with 20 units an arm, %",
        ["Model", "Paper: delta, delta-bc", "delta, z", "delta-bc, z", *INTERVALS],
        coverage,
    )
    table(
        "Bias of the lift with 20 units an arm, points", ["Model", "Plain ratio", "delta-bc"], bias
    )


def leak(draws=100, n=4000):
    """A true effect of 9.40: 4.00 direct, and 5.40 through a mediator, the covariate."""
    rng, found = np.random.default_rng(2), []
    for _ in range(draws):
        is_new = rng.random(n) < 0.5
        mediator = rng.normal(10 + 3 * is_new, 2)
        y = 4 * is_new + 1.8 * mediator + rng.normal(0, 5, n)
        unguarded = y - np.cov(y, mediator)[0, 1] / np.var(mediator, ddof=1) * mediator
        data = {"arm": np.where(is_new, "new", "control"), "y": y, "mediator": mediator}
        readout = lw.ab(data, arm="arm", metrics="y", covariates="mediator")
        erased = unguarded[is_new].mean() - unguarded[~is_new].mean()
        found.append(
            [erased, readout.effects[0].estimate, readout.verdict.decision == "untrustworthy"]
        )
    erased, kept, caught = np.transpose(found)
    header = ["CUPED without a check", "liftwise", "Alarm raised, %"]
    table(
        "A leaked covariate, with a true effect of 9.40",
        header,
        [[average(erased, 2), average(kept, 2), share(caught)]],
    )


if __name__ == "__main__":
    small_samples()
    leak()
