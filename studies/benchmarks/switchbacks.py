"""A switchback's data, and cluster-experiments on the same work."""

import numpy as np

from studies.benchmarks.data import loaded, stored

CITIES, BLOCKS, SECONDS = 20, 168, 4 * 3600
OPTIONS = {"unit": "city", "time": "ts", "block": "4h", "arm": "treatment", "control": "A"}


@stored
def orders(rng, count):
    """Four weeks of orders, in blocks of four hours."""
    city, second = rng.integers(CITIES, size=count), rng.integers(BLOCKS * SECONDS, size=count)
    is_on, shock = rng.random((CITIES, BLOCKS)) < 0.5, rng.normal(size=(CITIES, BLOCKS))
    block = city, second // SECONDS
    yield {
        "city": np.char.add("city_", city.astype(str)),
        "ts": (np.datetime64("2026-03-02T00:00:00") + second).astype("datetime64[us]"),
        "treatment": np.where(is_on[block], "B", "A"),
        "y": 30 + city / 5 + shock[block] - 0.3 * is_on[block] + rng.normal(0, 5, count),
    }


def cluster_experiments(path, washout=False):
    """Least squares with errors clustered by city and block, perhaps after its washover."""
    from datetime import timedelta

    from cluster_experiments import ClusteredOLSAnalysis, ConstantWashover

    data, clusters = loaded(path, "pandas"), ["city", "block"]
    analysis = ClusteredOLSAnalysis(clusters, target_col="y")

    def work():
        rows = data.assign(block=data.ts.dt.floor("4h"))
        if washout:
            washover = ConstantWashover(timedelta(minutes=30))
            rows = washover.washover(rows, "block", "treatment", clusters, original_time_col="ts")
        return analysis.get_pvalue(rows)

    return work
