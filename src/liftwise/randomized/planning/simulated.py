"""Where a few units outweigh the rest, the power formula is set right by simulated tests.

They are split and read as `aa` does it. The formula's noise is then scaled until it agrees.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from liftwise import runs
from liftwise.randomized.inference import Inference, estimate, is_testable
from liftwise.randomized.placebos import planted
from liftwise.randomized.planning.reductions import BUCKETS
from liftwise.randomized.planning.sizing import Question
from liftwise.randomized.splits import random_splits
from liftwise.randomized.summary import Summary
from liftwise.stats.arms import DENOMINATOR, NUMERATOR
from liftwise.stats.arrays import Array
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.stats.power import Outcome, Trial
from liftwise.stats.search import bisect
from liftwise.stats.sequential import Look
from liftwise.stats.small_samples import MANY_UNITS

_DRAWS, _LOOKS = 2000, 10
# The formula is rough if Kish's count is below this share of the units, and small; or if one unit
# is this many standard deviations out, and would hold this share of the small arm's variance.
_UNEQUAL, _FAR_OUT, _HEAVY_SHARE = 0.9, 8, 0.2
# What a simulation can afford.
_MOST_STRATA, _MOST_BUCKETS, _FEWEST_BUCKETS = 50, 4 * BUCKETS, 100
_MOST_ROUNDS, _SETTLED = 5, 0.03
_HALVINGS, _MOST_DOUBLINGS = 9, 6
_MOST_INFLATION, _TELLING = 30.0, 0.1


def is_rough(question: Question, outcome: Outcome, summary: Summary, name: str, count: int) -> bool:
    """Whether the test that the formula asks for needs a simulation, and can be given one."""
    size, total = question.answer(outcome, "").total, summary.outcomes[name].total((0, 1))
    smallest, per = size * min(question.split.values()), float(total.mean[DENOMINATOR])
    evenness = per**2 * total.n / total.products[DENOMINATOR, DENOMINATOR]
    distance = math.sqrt(summary.largest_squares[name]) - abs(total.mean[NUMERATOR])
    z = 0.0 if outcome.response == "rate" else distance / abs(per * outcome.sd)
    is_unequal = evenness < _UNEQUAL and evenness * smallest < MANY_UNITS
    is_heavy = z > _FAR_OUT and z**2 > _HEAVY_SHARE * smallest
    per_bucket = max(count / BUCKETS, 1)
    is_affordable = (
        summary.counts.shape[1] <= _MOST_STRATA
        and size / per_bucket <= _MOST_BUCKETS
        and (per_bucket == 1 or smallest / per_bucket >= _FEWEST_BUCKETS)
    )
    return bool((is_unequal or is_heavy) and is_affordable)


@dataclass(frozen=True)
class Simulation:
    buckets: GroupedMoments
    #: The units that were summed, with a value or not.
    count: int
    level: float
    is_pooled: bool
    seed: int

    def splits(self, trial: Trial, size: float) -> Moments:
        """The weakest comparison's moments (draw, arm, stratum) in tests of this size."""
        sums = [cells.sums for cells in self._blocks(trial, size)]
        return self.buckets.moments.with_sums(np.concatenate(sums))

    def _blocks(self, trial: Trial, size: float, looks: int = 0) -> Iterator[Moments]:
        """A smaller test than the data leaves some units out, and a larger takes copies of all."""
        copies = math.ceil(size / self.count)
        shares = np.array(trial.pair) * size / (copies * self.count)
        if shares.sum() < 1 - 1e-6:
            shares = np.append(shares, 1 - shares.sum())
        own = self.buckets
        rows = np.repeat(np.arange(len(own.codes)), copies)
        copied = replace(own, codes=own.codes[rows], moments=own.moments[rows])
        # Another seed than `aa` has, so that it can confirm the plan.
        for (cells,) in random_splits([copied], shares, _DRAWS, self.seed + 2**32, looks):
            yield cells.with_sums(cells.sums[..., :2, :, :])

    def power(self, splits: Moments, trial: Trial, change: float) -> float:
        return float(self._found(splits, trial, change, Inference(trial.level)).mean())

    def early_power(self, trial: Trial, size: float, change: float) -> float:
        """A large unit raises an arm's error with its mean, so earlier looks find less."""
        trial = replace(trial, looks=_LOOKS, outcome=replace(trial.outcome, early_power=1.0))
        direction = 1 if (change > 0) != bool(trial.margin) else -1
        alpha = 2 * trial.alpha / trial.sides / (len(trial.shares) - 1)
        looks = [Look(step / _LOOKS, direction) for step in range(1, _LOOKS + 1)]
        found = np.hstack(
            [
                [
                    self._found(running[place], trial, change, Inference(alpha, look=look))
                    for place, look in enumerate(looks)
                ]
                for running in self._blocks(trial, size, _LOOKS)
            ]
        )
        at_last, at_any = float(found[-1].mean()), float(found.any(axis=0).mean())
        in_theory = trial.over_looks(at_last) - at_last
        return min((at_any - at_last) / in_theory, 1.0) if in_theory > 0 else 1.0

    def _found(self, splits: Moments, trial: Trial, change: float, inference: Inference) -> Array:
        runs.stop_if_cancelled()
        moved = splits if trial.margin else planted(splits, 1, trial.outcome, change, self.level)
        estimated = estimate(moved, self.level, self.is_pooled)
        raw, tested, sign = estimated.raw, estimated.adjusted, -change if trial.margin else change
        if trial.margin == "relative":
            tested = tested.beyond_lift(change / abs(trial.outcome.baseline))
        elif trial.margin:
            tested = tested.shifted(-change)
        is_significant = inference.rule(raw, estimated.adjusted).p_value(tested) < inference.alpha
        return np.ravel(is_testable(raw) & is_significant & (tested.effect * sign > 0))


