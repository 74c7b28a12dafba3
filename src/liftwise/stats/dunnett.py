"""One correction for several arms that gives the p-values and the intervals alike."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from liftwise.stats.arrays import Array

# Loadings are rounded down to this step, which errs on the safe side and lets arms share the work.
_STEP = 0.005
_NODES = 601


class Family(Protocol):
    def adjusted(self, p: float) -> float:
        """The chance that the smallest of the family's p-values is this small, with no effect."""

    def level(self, alpha: float) -> float:
        """The level for each comparison at which the family's is alpha."""


@dataclass(frozen=True)
class Bonferroni:
    """Holds however the comparisons depend on one another, as it must over repeated looks."""

    count: int

    def adjusted(self, p: float) -> float:
        return min(1.0, self.count * p)

    def level(self, alpha: float) -> float:
        return alpha / self.count


@dataclass(frozen=True)
class Dunnett:
    """Comparisons with one control (Dunnett 1955), on the normal scale of their p-values.

    Each z is loading * u + sqrt(1 - loading^2) * e, where u is the control's noise. Given u, they
    are independent.
    """

    #: For each comparison, the share of its variance that is the control's.
    control_shares: Array

    def adjusted(self, p: float) -> float:
        from scipy import special

        if not 0 < p < 1:
            return p
        steps = np.minimum(np.floor(np.sqrt(self.control_shares) / _STEP), 1 / _STEP - 1)
        loadings, counts = np.unique(steps * _STEP, return_counts=True)
        z = -special.ndtri(p / 2)
        u, width = np.linspace(-z - 8, z + 8, _NODES, retstep=True)
        centre, spread = np.outer(u, loadings), np.sqrt(1 - loadings**2)
        beyond = special.ndtr((centre - z) / spread) + special.ndtr((-centre - z) / spread)
        any_beyond = -np.expm1(np.log1p(-np.minimum(beyond, 1 - 1e-16)) @ counts)
        chance = width * any_beyond @ np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
        return float(np.clip(chance, p, min(1.0, counts.sum() * p)))

    def level(self, alpha: float) -> float:
        level = alpha / len(self.control_shares)
        for _ in range(200):  # the adjusted p-value is nearly proportional to the plain one
            shortfall = alpha / self.adjusted(level)
            level *= shortfall
            if abs(shortfall - 1) < 1e-12:
                break
        return level
