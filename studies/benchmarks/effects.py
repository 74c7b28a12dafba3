"""The data and the peers for uptake, factorial tests and segments."""

import numpy as np

from studies.benchmarks.data import loaded, ranges, stored


@stored
def offers(rng, count):
    for ids in ranges(count):
        variant, banner = rng.integers(2, size=(2, len(ids)))
        before, took = rng.gamma(2, 10, len(ids)), variant * (rng.random(len(ids)) < 0.4)
        yield {
            "variant": variant,
            "banner": banner,
            "took": took.astype(np.int64),
            "before": before.round(2),
            "y": (0.7 * before + took + rng.gamma(2, 5, len(ids))).round(2),
        }


def regression(formula, path):
    import pyfixest

    table = loaded(path, "pandas")
    return lambda: pyfixest.feols(formula, table, vcov="hetero")


def regression_by_quartile(path):
    import pandas as pd
    import pyfixest

    table = loaded(path, "pandas")

    def work():
        binned = table.assign(quartile=pd.qcut(table["before"], 4, labels=False))
        return pyfixest.feols("y ~ variant", binned, vcov="hetero", fsplit="quartile")

    return work
