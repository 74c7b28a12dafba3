"""A few clusters of lognormal size: the default's level and power, and the power of a plan."""

import numpy as np
import pyarrow as pa

import liftwise as lw
from liftwise.randomized.inference import Inference, estimate
from liftwise.stats.moments import Moments
from studies.calibration.populations import p_values
from studies.calibration.tables import ALPHA, average, share, table


def schools(rng, shape, spread):
    """Pupils, and their total score: schools differ with sd 0.5, and pupils with sd 1."""
    sizes = np.ceil(rng.lognormal(3, spread, shape))
    return sizes, sizes * rng.normal(10, 0.5, shape) + np.sqrt(sizes) * rng.normal(size=shape)


def cluster_p_values(control, treated, spread, effects, draws=10_000):
    sizes, totals = schools(np.random.default_rng(5), (draws, control + treated), spread)
    arm = np.arange(control + treated) >= control
    groups = (2 * np.arange(draws)[:, None] + arm).ravel()
    for effect in effects:
        values = np.stack([totals + effect * arm * sizes, sizes, 0 * sizes], axis=-1)
        summed = Moments.of_rows(values.reshape(-1, 3), groups, 2 * draws, order=3)
        raw = estimate(summed.with_sums(summed.sums.reshape(draws, 2, 1, -1)), 0.0, False).raw
        yield p_values(Inference(ALPHA), raw, raw.estimate)


def power():
    cases = [
        (10, 10, 1, 0.95),
        (10, 10, 1.5, 1.3),
        (20, 20, 1, 0.6),
        (16, 4, 1, 1.5),
        (5, 5, 1, 1.6),
    ]
    rows = (
        [f"{control} and {treated}", spread, effect]
        + [share(p < ALPHA) for p in cluster_p_values(control, treated, spread, (0, effect))]
        for control, treated, spread, effect in cases
    )
    table("Few clusters, %", ["Clusters", "Sigma", "Effect", "False positives", "Power"], rows)


def plans(sets=10):
    def found(count, seed):
        sizes, totals = schools(np.random.default_rng([6, seed]), count, 1)
        data, metric = pa.table({"pupils": sizes, "score": totals}), "score/pupils"
        effect = lw.plan(data, metrics=metric).details["mde"]
        return (
            100
            * lw.aa(data, metrics=metric, effect=effect, draws=4000).details["rates"][0]["power"]
        )

    def row(count):
        powers = [found(count, seed) for seed in range(sets)]
        return [count, average(powers), f"{min(powers):.1f} to {max(powers):.1f}"]

    title = f"Power that aa finds where plan promised 80%, on {sets} sets of clusters, %"
    table(title, ["Clusters", "Mean", "Range"], map(row, (20, 40, 200)))


if __name__ == "__main__":
    power()
    plans()
