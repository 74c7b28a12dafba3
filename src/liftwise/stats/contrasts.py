"""Which arms are compared with which."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array


@dataclass(frozen=True)
class Contrasts:
    """The entries of a contrast matrix that are not zero, as (comparison, term).

    An effect is a row of the matrix times the arms' means. Its baseline is the weighted average
    of the arms with negative coefficients, which come first here.
    """

    arms: Array
    coefficients: Array

    @classmethod
    def of(cls, matrix: ArrayLike) -> Self:
        """Each row must sum to zero, and have as many entries of each sign as the others."""
        rows = np.asarray(matrix, dtype=float)
        arms = np.array([[*np.flatnonzero(row < 0), *np.flatnonzero(row > 0)] for row in rows])
        coefficients = np.take_along_axis(rows, arms, axis=1)
        if np.ptp(np.sign(coefficients), axis=0).any() or not np.allclose(rows.sum(axis=1), 0):
            raise ValueError("These are not contrasts of one shape.")
        return cls(arms, coefficients)

    @property
    def baseline_weights(self) -> Array:
        negative = np.minimum(self.coefficients, 0)
        return np.asarray(negative / negative.sum(axis=1, keepdims=True))


@cache
def against_control(arms: int) -> Contrasts:
    """Each later arm, less the first."""
    return Contrasts.of(np.hstack([-np.ones((arms - 1, 1)), np.eye(arms - 1)]))
