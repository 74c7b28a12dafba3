"""A plan for a rollout: what `did` could find, from how it reads placebos in the past."""

import math
from typing import Any

import numpy as np

from liftwise import wording
from liftwise.decisions.false_positives import distrust
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.panel.history import History, load_history
from liftwise.panel.placebos import Placebos
from liftwise.results import Reading, Result, Verdict
from liftwise.specs.past import WEEK
from liftwise.specs.plan import PlanSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.arrays import Array, divide, finite

_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 26)
# The lengths that are not the answer get this share of the draws.
_ROUGH_SHARE, _FEWEST_DRAWS = 0.25, 20
_ROUGH_ERROR = 0.05
_CURVE_POINTS = 40


def from_panel(spec: PlanSpec) -> Result:
    with Session(spec) as session:
        history = load_history(session, spec)
    for name in spec.falling:
        find_metric(name, [history.metric], "lower_is_better")
    if spec.mde:
        history.require_possible(
            spec.direction(history.metric) * abs(spec.mde), spec.absolute, "mde"
        )
    solved = "mde" if not spec.mde else "power" if spec.has_size else "size"
    runs, length = _runs(spec, history, solved)
    rows = {each: _row(spec, run) for each, run in sorted(runs.items())}
    answer, (rate, check) = rows[length], runs[length].judged()
    if spec.mde:
        answer = answer | _effect(spec, history, abs(spec.mde))
    days = answer["days"]
    details = {
        "kind": "rollout",
        "metric": history.metric,
        **runs[length].details,
        **answer,
        "per_arm": history.count,
        "total": len(history.units),
        "recommended_days": days and math.ceil(days / WEEK) * WEEK,
        "solved": solved,
        "baseline": history.baseline,
        "is_rate": history.panel.series[0].is_rate,
        "method": rate["method"],
        "false_positive_rate": rate["false_positive_rate"],
        "by_length": list(rows.values()),
        "power_by_effect": _power_curve(spec, runs[length]),
    }
    reason = _headline(spec, details)
    return Result(
        spec=spec,
        verdict=distrust([check]) if check.status == "fail" else Verdict("inconclusive", reason),
        checks=(check,),
        details=details,
        notes=history.notes,
        queries=tuple(session.queries),
    )


def _runs(spec: PlanSpec, history: History, solved: str) -> tuple[dict[int, Placebos], int]:
    """Placebos of each length, and the length that answers the question."""
    step = WEEK if history.period_days == 1 and history.longest >= 2 * WEEK else 1
    lengths = [step * each for each in _LENGTHS if step * each <= history.longest]
    draws, runs = spec.draws or history.usual_draws, {}
    chosen = None if solved == "size" else _given_length(spec, history)
    for length in sorted({*lengths, chosen or lengths[0]}):
        rough = draws if length == chosen else max(round(draws * _ROUGH_SHARE), _FEWEST_DRAWS)
        runs[length] = Placebos.run(history, length, rough)
        if chosen is None and _row(spec, runs[length])["power"] >= spec.wanted_power - _ROUGH_ERROR:
            runs[length] = Placebos.run(history, length, draws)
            chosen = length if _row(spec, runs[length])["power"] >= spec.wanted_power else None
    return runs, chosen or max(runs, key=lambda each: _row(spec, runs[each])["power"])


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

    return np.sort([threshold(each) for each in placebos.readings])


def _effect(spec: PlanSpec, history: History, size: float) -> dict[str, float | None]:
    """A size in the terms of `mde`, as a lift and as an amount."""
    change, scale = spec.direction(history.metric) * size, abs(history.baseline)
    if spec.absolute:
        return {"mde": finite(divide(change, scale)), "mde_absolute": finite(change)}
    return {"mde": finite(change), "mde_absolute": finite(change * scale)}


def _row(spec: PlanSpec, placebos: Placebos) -> dict[str, Any]:
    history, thresholds = placebos.history, _thresholds(spec, placebos)
    size = float(thresholds[math.ceil(round(spec.wanted_power * len(thresholds), 9)) - 1])
    return {
        "periods": placebos.length,
        "days": history.period_days and math.ceil(placebos.length * history.period_days),
        **_effect(spec, history, size),
        "power": float((thresholds < abs(spec.mde)).mean()) if spec.mde else spec.wanted_power,
    }


def _power_curve(spec: PlanSpec, placebos: Placebos) -> list[dict[str, Any]]:
    thresholds = _thresholds(spec, placebos)
    reachable = thresholds[np.isfinite(thresholds)]
    if not len(reachable):
        return []
    return [
        {**_effect(spec, placebos.history, size), "power": float((thresholds < size).mean())}
        for size in np.linspace(0, np.quantile(reachable, 0.99), _CURVE_POINTS).tolist()
    ]


def _headline(spec: PlanSpec, details: dict[str, Any]) -> str:
    units, power = wording.counted(details["treated"], "unit"), wording.percent(details["power"])
    length = wording.counted(details["periods"], "period")
    if details["days"]:
        length = wording.counted(details["days"], "day")
    if details["mde_absolute"] is None:
        return (
            f"Treating {units} of {details['total']:,} cannot give a significant result with "
            f"{power} power, whatever the effect. More units are needed."
        )
    change = wording.percent(details["mde"], signed=True)
    if spec.absolute:
        change = wording.amount(details["mde_absolute"], rate=details["is_rate"], signed=True)
    sentence = (
        f"Treating {units} for {length} has {power} power to find {change} in {details['metric']}."
    )
    if details["solved"] == "size" and details["power"] < spec.wanted_power:
        sentence += (
            f" No length that the history can show reaches {wording.level(spec.wanted_power)}."
        )
    return sentence
