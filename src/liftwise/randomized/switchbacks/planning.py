"""A plan for a switchback: what it could find, from how it reads placebo schedules in the past."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from liftwise import wording
from liftwise.decisions.false_positives import distrust
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.switchbacks.placebos import History, Placebo, scale_of
from liftwise.results import Verdict
from liftwise.results.plan import AtLength, SwitchbackPlanResult
from liftwise.specs.past import WEEK
from liftwise.specs.plan import MOST_DAYS, PlanSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.instants import DAY
from liftwise.stats.arrays import Array, divide, finite

_DRAWS, _ROUGH_DRAWS = 200, 32
_WEEKS, _SHARES_OF_HISTORY = (1, 2, 3, 4, 6, 8, 12), (0.25, 0.5, 1, 2, 4)
# The table leaves out tests with fewer blocks than this, in all markets together.
_FEWEST_SHOWN = 14


@dataclass(frozen=True)
class Precision:
    """Of placebos of some length: how far from zero each had to be, and its estimate's error."""

    length: int
    margins: Array
    errors: Array

    @classmethod
    def of(cls, history: History, placebos: list[Placebo], length: int) -> "Precision":
        estimates, rules = zip(
            *(own.estimates[history.smallest_arm] for own in placebos), strict=True
        )
        se, level = np.array([estimate.se for estimate in estimates]), history.level
        # The end nearer zero decides, and it is the shorter reach of the two.
        reach = np.array([min(map(abs, rule.critical(level))) for rule in rules])
        window = np.array([placebo.window for placebo in placebos])
        errors = np.sqrt(divide(np.bincount(window, se**2), np.bincount(window, se > 0)))[window]
        return cls(length, np.where(se > 0, reach * se, np.inf), np.nan_to_num(errors, nan=1.0))

    def stretched(self, length: int) -> "Precision":
        """Each block is drawn afresh, so errors fall as the root of the length."""
        factor = math.sqrt(self.length / length)
        return Precision(length, self.margins * factor, self.errors * factor)

    def power(self, change: float) -> float:
        return float(special.ndtr((change - self.margins) / self.errors).mean())

    def detectable(self, power: float) -> float:
        most = self.margins.max(where=np.isfinite(self.margins), initial=0) + 10 * self.errors.max()
        if not self.power(0) < power < self.power(most):
            return math.inf
        return float(optimize.brentq(lambda c: self.power(c) - power, 0, most, xtol=most * 1e-9))


@dataclass(frozen=True)
class _Planner:
    spec: PlanSpec
    history: History

    @property
    def block_days(self) -> float | None:
        clock = self.history.blocks.clock
        return clock.length / DAY if clock.is_dated else None

    @property
    def change(self) -> float | None:
        """The size of `mde` in the metric's own units."""
        mde, outcome = self.spec.mde, self.history.blocks.outcomes[0]
        return abs(mde) * (1 if self.spec.absolute else scale_of(outcome)) if mde else None

    def periods_in(self, days: float) -> int:
        if not self.block_days:
            raise InputError("`days` needs times that are dates. Give `periods` instead.")
        return max(math.floor(days / self.block_days + 1e-9), 1)

    def lengths(self) -> list[int]:
        history, markets = self.history, len(np.unique(self.history.blocks.market))
        lengths = [round(share * history.periods) for share in _SHARES_OF_HISTORY]
        if self.block_days and self.block_days <= 1:
            lengths = [self.periods_in(WEEK * weeks) for weeks in _WEEKS]
        shown = [n for n in lengths if n > 2 and n * markets >= _FEWEST_SHOWN]
        return shown or [history.periods]

    def measure(self, length: int, draws: int) -> tuple[Precision, list[Placebo]]:
        seen = min(length, self.history.periods)
        placebos = self.history.placebos(0, seen, draws)
        return Precision.of(self.history, placebos, seen).stretched(length), placebos

    def table(self) -> list[Precision]:
        periods, lengths = self.history.periods, self.lengths()
        seen = {n: self.measure(n, _ROUGH_DRAWS)[0] for n in {min(n, periods) for n in lengths}}
        return [seen[min(n, periods)].stretched(n) for n in lengths]

    def needed(self, nearest: Precision, change: float) -> int:
        """The length that finds the change, in whole days where there are days."""
        ratio = nearest.detectable(self.spec.wanted_power) / change
        most = self.periods_in(MOST_DAYS) if self.block_days else 1000 * self.history.periods
        length = math.ceil(min(nearest.length * ratio**2, most))
        if self.block_days:
            length = self.periods_in(math.ceil(length * self.block_days - 1e-9))
        return max(length, self.lengths()[0])

    def at_length(self, precision: Precision, size: float | None = None) -> AtLength:
        """With the effect of this size, or else the smallest that has the power wanted."""
        spec, outcome, days = self.spec, self.history.blocks.outcomes[0], self.block_days
        size = size or precision.detectable(spec.wanted_power)
        amount = spec.direction(outcome.metric.name) * size
        return AtLength(
            periods=precision.length,
            days=math.ceil(precision.length * days - 1e-9) if days else None,
            mde=finite(divide(amount, abs(outcome.mean))),
            mde_absolute=finite(amount),
            power=precision.power(self.change) if self.change else spec.wanted_power,
        )


