"""What is known of each unit apart from its outcomes."""

from dataclasses import dataclass

import numpy as np

from liftwise.stats.arrays import Array


@dataclass(frozen=True)
class Traits:
    #: Units x columns, standardised.
    covariates: Array | None = None
    #: Each unit's stratum and cluster, as a number.
    strata: Array | None = None
    clusters: Array | None = None

    def __bool__(self) -> bool:
        return any(trait is not None for trait in vars(self).values())

    def select(self, units: Array) -> "Traits":
        return Traits(*(None if trait is None else trait[units] for trait in vars(self).values()))

    def regressors(self, units: int) -> Array:
        """Units x columns: ones, the covariates, and a column for each stratum but the first."""
        columns = [np.ones((units, 1))]
        columns += [] if self.covariates is None else [self.covariates]
        return np.hstack(columns if self.strata is None else [*columns, indicators(self.strata)])


def indicators(codes: Array) -> Array:
    """A column of zeros and ones for each code but the first."""
    return np.asarray(codes[:, None] == np.unique(codes)[1:], float)


def numbered(*codes: Array) -> Array:
    """Each distinct combination of these codes as 0, 1, 2 and so on."""
    combined = np.zeros(len(codes[0]), int)
    for code in codes:
        combined = np.unique(combined * (code.max() + 1) + code, return_inverse=True)[1]
    return combined


def totals_by(codes: Array, rows: Array) -> Array:
    """The sum of the rows that share each code."""
    return np.column_stack([np.bincount(codes, column) for column in rows.T])
