"""Populations to draw arms from, and the moments of thousands of such draws at once."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from liftwise.randomized.inference import is_testable
from liftwise.stats.moments import Moments
from studies.calibration.tables import public

SIZE = 20_000


@dataclass(frozen=True)
class Population:
    """Units' numerators, denominators and one covariate."""

    y: np.ndarray
    d: np.ndarray
    x: np.ndarray

    @property
    def mean(self):
        return self.y.sum() / self.d.sum()

    def lifted(self, lift, rng):
        """A rate loses conversions; anything else is scaled."""
        if np.isin(self.y, (0, 1)).all() and lift < 0:
            return replace(self, y=self.y * (rng.random(len(self.y)) >= -lift))
        return replace(self, y=self.y * (1 + lift))

    def sums(self, n, draws, rng):
        """The moments' sums of `draws` samples of n units, with replacement."""
        rows, units = np.column_stack([self.y, self.d, self.x]), np.arange(len(self.y))
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        if n > 3 * len(distinct):
            each = Moments.of_rows(distinct, np.arange(len(distinct)), len(distinct), 3).sums
            blocks = np.diff(np.linspace(0, draws, 21).astype(int))
            return np.concatenate(
                [rng.multinomial(n, counts / counts.sum(), size) @ each for size in blocks]
            )
        each = Moments.of_rows(rows, units, len(units), 3).sums
        parts = []
        for size in np.diff(np.linspace(0, draws, 21).astype(int)):
            picks = rng.integers(len(units), size=size * n)
            weights = np.ones(len(picks)), picks, np.arange(size + 1) * n
            parts.append(sparse.csr_array(weights, shape=(size, len(units))) @ each)
        return np.concatenate(parts)


def cells(control, treated, sizes, draws, rng):
    """Moments with the batch axes (draw, arm, stratum)."""
    arms = [each.sums(n, draws, rng) for each, n in zip((control, treated), sizes, strict=True)]
    return Moments(np.stack(arms, axis=1)[:, :, None], size=4, order=3)


def p_values(inference, raw, estimate, tested=None):
    """One p-value a draw, and 1 where there is none. `tested` is the estimate less its null."""
    p = inference.rule(raw, estimate).p_value(tested or estimate)
    return np.where(is_testable(raw), p, 1.0)[:, 0]


@cache
def populations():
    rng, ones = np.random.default_rng(0), np.ones(SIZE)
    # Coarse values keep the number of distinct units, and so the cost of a huge arm, small.
    known, unknown = (rng.normal(size=(2, SIZE)) * 4).round() / 4
    both = (known + unknown) / np.sqrt(2)
    rows, orders = np.ceil(rng.lognormal(1, 1.2, SIZE)), rng.poisson(0.3 * np.exp(known - 0.5))
    found = {
        "Normal": Population(10 + both, ones, known),
        "Baseline near zero": Population(0.02 + both - both.mean(), ones, known),
        "10% conversion": Population(1.0 * (both > 1.28), ones, known),
        "1% conversion": Population(1.0 * (both > 2.33), ones, known),
        "Lognormal, sigma 2": Population(np.exp(2 * both), ones, np.exp(1.4 * known)),
        "Unequal clusters": Population(rows * (10 + both), rows, rows * known),
        "Order value (ratio)": Population(orders * np.exp(3 + 0.7 * unknown), 1.0 * orders, known),
    }
    for name, file in (
        ("CDNOW", "cdnow_users.csv.gz"),
        ("Online retail", "online_retail_users.csv"),
    ):
        users = pd.read_csv(public(f"ab/{file}"))
        spend, before = users.post_spend.to_numpy(), users.spend_182d.to_numpy()
        found[f"{name} spend"] = Population(spend, np.ones(len(users)), before)
    return found
