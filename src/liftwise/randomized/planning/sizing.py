"""Answers a plan's question for a metric: in units, in days, and along curves."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from liftwise import wording
from liftwise.decisions.effect_size import change_in
from liftwise.errors import InputError
from liftwise.results import Check
from liftwise.results.plan import AtSize, Plan, PowerCurve, Sizing
from liftwise.specs.past import WEEK
from liftwise.specs.plan import MOST_DAYS, USUAL_LOOKS, PlanSpec
from liftwise.stats.power import MOST_SKEW, Outcome, Trial

_CURVE_POINTS = 40
_WEEKS_SHOWN = (1, 2, 3, 4, 6, 8, 12)
_FEWEST_IN_ARM = 2
_ROUNDS = 4
_SMALLEST_CHANGE = 1e-9  # in standard deviations
# Below this many expected conversions, or units, in an arm the normal formulas are rough.
_FEW = 10


@dataclass(frozen=True)
class Traffic:
    """How distinct units accumulate."""

    #: The units seen by the end of each day.
    seen: Sequence[float]
    #: After those days, the count grows as this power of time.
    growth: float = 1.0
    #: Days from the last unit's entry to the end of its window.
    wait: int = 0

    @classmethod
    def steady(cls, per_week: float | None, wait: int = 0) -> "Traffic | None":
        return cls([per_week / WEEK], wait=wait) if per_week else None

    @classmethod
    def observed(cls, arrivals: Sequence[int], wait: int) -> "Traffic":
        """Returning units make the count slow down; it goes on as over the later half."""
        seen, half = list(accumulate(arrivals)), max(len(arrivals) // 2, 1)
        if half == len(seen):
            return cls(seen, wait=wait)
        growth = math.log(seen[-1] / seen[half - 1]) / math.log(len(seen) / half)
        return cls(seen, min(growth, 1.0), wait)

    def units(self, days: int) -> float:
        """The units with a finished window, this many days after the start."""
        open_days = days - self.wait
        if open_days <= len(self.seen):
            return self.seen[open_days - 1] if open_days > 0 else 0.0
        return float(self.seen[-1] * (open_days / len(self.seen)) ** self.growth)

    def days(self, units: float) -> int | None:
        """None if that many would take over ten years."""
        days = bisect_left(range(MOST_DAYS + 1), units * (1 - 1e-12), key=self.units)
        return days if days <= MOST_DAYS else None


@dataclass(frozen=True)
class Question:
    spec: PlanSpec
    metric: str
    traffic: Traffic | None
    #: The units in the data, which stand in for a size that is not given.
    at_hand: int | None = None

    @property
    def direction(self) -> int:
        """Of the change: that of a gain or, with a margin, of a loss."""
        return self.spec.direction(self.metric) * (-1 if self.spec.margin else 1)

    @property
    def split(self) -> dict[str, float]:
        return self.spec.shares(self.spec.arms or 2)

    def plan(self, outcomes: Mapping[str, Outcome], chosen: str) -> Plan:
        """The answer with the chosen adjustment, and beside it the answer and curve of each."""
        answers = {adjust: self.answer(outcome, adjust) for adjust, outcome in outcomes.items()}
        largest = max(answer.total for answer in answers.values())
        answer, trials = answers[chosen], map(self.trial, outcomes.values())
        return Plan(
            answer=answer,
            solved=self.spec.solved,
            baseline=outcomes[chosen].baseline,
            sd=outcomes[chosen].sd,
            is_rate=outcomes[chosen].response == "rate",
            skewness=max((trial.skewness(answer.total) for trial in trials), key=abs),
            adjustments=tuple(answers.values()),
            curves=tuple(
                PowerCurve(adjust, self._curve(outcome, answer.mde_absolute, largest))
                for adjust, outcome in outcomes.items()
            ),
            by_length=self._by_length(outcomes[chosen], answer),
            looks=self.looks(answer.total),
            is_margin=bool(self.spec.margin),
        )

    def answer(self, outcome: Outcome, adjust: str) -> Sizing:
        spec, change = self.spec, self._change(outcome)
        power, size = spec.wanted_power, self._given_size()
        trial = self.trial(outcome, size)
        if change is None:
            change = trial.detectable(size, power, self.direction)
        elif spec.has_size:
            power = trial.power(change, size)
        else:
            size = max(self._size(outcome, change), _FEWEST_IN_ARM / min(trial.shares))
        whole = math.ceil if self.spec.solved == "size" else round
        units = {arm: whole(round(size * share, 6)) for arm, share in self.split.items()}
        days = spec.days or self._days(sum(units.values()))
        return Sizing(
            adjust=adjust,
            per_arm=min(units.values()),
            total=spec.total or sum(units.values()),
            units=units,
            mde=_relative(change, outcome),
            mde_absolute=change,
            power=power,
            days=days,
            recommended_days=days and math.ceil(days / WEEK) * WEEK,
            variance_reduction=outcome.reduction,
        )

    def at_size(self, outcome: Outcome, change: float | None, size: float) -> AtSize:
        """At one size: the power to find this change, and the change that can be found."""
        trial = self.trial(outcome, size)
        detectable = trial.detectable(size, self.spec.wanted_power, self.direction)
        return AtSize(
            total=round(size),
            days=self._days(size),
            power=None if change is None else trial.power(change, size),
            mde=_relative(detectable, outcome),
            mde_absolute=detectable,
        )

    def trial(self, outcome: Outcome, size: float = 0) -> Trial:
        """The size tells how many daily looks a monitored test gets."""
        spec, shares = self.spec, tuple(self.split.values())
        trial = Trial(outcome, spec.alpha, spec.sides, shares, self.looks(size))
        if spec.margin:
            return replace(trial, margin="absolute" if spec.absolute else "relative")
        return trial

    def looks(self, size: float) -> int | None:
        if not self.spec.monitor:
            return None
        days = self._days(size) if size else None
        return max(days - self.traffic.wait, 1) if days and self.traffic else USUAL_LOOKS

    def _size(self, outcome: Outcome, change: float) -> float:
        """Where the looks depend on the size, and the size on the looks, a few rounds settle it."""
        sizes = [0.0]
        for _ in range(_ROUNDS if self.spec.monitor and self.traffic else 1):
            sizes.append(self.trial(outcome, sizes[-1]).size(change, self.spec.wanted_power))
        return max(sizes[-2:])

    def _change(self, outcome: Outcome) -> float | None:
        spec = self.spec
        if not spec.target:
            return None
        effect, name = self.direction * spec.target, "margin" if spec.margin else "mde"
        change = change_in(outcome, effect, spec.absolute, name, self.metric)
        if abs(change) < _SMALLEST_CHANGE * outcome.sd:
            raise InputError(
                f"`{name}` is too small a change in {self.metric} for any test to find."
            )
        return change

    def _given_size(self) -> float:
        spec, smallest = self.spec, min(self.split.values())
        if spec.per_arm:
            return spec.per_arm / smallest
        if spec.days and self.traffic:
            size, name = self.traffic.units(spec.days), "days"
        else:
            size, name = spec.total or self.at_hand or 0, "total" if spec.total else "split"
        if self.spec.solved != "size" and size * smallest < _FEWEST_IN_ARM:
            wait = self.traffic.wait if self.traffic and spec.days else 0
            window = (
                f" A unit's `window` alone takes {wording.counted(wait, 'day')}." if wait else ""
            )
            raise InputError(
                f"`{name}` leaves fewer than {_FEWEST_IN_ARM} units in an arm.{window}"
            )
        return size

    def _days(self, size: float) -> int | None:
        return self.traffic.days(size) if self.traffic else None

    def _curve(self, outcome: Outcome, change: float | None, largest: int) -> tuple[AtSize, ...]:
        steps = range(1, _CURVE_POINTS + 1)
        sizes = dict.fromkeys(math.ceil(2 * largest * step / _CURVE_POINTS) for step in steps)
        return tuple(self.at_size(outcome, change, size) for size in sizes)

    def _by_length(self, outcome: Outcome, answer: Sizing) -> tuple[AtSize, ...]:
        if not self.traffic:
            return ()
        lengths = {WEEK * weeks for weeks in _WEEKS_SHOWN} | {answer.recommended_days or WEEK}
        return tuple(
            replace(self.at_size(outcome, answer.mde_absolute, size), days=days)
            for days in sorted(lengths)
            if (size := self.traffic.units(days)) * min(self.split.values()) >= _FEWEST_IN_ARM
        )


def _relative(change: float | None, outcome: Outcome) -> float | None:
    return change / abs(outcome.baseline) if change and outcome.baseline else None


def headline(plan: Plan, metric: str | None = None) -> str:
    """The answer in a sentence or two."""
    answer = plan.answer
    is_even = len(set(answer.units.values())) == 1
    size = f"{answer.per_arm:,} units an arm" if is_even else f"{answer.total:,} units"
    power = f"{wording.percent(answer.power)} power".replace(".0%", "%")
    if answer.mde_absolute is None:
        return f"{size} cannot find any possible effect with {power}."
    change = wording.amount(answer.mde_absolute, rate=plan.is_rate, signed=True)
    if answer.mde is not None:
        change = f"{wording.percent(answer.mde, signed=True)} ({change})"
    change += f" in {metric}" if metric else ""
    finding, find = ("Ruling out", "rule out") if plan.is_margin else ("Finding", "find")
    watched = ", read every day" if plan.looks else ""
    size += watched + ("," if watched and plan.solved != "size" else "")
    sentence = {
        "size": f"{finding} {change} with {power} takes {size}.",
        "power": f"{size} have {power} to {find} {change}.",
        "mde": f"{size} can find {change} with {power}.",
    }[plan.solved]
    if not (answer.days and answer.recommended_days):
        return sentence
    weeks = wording.counted(answer.recommended_days // WEEK, "whole week")
    return f"{sentence} That is {wording.counted(answer.days, 'day')}; run for {weeks}."


def size_checks(plan: Plan) -> list[Check]:
    checks, baseline = [], plan.baseline
    expected: float = plan.answer.per_arm
    if plan.is_rate:  # a unit may hold many trials, which its smaller variance shows
        trials = baseline * (1 - baseline) / plan.sd**2
        expected *= min(1, trials * min(baseline, 1 - baseline))
    if expected < _FEW:
        noun = "conversions or misses" if plan.is_rate else "units"
        message = f"An arm would hold fewer than {_FEW} {noun}, so these figures are rough."
        checks.append(Check("sample_size", "warn", message))
    if abs(plan.skewness) > MOST_SKEW:
        message = (
            "A few large values drive the small arm, so the power is rough. Split more evenly, "
            "cap the metric, or confirm it by planting the effect with aa."
        )
        checks.append(Check("skew", "warn", message))
    if plan.by_length and not plan.answer.days:
        message = "At this traffic the test would take over ten years. Plan for a larger effect."
        checks.append(Check("duration", "warn", message))
    return checks
