"""Checks between a project's tests: false alarms on skewed spend, and what they catch."""

from itertools import permutations

import numpy as np

from liftwise.project.overlaps import Overlap, overlap_checks
from liftwise.stats.overlap import independence_p, interaction_p
from studies.calibration.tables import ALPHA, share, table

TESTS, UNITS, RUNS = 5, 20_000, 400


def spend(rng):
    return (rng.random(UNITS) < 0.3) * rng.lognormal(3, 1, UNITS)


def overlap(name, own, other, y):
    def sums(values):
        return np.bincount(2 * other + own, values, 4).reshape(2, 1, 2)

    n, total = sums(np.ones(UNITS)), sums(y)
    p = interaction_p(n, total, n, sums(y**2), total, n)
    return Overlap(name, UNITS, independence_p(n), p)


def alarms(rng, lift, together=0.0, copied=0.0):
    """Whether any test of the project has a failed `independence`, and an `interaction`."""
    arms = (rng.random((TESTS, UNITS)) < 0.5).astype(int)
    arms[1] = np.where(rng.random(UNITS) < copied, arms[0], arms[1])
    y = spend(rng) * (1 + lift) ** arms.sum(0) * (1 + together * arms[0] * arms[1])
    found = [overlap(f"{a} {b}", arms[a], arms[b], y) for a, b in permutations(range(TESTS), 2)]
    return [check.status != "pass" for check in overlap_checks(found, len(found), ALPHA)]


if __name__ == "__main__":
    worlds = {
        "No effects": {"lift": 0},
        "Each lifts by 20%": {"lift": 0.2},
        "Two gain 50% together": {"lift": 0, "together": 0.5},
        "5% of one's arms copy another's": {"lift": 0, "copied": 0.05},
    }
    rng, rows = np.random.default_rng(0), []
    for name, world in worlds.items():
        raised = np.array([alarms(rng, **world) for _ in range(RUNS)])
        rows.append([name, *map(share, raised.T)])
    title = f"Projects of {TESTS} tests on the same {UNITS:,} units with an alarm, of {RUNS}"
    table(title, ["World", "`independence`", "`interaction`"], rows)
