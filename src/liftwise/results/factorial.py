"""What a factorial test adds to the result of `ab`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from liftwise.results import Interval


@dataclass(frozen=True)
class Factor:
    """One of several columns that were randomized independently."""

    name: str
    #: The control first.
    levels: tuple[str, ...]

    @property
    def arms(self) -> list[str]:
        """The levels as effects name them, such as price=high."""
        return [f"{self.name}={level}" for level in self.levels]


def combinations(factors: Sequence[Factor]) -> dict[str, tuple[str, ...]]:
    """Each cell's name and its factors' arms, in the order of the cells' numbers."""
    return {", ".join(arms): arms for arms in product(*(factor.arms for factor in factors))}


@dataclass(frozen=True, kw_only=True)
class Interaction:
    """How much more two changes do together than the sum of each alone, in the metric's units."""

    metric: str
    between: tuple[str, str]
    estimate: float | None
    se: float | None
    ci: Interval | None
    p_value: float | None
    #: Corrected for the number of the metric's interactions.
    p_adjusted: float | None
    ci_adjusted: Interval | None
