"""Ordinary tests that mislead a simpler analysis, end to end through `liftwise.ab`.

    python -m studies.calibration.traps [TIMES] [TABLE ...]

The tables are rows, ramp, canary and leaks; canary reads public data from the folder that
LIFTWISE_REFERENCE_DATA names. TIMES multiplies the number of runs.
"""

import math
import sys

import numpy as np
import pyarrow as pa

import liftwise as lw
from studies.calibration.populations import populations
from studies.calibration.tables import ALPHA, average, share, table

WEEK = 7 * 86_400


def arms(is_new):
    return np.where(is_new, "new", "control")


def sessions(rng, size, among):
    """Rows whose value follows the user's `x`, as does their number, and the true effect.

    The change adds a tenth to the rows, `among` all users or only the light ones, and leaves
    the values alone. The average row moves only if the mix of users does.
    """
    x, is_new = rng.normal(size=size), rng.random(size) < 0.5
    usual = 1 + 3 * np.exp(0.6 * x - 0.18)
    added = 0.1 * usual if among == "all" else 0.8 * (x < 0)
    user = np.repeat(np.arange(size), 1 + rng.poisson(usual - 1 + added * is_new))
    y = 10 + 2 * x[user] + rng.normal(size=size)[user] + rng.normal(size=len(user))
    columns = {"user": user, "arm": arms(is_new[user]), "x": x[user], "y": y}
    # Over users, rows average 4, rows times x average 1.8, and x is -0.399 on average below zero.
    after = 1.8 / 4 if among == "all" else (1.8 - 0.8 / math.sqrt(2 * math.pi)) / 4.4
    return pa.table(columns), 2 * (after - 1.8 / 4)


def rows(times):
    def case(among, adjust, runs):
        rng, found = np.random.default_rng(1), []
        for _ in range(runs):
            data, truth = sessions(rng, 2000, among)
            effect = lw.ab(
                data, arm="arm", unit="user", metrics="y", covariates="x", adjust=adjust
            ).effects[0]
            found.append([effect.ci[0] < truth < effect.ci[1], 100 * effect.variance_reduction])
        covered, reductions = np.transpose(found)
        return [among, adjust, runs, share(covered), average(reductions)]

    table(
        "Coverage when the change adds a tenth to the rows of 2,000 users, %",
        ["Among", "adjust", "Runs", "Covers", "Variance removed"],
        (
            case(among, adjust, math.ceil(402 * times))
            for among in ("all", "light")
            for adjust in ("auto", "cuped", "cupac")
        ),
    )


def ramped(rng, effect, size=10_000):
    """Three weeks of `size` users at 1%, 10% and 50%, with a baseline that rises by the week."""
    week = np.repeat(np.arange(3), size)
    is_new = rng.random(3 * size) < np.array([0.01, 0.1, 0.5])[week]
    when = (1_772_409_600 + WEEK * week + rng.integers(WEEK, size=3 * size)).astype("M8[s]")
    exposures = pa.table({"id": np.arange(3 * size), "ts": when, "arm": arms(is_new)})
    amount = rng.normal(10 + week + effect * is_new)
    return exposures, exposures.drop_columns("arm").append_column("amount", pa.array(amount))


def ramp(times):
    def case(effect, runs):
        rng, found = np.random.default_rng(2), []
        for _ in range(runs):
            exposures, events = ramped(rng, effect)
            options = {"unit": "id", "arm": "arm", "time": "ts", "adjust": "none", "by_day": False}
            read = lw.ab(exposures, events=events, metrics="sum(amount)", **options).effects[0]
            found.append([read.p_value < ALPHA, read.ci[0] < effect < read.ci[1]])
        return [effect, runs, *map(share, np.transpose(found))]

    table(
        "A ramp of 1%, 10% and 50%, with 10,000 users a week, %",
        ["Effect, in sd", "Runs", "Significant", "Covers"],
        (case(effect, math.ceil(300 * times)) for effect in (0.0, 0.052)),
    )


def canary(times):
    def case(name, treated, size, runs):
        rng, found, spend = np.random.default_rng(3), [], populations()[name].y
        is_new, split = np.arange(size) < treated, {"control": size - treated, "new": treated}
        for lift in np.repeat([0, -0.5], runs):
            data = pa.table(
                {"arm": arms(is_new), "y": rng.choice(spend, size) * (1 + lift * is_new)}
            )
            readout = lw.ab(data, arm="arm", metrics="y", split=split)
            warned = any(check.name == "harm" for check in readout.checks)
            found.append([warned, readout.verdict.decision == "reject"])
        (false, _), (warned, rejected) = np.reshape(found, (2, runs, 2)).transpose(0, 2, 1)
        return [name, f"{treated:,} of {size:,}", runs, *map(share, (false, warned, rejected))]

    cases = [("Online retail spend", 200, 20_000), ("CDNOW spend", 200, 20_000)]
    cases += [("Lognormal, sigma 2", 200, 20_000), ("Online retail spend", 300, 3000)]
    table(
        "The `harm` warning, %",
        [
            "Metric",
            "Treated",
            "Runs",
            "No effect: warns",
            "-50%: warns",
            "-50%: the verdict rejects",
        ],
        (case(*each, math.ceil(500 * times)) for each in cases),
    )


def leaks(times):
    def case(covariates, runs):
        rng, found = np.random.default_rng(4), []
        for _ in range(runs):
            habit, is_new = rng.lognormal(size=2000), rng.random(2000) < 0.5
            before, recent, y = habit * rng.gamma([[40], [4], [4]], size=(3, 2000))
            y = y * (1 + 0.1 * is_new)
            columns = {"before": before, "recent": recent, "to_date": before + y}
            data = pa.table(columns | {"arm": arms(is_new), "y": y})
            readout = lw.ab(data, arm="arm", metrics="y", covariates=covariates)
            found.append(
                any(c.name == "covariate_balance" and c.status == "fail" for c in readout.checks)
            )
        return [", ".join(covariates), runs, share(found)]

    table(
        "`covariate_balance` with a true +10% in spend, %",
        ["Covariates", "Runs", "Fails"],
        (
            case(["before", "recent"], math.ceil(335 * times)),
            case(["before", "to_date"], math.ceil(67 * times)),
        ),
    )


def main(arguments):
    studies = {each.__name__: each for each in (rows, ramp, canary, leaks)}
    times = next((float(each) for each in arguments if each not in studies), 1.0)
    for name in [each for each in arguments if each in studies] or studies:
        studies[name](times)


if __name__ == "__main__":
    main(sys.argv[1:])
