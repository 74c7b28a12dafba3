"""Daily looks at an A/A test, and the coverage of quantile intervals with clustered events."""

import numpy as np
from scipy import stats

import liftwise as lw
from liftwise.randomized.inference import Inference, estimate
from liftwise.stats.sequential import Look
from studies.calibration.populations import cells, p_values, populations
from studies.calibration.tables import ALPHA, share, table

LOOKS = 30


def peeking(name, daily, rng, draws=2000):
    population, total = populations()[name], 0
    safe, plain = np.zeros((2, draws), bool)
    for day in range(1, LOOKS + 1):
        today = cells(population, population, daily, draws, rng)
        total = total + today.sums
        found = estimate(today.with_sums(total), 0.0, is_pooled=False)
        safe |= (
            p_values(Inference(ALPHA, look=Look(day / LOOKS)), found.raw, found.adjusted) < ALPHA
        )
        plain |= p_values(Inference(ALPHA), found.raw, found.adjusted) < ALPHA
    return [name, f"{daily[0]} and {daily[1]}", share(safe), share(plain)]


def quantile_coverage(label, step, users, rng, draws=1500):
    """Lognormal latency, shared in part by a user's events, and 10% slower when treated."""
    exact = np.exp(4 + stats.norm.ppf(0.9) * np.hypot(0.4, 0.5)) * np.array([1, 1.1])
    truth = np.diff(np.ceil(exact / step) * step if step else exact)[0]
    hits = []
    for _ in range(draws):
        user = np.repeat(np.arange(users), rng.geometric(0.2, users))
        trait = rng.normal(0, 0.4, users)
        latency = np.exp(4 + trait[user] + rng.normal(0, 0.5, len(user))) * (1 + 0.1 * (user % 2))
        data = {
            "user": user,
            "arm": user % 2,
            "latency": np.ceil(latency / step) * step if step else latency,
            "before": (trait + rng.normal(0, 0.2, users))[user],
        }
        options = {"arm": "arm", "control": 0, "unit": "user", "covariates": "before"}
        found = lw.ab(data, metrics="quantile(latency, 0.9)", **options).effects[0]
        hits.append([each.ci[0] <= truth <= each.ci[1] for each in (found.unadjusted, found)])
    return [label, f"{users:,}", *map(share, np.transpose(hits))]


def main():
    rng = np.random.default_rng(1)
    cases = [
        ("Normal", (100, 100)),
        ("CDNOW spend", (450, 50)),
        ("Online retail spend", (450, 50)),
        ("1% conversion", (475, 25)),
    ]
    header = ["Metric", "Units a day", "With planned_units", "Without"]
    table(
        f"A/A tests that rejected at any of {LOOKS} looks, %",
        header,
        (peeking(*case, rng) for case in cases),
    )
    cases = [
        ("Continuous", 0, 400),
        ("Continuous", 0, 4000),
        ("Whole milliseconds", 1, 4000),
        ("Steps of 10 ms", 10, 4000),
    ]
    header = ["Latency", "Users", "No adjustment", "One covariate"]
    table(
        "Coverage of the change in p90, %",
        header,
        (quantile_coverage(*case, rng) for case in cases),
    )


if __name__ == "__main__":
    main()
