"""A year of tests whose winners claim more than they brought."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.review import ReviewSpec

_TESTS = 120


def make(folder: Path) -> Demo:
    rng = np.random.default_rng(0)
    true_lift, se = rng.normal(0, 0.015, _TESTS), rng.uniform(0.008, 0.025, _TESTS)
    lift = rng.normal(true_lift, se)
    shipped = lift > 1.96 * se
    path = write_csv(
        folder / "past_tests.csv",
        test=[f"test_{number:03}" for number in range(1, _TESTS + 1)],
        lift=lift.round(5),
        se=se.round(5),
        shipped=np.where(shipped, "yes", "no"),
    )
    story = (
        f"These were {_TESTS} simulated tests. The {shipped.sum()} that were shipped truly add up "
        f"to {true_lift[shipped].sum():+.1%}. The data are in {path}."
    )
    return Demo(story, ReviewSpec(path))
