"""The test that compares an estimate with placebo estimates, and the interval that inverts it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from liftwise.stats.arrays import Array, divide, root
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule

_TIE = 1e-9


@dataclass(frozen=True)
class Placebos:
    """Placebo estimates, draws x columns.

    If the true effect is the estimate less d, a placebo is `noise + d * overlap`: it picks up
    part of d where it shares units with the real rollout.
    """

    noise: Array
    overlap: Array
    #: Whether the draws are every possible assignment, the real one among them.
    complete: bool = False
    #: One over the number of possible assignments. No p-value is lower.
    floor: float = 0.0

    @property
    def se(self) -> Array:
        kept = 1 - np.minimum(self.overlap**2, 1).mean(axis=0)
        return root(divide((self.noise**2).mean(axis=0), kept, otherwise=0.0))

    def share(self, count: Array | int) -> Array:
        """The p-value when this many placebos are as extreme as the estimate."""
        own = int(not self.complete)
        return np.asarray(np.maximum((own + count) / (own + len(self.noise)), self.floor))

    @property
    def smallest_p(self) -> float:
        return float(self.share(int(self.complete)))

    def under_null(self, effects: Array) -> Array:
        return np.asarray(self.noise + effects * self.overlap)

    def p_values(self, effects: Array) -> Array:
        return self.share(as_extreme(self.under_null(effects), effects))

    def reaches(self) -> tuple[Array, Array]:
        """How far below and above the estimate an effect can be with each placebo as extreme."""
        whole = np.abs(self.overlap) >= 1 - _TIE
        overlap = np.where(whole, 0, self.overlap)
        along, against = self.noise / (1 - overlap), self.noise / (1 + overlap)
        below, above = np.maximum(along, -against), np.maximum(-along, against)
        return np.where(whole, np.inf, below), np.where(whole, np.inf, above)

    def cutoff(self, draws: Array, alpha: float) -> Array:
        """The value that just enough draws reach for a p-value of at least alpha."""
        needed = int(np.searchsorted(self.share(np.arange(len(draws) + 1)), alpha))
        if needed == 0:
            return np.full(draws.shape[1:], np.inf)
        return np.asarray(np.partition(draws, -needed, axis=0)[-needed])


def as_extreme(draws: Array, observed: Array) -> Array:
    return np.asarray((np.abs(draws) >= np.abs(observed) * (1 - _TIE)).sum(axis=0))


@dataclass(frozen=True)
class Inverted(Rule):
    """Accepts the effects that the placebo test does not reject."""

    placebos: Placebos
    se: float

    def critical(self, alpha: float) -> tuple[Array, Array]:
        below, above = (self.placebos.cutoff(reach, alpha)[0] for reach in self.placebos.reaches())
        return -above / self.se, below / self.se

    def p_value(self, estimate: Estimate) -> Array:
        return np.asarray(self.placebos.p_values(estimate.effect)[0])


def every_assignment(counts: list[int]) -> Array:
    """All the ways to deal out groups of these sizes, as rows of group numbers."""
    rows = np.full((1, sum(counts)), len(counts) - 1)
    for group, count in enumerate(counts[:-1]):
        free = np.nonzero(rows == len(counts) - 1)[1].reshape(len(rows), -1)
        picks = free[:, list(combinations(range(free.shape[1]), count))]
        rows = np.repeat(rows, picks.shape[1], axis=0)
        np.put_along_axis(rows, picks.reshape(len(rows), count), group, axis=1)
    return rows


def shuffles(items: Array, draws: int, rng: np.random.Generator) -> Array:
    rows = np.tile(items, (draws, 1))
    return rng.permuted(rows, axis=1, out=rows)
