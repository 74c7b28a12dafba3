"""The variance that the learner and LightGBM remove, out of fold, where the true mean is known."""

import numpy as np
from lightgbm import LGBMRegressor

from liftwise import learn
from studies.calibration.tables import table
from tests.learn.worlds import WORLDS

#: Units, and how many data sets of that size.
SIZES = {1000: 5, 10_000: 3, 100_000: 1}


def ours(x, y, is_category):
    keys = np.arange(len(y))
    scorer = learn.fit(x, y[:, None], keys, categorical=[is_category] * x.shape[1])
    return scorer.predict(x, keys)[:, 0]


def lightgbm(x, y, is_category):
    predicted, categories = np.empty(len(y)), [*range(x.shape[1])] if is_category else "auto"
    for held in (np.arange(len(y)) % 5 == fold for fold in range(5)):
        model = LGBMRegressor(verbose=-1).fit(x[~held], y[~held], categorical_feature=categories)
        predicted[held] = model.predict(x[held])
    return predicted


def removed(y, index):
    return 100 * np.corrcoef(y, index)[0, 1] ** 2 if np.ptp(index) else 0.0


def cell(world, units, runs):
    found = []
    for seed in range(runs):
        x, y, mean = WORLDS[world](np.random.default_rng([seed, units]), units)
        indexes = [model(x, y, world == "levels") for model in (ours, lightgbm)]
        found.append([removed(y, index) for index in (*indexes, mean)])
    return "; ".join(f"{share:.1f}" for share in np.mean(found, axis=0))


if __name__ == "__main__":
    table(
        "Variance removed by liftwise; by LightGBM with its defaults; by the true mean, %",
        ["World", *(f"{units:,} units" for units in SIZES)],
        ([world, *(cell(world, *size) for size in SIZES.items())] for world in WORLDS),
    )