def calibrated(question: Question, outcome: Outcome, simulation: Simulation) -> Outcome:
    """The outcome with which the formula gives the simulation's answer to the question."""
    spec, size = question.spec, question.answer(outcome, "").total
    outcome = replace(outcome, skew=0.0)  # the simulation allows for it
    largest = max(size, _MOST_BUCKETS * simulation.count // len(simulation.buckets.codes))
    for _ in range(_MOST_ROUNDS):
        trial = question.trial(outcome, size).at_last_look()
        power_at = partial(simulation.power, simulation.splits(trial, size), trial)
        room = question.direction * outcome.room(question.direction)
        guess = question.answer(outcome, "").mde_absolute or question.direction * outcome.sd
        change = min(guess, room, key=abs)
        # A power near 0 or 1 would say little about the noise.
        if spec.solved != "power" or not _TELLING < power_at(change) < 1 - _TELLING / 10:
            change = _detectable(power_at, spec.wanted_power, change, room)
        outcome = _agreeing(trial, change, size, power_at(change))
        needed = question.answer(outcome, "").total
        if spec.solved != "size" or abs(needed / size - 1) < _SETTLED:
            break
        # Larger tests lose less to their largest units, so a full step would overshoot.
        size = min(round(size ** (1 / 3) * needed ** (2 / 3)), largest)
    if not spec.monitor:
        return outcome
    early_power = simulation.early_power(question.trial(outcome, size), size, change)
    return replace(outcome, early_power=early_power)


def _detectable(
    power_at: Callable[[float], float], power: float, guess: float, room: float
) -> float:
    """The change that reaches this power, or else the largest that was tried."""
    low, high = 0.0, guess
    for _ in range(_MOST_DOUBLINGS):
        if power_at(high) >= power:
            return bisect(lambda change: power_at(change) >= power, low, high, _HALVINGS)[1]
        low, high = high, min(2 * high, room, key=abs)
    return high


def _agreeing(trial: Trial, change: float, size: float, power: float) -> Outcome:
    """The outcome whose noise gives this power by the formula."""

    def inflated(log_factor: float) -> Outcome:
        return replace(trial.outcome, inflation=math.exp(log_factor))

    def reaches(log_factor: float) -> bool:
        return replace(trial, outcome=inflated(log_factor)).power(change, size) >= power

    power, most = min(power, 1 - 0.5 / _DRAWS), math.log(_MOST_INFLATION)
    return inflated(bisect(reaches, most, -most)[1])
