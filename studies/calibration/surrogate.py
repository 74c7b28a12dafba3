"""Coverage of `surrogate`, the relation between its p-values, and the alarms of `surrogacy`.

    python -m studies.calibration.surrogate [TIMES] [TABLE ...]

The tables are coverage, p_values, alarms, pooled and real; the last reads from the folder that
LIFTWISE_REFERENCE_DATA names. TIMES multiplies the number of runs. Every run draws a new history
and a new test, and goes through `liftwise.surrogate`.
"""

import math
import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

import liftwise as lw
from studies.calibration.tables import public, share, table

SIGNALS = ["a", "b", "c"]
TEST_SIZE = 20_000
#: Runs for each shape and R2, by the size of history.
RUNS = {300: 45, 3_000: 15, 30_000: 5, 1_000_000: 1}


def shifted(noise, treated):
    return noise + np.array([[0.3], [0.2], [0.0]]) * treated


def widened(noise, treated):
    return noise * (1 + 0.25 * treated)


def skewed(noise, treated):
    return np.exp(0.8 * shifted(noise, treated))


def straight(a, b, c):
    return a + 0.6 * b + 0.3 * c


def curved(a, b, c):
    return np.sin(1.5 * a) + 0.5 * a * b + (b > 0.5) + 0.3 * c**2


def saturating(a, b, c):
    return np.log1p(a * b) + np.minimum(c, 2) / 3


SHAPES = {
    "linear": (shifted, straight),
    "curved": (shifted, curved),
    "skewed": (skewed, saturating),
    "widened": (widened, curved),
}


@dataclass(frozen=True)
class World:
    """The outcome is a function of three signals, plus noise that sets the R2."""

    shape: str
    r2: float

    @cached_property
    def truth(self):
        """The effect, and the standard deviation of the noise."""
        signals, outcome = SHAPES[self.shape]
        noise = np.random.default_rng(0).normal(size=(3, 1_000_000))
        noise = np.concatenate([noise, -noise], axis=1)
        control, treated = (outcome(*signals(noise, arm)) for arm in (0, 1))
        return (treated - control).mean(), control.std() * math.sqrt(1 / self.r2 - 1)

    def table(self, rng, size, share=0.0, direct=0.0):
        signals, outcome = SHAPES[self.shape]
        treated = rng.random(size) < share
        values = signals(rng.normal(size=(3, size)), treated)
        y = outcome(*values) + self.truth[1] * (rng.normal(size=size) + direct * treated)
        return pa.table(dict(zip(SIGNALS, values, strict=True)) | {"arm": treated, "y": y})


def analyse(test, history, validation=None):
    options = {"arm": "arm", "control": False, "outcome": "y", "surrogates": SIGNALS}
    return lw.surrogate(test, **options, history=history, validation=validation)


def covers(world, size, rng):
    """Whether the true effect is in the interval, in it less the error term, and in the naive."""
    effect = analyse(world.table(rng, TEST_SIZE, 0.5), world.table(rng, size)).effects[0]
    truth, parts, naive = world.truth[0], effect.details["variance"], effect.details["naive"]
    lean = 1.96 * math.sqrt(parts["sampling"] + parts["model"])
    return [
        effect.ci[0] < truth < effect.ci[1],
        abs(effect.estimate - truth) < lean,
        naive["ci"][0] < truth < naive["ci"][1],
    ]


def coverage(times):
    rng, found = np.random.default_rng(1), {}
    for world in (World(shape, r2) for shape in SHAPES for r2 in (0.2, 0.5, 0.9)):
        for size, runs in RUNS.items():
            hits = [covers(world, size, rng) for _ in range(math.ceil(runs * times))]
            labels = [(0, "all"), (1, f"history of {size:,}"), (2, world.shape)]
            for label in (*labels, (3, f"R2 {world.r2}"), (4, f"{world.shape}, R2 {world.r2}")):
                found.setdefault(label, []).extend(hits)
    table(
        f"95% intervals that cover the true effect, %, in tests of {TEST_SIZE:,} units",
        ["Runs with", "Runs", "Corrected", "Without the units' error", "Naive"],
        (
            [label[1], len(found[label]), *map(share, np.transpose(found[label]))]
            for label in sorted(found, key=lambda label: label[0])
        ),
    )


def p_values(times):
    """The corrected p-value of a result whose naive one is 0.05."""
    rng, rows = np.random.default_rng(2), []
    for r2 in (0.2, 0.5, 0.85, 0.9):
        world, found = World("linear", r2), []
        for _ in range(max(2, math.ceil(5 * times))):
            # No shift in the signals, so that the model term is negligible, as in the paper.
            test = world.table(rng, TEST_SIZE).drop_columns("arm")
            test = test.append_column("arm", pa.array(rng.random(TEST_SIZE) < 0.5))
            effect = analyse(test, world.table(rng, 30_000)).effects[0]
            found.append(2 * ndtr(ndtri(0.025) * effect.details["naive"]["se"] / effect.se))
        error = np.std(found, ddof=1) / math.sqrt(len(found))
        theory = 2 * ndtr(math.sqrt(r2) * ndtri(0.025))
        rows.append([r2, f"{theory:.3f}", f"{np.mean(found):.3f} ± {error:.4f}"])
    table("What a naive p-value of 0.05 becomes", ["R2", "Theory", "Measured"], rows)


