"""A plan for a rollout: what `did` could find, from how it reads placebos in the past."""

import math
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.decisions.false_positives import distrust
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.panel.history import History, load_history
from liftwise.panel.placebos import Placebos
from liftwise.results import Reading, Verdict
from liftwise.results.plan import AtLength, Detectable, RolloutPlanResult
from liftwise.specs.past import WEEK
from liftwise.specs.plan import PlanSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.arrays import Array, divide, finite

_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 26)
# The lengths that are not the answer get this share of the draws.
_ROUGH_SHARE, _FEWEST_DRAWS = 0.25, 20
_ROUGH_ERROR = 0.05
_CURVE_POINTS = 40


def from_panel(spec: PlanSpec, session: Session) -> RolloutPlanResult:
    history = load_history(session, spec)
    for name in spec.falling:
        find_metric(name, [history.metric], "lower_is_better")
    if spec.mde:
        history.require_possible(
            spec.direction(history.metric) * abs(spec.mde), spec.absolute, "mde"
        )
    runs, length = _placebos_by_length(spec, history)
    by_length = {periods: _at_length(spec, run) for periods, run in sorted(runs.items())}
    answer, (rate, check) = by_length[length], runs[length].judged()
    if spec.mde:
        answer = replace(answer, **vars(_detectable(spec, history, abs(spec.mde), answer.power)))
    reason = _headline(spec, history, answer)
    return RolloutPlanResult(
        spec=spec,
        verdict=distrust([check]) if check.status == "fail" else Verdict("inconclusive", reason),
        checks=(check,),
        notes=history.notes,
        metric=history.metric,
        placebos=runs[length].design,
        answer=answer,
        recommended_days=answer.days and math.ceil(answer.days / WEEK) * WEEK,
        solved=spec.solved,
        baseline=history.baseline,
        is_rate=history.panel.series[0].is_rate,
        method=rate.method,
        false_positive_rate=rate.false_positive_rate,
        by_length=tuple(by_length.values()),
        power_by_effect=_power_curve(spec, runs[length]),
    )


def _placebos_by_length(spec: PlanSpec, history: History) -> tuple[dict[int, Placebos], int]:
    """Placebos of each length, and the length that answers the question."""
    step = WEEK if history.period_days == 1 and history.longest >= 2 * WEEK else 1
    lengths = [step * count for count in _LENGTHS if step * count <= history.longest]
    draws, runs = spec.draws or history.usual_draws, dict[int, Placebos]()

    def power(length: int) -> float:
        return _at_length(spec, runs[length]).power or 0.0

    chosen = None if spec.solved == "size" else _given_length(spec, history)
    for length in sorted({*lengths, chosen or lengths[0]}):
        rough = draws if length == chosen else max(round(draws * _ROUGH_SHARE), _FEWEST_DRAWS)
        runs[length] = Placebos.run(history, length, rough)
        if chosen is None and power(length) >= spec.wanted_power - _ROUGH_ERROR:
            runs[length] = Placebos.run(history, length, draws)
            chosen = length if power(length) >= spec.wanted_power else None
    return runs, chosen or max(runs, key=power)


def _given_length(spec: PlanSpec, history: History) -> int:
    if not spec.days:
        return history.require_room(spec.periods or history.usual_length, "periods")
    if not history.period_days:
        raise InputError("`days` needs periods that are dates. Give `periods` instead.")
    return history.require_room(max(round(spec.days / history.period_days), 1), "days")


def _thresholds(spec: PlanSpec, placebos: Placebos) -> Array:
    """For each placebo, the least effect that would have moved its interval clear of zero."""
    direction = spec.direction(placebos.history.metric)

    def threshold(reading: Reading) -> float:
        if not reading.ci or reading.baseline is None or reading.estimate is None:
            return math.inf
        gap = -reading.ci[0] if direction > 0 else reading.ci[1]
        scale = 1 if spec.absolute else abs(reading.baseline + reading.estimate)
        return float(divide(gap, scale, otherwise=math.inf))

    return np.sort(list(map(threshold, placebos.readings)))


def _detectable(spec: PlanSpec, history: History, size: float, power: float | None) -> Detectable:
    """`size` is in the terms of `mde`: a lift, or with `absolute` an amount."""
    change, scale = spec.direction(history.metric) * size, abs(history.baseline)
    lift, amount = (divide(change, scale), change) if spec.absolute else (change, change * scale)
    return Detectable(mde=finite(lift), mde_absolute=finite(amount), power=power)


def _at_length(spec: PlanSpec, placebos: Placebos) -> AtLength:
    history, thresholds = placebos.history, _thresholds(spec, placebos)
    size = float(thresholds[math.ceil(round(spec.wanted_power * len(thresholds), 9)) - 1])
    power = float((thresholds < abs(spec.mde)).mean()) if spec.mde else spec.wanted_power
    days = math.ceil(placebos.length * history.period_days) if history.period_days else None
    return AtLength(
        periods=placebos.length, days=days, **vars(_detectable(spec, history, size, power))
    )


def _power_curve(spec: PlanSpec, placebos: Placebos) -> tuple[Detectable, ...]:
    thresholds = _thresholds(spec, placebos)
    reachable = thresholds[np.isfinite(thresholds)]
    if not len(reachable):
        return ()
    return tuple(
        _detectable(spec, placebos.history, size, float((thresholds < size).mean()))
        for size in np.linspace(0, np.quantile(reachable, 0.99), _CURVE_POINTS).tolist()
    )


def _headline(spec: PlanSpec, history: History, answer: AtLength) -> str:
    units, power = wording.counted(history.count, "unit"), wording.percent(answer.power)
    length = wording.counted(answer.days or answer.periods, "day" if answer.days else "period")
    if answer.mde_absolute is None:
        return (
            f"Treating {units} of {len(history.units):,} cannot give a significant result with "
            f"{power} power, whatever the effect. More units are needed."
        )
    change = wording.percent(answer.mde, signed=True)
    if spec.absolute:
        is_rate = history.panel.series[0].is_rate
        change = wording.amount(answer.mde_absolute, rate=is_rate, signed=True)
    sentence = (
        f"Treating {units} for {length} has {power} power to find {change} in {history.metric}."
    )
    if spec.solved == "size" and (answer.power or 0) < spec.wanted_power:
        wanted = wording.level(spec.wanted_power)
        sentence += f" No length that the history can show reaches {wanted}."
    return sentence
