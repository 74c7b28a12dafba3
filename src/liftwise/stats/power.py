"""Sample size, power and detectable effect: one equation, solved for each in turn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from liftwise.stats.distributions import normal_quantile, t_cdf

#: What a change in a metric's mean does to its spread. A rate's variance follows p (1 - p);
#: scaled values are all multiplied by one factor; shifted values all move by one amount.
Response = Literal["rate", "scaled", "shifted"]

_MOST_DOUBLINGS = 30


@dataclass(frozen=True)
class Outcome:
    """A metric without treatment. `sd` is one unit's, before any variance reduction."""

    baseline: float
    sd: float
    response: Response
    reduction: float = 0.0

    def spread(self, change: float) -> float:
        """The standard deviation after a change in the mean, over that before."""
        if self.response == "shifted":
            return 1.0
        moved = self.baseline + change
        if self.response == "scaled":
            return moved / self.baseline
        return math.sqrt(max(moved * (1 - moved), 0) / (self.baseline * (1 - self.baseline)))

    def room(self, direction: float) -> float:
        """The size of the largest change that is possible in this direction."""
        if self.response == "rate":
            return 1 - self.baseline if direction > 0 else self.baseline
        shrinks = self.response == "scaled" and direction * self.baseline < 0
        return abs(self.baseline) if shrinks else math.inf


@dataclass(frozen=True)
class Trial:
    """A planned test, judged by its weakest comparison: the smallest arm against the control.

    Sizes count all arms together, and changes are in the metric's own units. Power is the chance
    of a significant result in the direction of the change.
    """

    outcome: Outcome
    alpha: float
    sides: int = 2
    #: Each arm's share of the units, the control's first.
    shares: tuple[float, ...] = (0.5, 0.5)

    def size(self, change: float, power: float) -> float:
        null, actual = self._errors(change)
        reach = max(self._critical * null + normal_quantile(power) * actual, 0)
        return (reach / change) ** 2 + self._spent

    def power(self, change: float, size: float) -> float:
        null, actual = self._errors(change)
        signal = abs(change) * math.sqrt(max(size - self._spent, 0))
        return float(t_cdf((signal - self._critical * null) / actual))

    def detectable(self, size: float, power: float, direction: float = 1) -> float | None:
        """The smallest change that reaches this power; None if no possible one does."""
        found = smallest_reaching(
            lambda step: self.power(direction * step, size) >= power,
            self.outcome.sd / math.sqrt(max(size, 1)),
            self.outcome.room(direction),
        )
        return None if found is None else direction * found

    @property
    def _critical(self) -> float:
        """When one arm alone has an effect, Holm's correction is Bonferroni's."""
        return -normal_quantile(self.alpha / self.sides / (len(self.shares) - 1))

    @property
    def _pair(self) -> tuple[float, float]:
        return self.shares[0], min(self.shares[1:])

    @property
    def _spent(self) -> float:
        """The units that a t test needs beyond a z test: z^2 / 4 in each of two equal arms."""
        if self.outcome.response == "rate":
            return 0.0
        control, treated = self._pair
        return (
            self._critical**2
            / 2
            * (treated**2 / control + control**2 / treated)
            / (control + treated) ** 2
        )

    def _errors(self, change: float) -> tuple[float, float]:
        """For a size of 1: the standard error that the test assumes, and the true one."""
        outcome, (control, treated) = self.outcome, self._pair
        sd = outcome.sd * math.sqrt(1 - outcome.reduction)
        actual = sd * math.sqrt(1 / control + outcome.spread(change) ** 2 / treated)
        if outcome.response != "rate":
            return actual, actual
        pooled = outcome.spread(change * treated / (control + treated))
        return sd * pooled * math.sqrt(1 / control + 1 / treated), actual


def smallest_reaching(
    is_enough: Callable[[float], bool], guess: float, most: float = math.inf
) -> float | None:
    """The least positive value that is enough, by doubling from a guess and then bisection."""
    low, high = 0.0, min(guess, most)
    for _ in range(_MOST_DOUBLINGS):
        if is_enough(high):
            break
        low, high = high, min(2 * high, most)
    else:
        return None
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