def rare(rng, size, share=0.0, direct=0.0):
    """Counts as signals, and an outcome that about 2% of units have."""
    treated = rng.random(size) < share
    a = rng.poisson(rng.gamma(1, 3, size) * (1 + 0.3 * treated))
    b, c = rng.binomial(a, 0.3), rng.normal(size=size)
    y = rng.random(size) < (1 - np.exp(-0.002 * a - 0.015 * b)) * (1 + direct * treated)
    return pa.table({"a": a, "b": b, "c": c, "arm": treated, "y": y})


def surrogacy(readout):
    return next(check for check in readout.checks if check.name == "surrogacy")


def alarms(times):
    rng, valid = np.random.default_rng(3), []
    cases = [
        ("linear", World("linear", 0.5).table, 300, 10_000, 0.5, 0.0, 60),
        ("curved", World("curved", 0.9).table, 300, 10_000, 0.5, 0.0, 60),
        ("skewed", World("skewed", 0.5).table, 3_000, 400, 0.5, 0.0, 60),
        ("rare outcome", rare, 3_000, 10_000, 0.1, 0.0, 60),
        ("curved", World("curved", 0.9).table, 10_000, 20_000, 0.5, 0.0, 20),
        (
            "linear, direct effect of 0.1 sd",
            World("linear", 0.5).table,
            3_000,
            10_000,
            0.5,
            0.1,
            20,
        ),
    ]

    def rows():
        for label, draw, history, size, treated, direct, runs in cases:
            tables = (
                (draw(rng, 200, 0.5), draw(rng, history), draw(rng, size, treated, direct))
                for _ in range(math.ceil(runs * times))
            )
            found = np.array([surrogacy(analyse(*each)).status for each in tables])
            valid.extend([] if direct else found)
            yield [label, f"{history:,}", f"{size:,}", len(found), *statuses(found)]
        yield ["all valid surrogates", "", "", len(valid), *statuses(np.array(valid))]

    def statuses(found):
        return [share(found == status) for status in ("fail", "warn", "pass")]

    header = ["Surrogate", "History", "Past test", "Runs", "Fails", "Warns", "Passes"]
    table("The surrogacy check, %", header, rows())


def pooled(times):
    """Each change has a direct effect, drawn with a mean and a spread in the noise's sd."""
    world, size, rng = World("linear", 0.2), 300, np.random.default_rng(4)

    def run(tests, mean, spread):
        own, *past = rng.normal(mean, spread, 1 + tests)
        validation = [world.table(rng, size, 0.5, direct) for direct in past]
        test = world.table(rng, size, 0.5, own)
        readout = analyse(test, world.table(rng, 5000), validation)
        effect, truth = readout.effects[0], world.truth[0] + own * world.truth[1]
        low, high = effect.validated.ci
        return [low < truth < high, low > 0, effect.ci[0] > 0, surrogacy(readout).status == "fail"]

    cases = {"valid": (5, 0, 0), "bias of 0.25 sd": (3, -0.25, 0), "spread of 0.1 sd": (5, 0, 0.1)}
    runs = math.ceil(250 * times)
    table(
        f"Several past tests of {size:,} units at R2 0.2, %",
        [
            "Surrogate",
            "Past tests",
            "Runs",
            "Validated covers",
            "Its power",
            "Corrected power",
            "Fails",
        ],
        (
            [label, case[0], runs, *map(share, np.transpose([run(*case) for _ in range(runs)]))]
            for label, case in cases.items()
        ),
    )


def real(_):
    tests = {
        "jobcorps.csv.gz": ("assignment", 0, "earny4", ["earnq4", "pworky1"], ["female"]),
        "star.csv": ("class_type", "regular", "math_3", ["math_k", "read_k"], []),
    }
    rows = []
    for name, (arm, control, outcome, signals, strata) in tests.items():
        path = public(f"ab/{name}")
        options = {"outcome": outcome, "surrogates": signals, "history": path, "validation": path}
        readout = lw.surrogate(path, arm=arm, control=control, strata=strata, **options)
        check, row = surrogacy(readout), readout.details["validation"][-1]
        effects = [f"{row[key]['estimate']:+.1f}" for key in ("corrected", "true")]
        bias = "{:+.1f} to {:+.1f}".format(*row["bias"]["ci"])
        rows.append([name, row["arm"], *effects, bias, f"{check.p_value:.2g}", check.status])
    table("Public tests", ["Data", "Arm", "Predicted", "True", "Bias", "p", "surrogacy"], rows)


def main(arguments):
    studies = {each.__name__: each for each in (coverage, p_values, alarms, pooled, real)}
    times = next((float(each) for each in arguments if each not in studies), 1.0)
    for name in [each for each in arguments if each in studies] or studies:
        studies[name](times)


if __name__ == "__main__":
    main(sys.argv[1:])