def from_blocks(spec: PlanSpec, session: Session) -> SwitchbackPlanResult:
    history = History.load(session, spec, spec.arms or 2)
    planner, outcome, draws = (
        _Planner(spec, history),
        history.blocks.outcomes[0],
        spec.draws or _DRAWS,
    )
    for name in spec.falling:
        find_metric(name, [outcome.metric.name], "lower_is_better")
    table, change = planner.table(), planner.change
    if change and spec.solved == "size":
        nearest = next((own for own in table if own.power(change) >= spec.wanted_power), table[-1])
        precision, placebos = planner.measure(planner.needed(nearest, change), draws)
        precision = precision.stretched(planner.needed(precision, change))
    else:
        length = planner.periods_in(spec.days) if spec.days else spec.periods or history.periods
        precision, placebos = planner.measure(length, draws)

    answer, (rate, check) = planner.at_length(precision, change), history.judged(outcome, placebos)
    if spec.mde and not spec.absolute:  # as it was given, without the rounding of two conversions
        answer = replace(answer, mde=spec.direction(outcome.metric.name) * abs(spec.mde))
    by_length = {own.length: planner.at_length(own) for own in (*table, precision)}
    reason = _headline(spec, outcome.metric.name, outcome.is_rate, answer)
    return SwitchbackPlanResult(
        spec=spec,
        verdict=distrust([check]) if check.status == "fail" else Verdict("inconclusive", reason),
        checks=(check,),
        notes=history.notes,
        metric=outcome.metric.name,
        placebos=history.design(answer.periods, draws),
        answer=answer,
        recommended_days=answer.days and math.ceil(answer.days / WEEK) * WEEK,
        solved=spec.solved,
        baseline=outcome.mean,
        is_rate=outcome.is_rate,
        false_positive_rate=rate.false_positive_rate,
        by_length=tuple(by_length[length] for length in sorted(by_length)),
    )


def _headline(spec: PlanSpec, metric: str, is_rate: bool, answer: AtLength) -> str:
    length = wording.counted(answer.days or answer.periods, "day" if answer.days else "block")
    if answer.mde_absolute is None:
        return f"A switchback of {length} cannot show an effect on {metric}, whatever its size."
    change = wording.percent(answer.mde, signed=True)
    if spec.absolute or answer.mde is None:
        change = wording.amount(answer.mde_absolute, rate=is_rate, signed=True)
    power = wording.percent(answer.power)
    return f"A switchback of {length} has {power} power to find {change} in {metric}."
