"""Looks for effects where there should be none, with the test that `auto` would choose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from liftwise import wording
from liftwise.panel.estimators.curve import EventStudy, has_many_in_each_cohort, pre_trend, trace
from liftwise.panel.estimators.inference import Measurement, Method, earlier_launch, measure
from liftwise.panel.estimators.rollout import Rollout
from liftwise.results import Check, Status
from liftwise.stats.multiple import holm

LEVEL = 0.01
_DRAWS = 1999


@dataclass(frozen=True)
class Evidence:
    measurement: Measurement
    is_rate: bool = False
    #: The curve under `auto` inference, if it has been traced already.
    curve: EventStudy | None = None
    denominator: Rollout | None = None
    denominator_name: str = "the denominator"
    placebo_metrics: Mapping[str, Rollout] = field(default_factory=dict)
    #: The placebo metrics that are ratios, which stay in levels.
    ratios: frozenset[str] = frozenset()


def run_checks(evidence: Evidence, method: Method) -> tuple[list[Check], dict[str, Any]]:
    """The checks, and the figures behind them."""
    draws = method.draws if method.synthetic else _DRAWS
    method = replace(method, inference="auto", draws=draws)
    figures: dict[str, Any] = {}
    checks = [
        _pre_trends(evidence, method, figures),
        _placebo_period(evidence, method, figures),
        *_placebo_metrics(evidence, method, figures),
        _composition(evidence, method, figures),
    ]
    return checks, figures


def _judged(name: str, p: float, smallest: float, fine: str, fault: str) -> Check:
    """Fail below the level. A test that could not have reached it is no pass."""
    status: Status = "fail" if p < LEVEL else "pass"
    message = f"{fault if p < LEVEL else fine} ({wording.p_equals(p)})."
    if smallest >= LEVEL:
        status = "warn"
        message = (
            f"{fault if p < 0.05 else fine} ({wording.p_equals(p)}), but with so few units this "
            f"test cannot reach {LEVEL}."
        )
    return Check(name, status, message, p)


def _p_value(found: Measurement) -> float:
    """Without any noise, a shift is either certain or absent."""
    if not math.isnan(found.p_value):
        return found.p_value
    return found.smallest_p if found.estimate.effect else 1.0


def _smallest_p(found: Measurement) -> float:
    return max(found.smallest_p, 1 / found.rollout.assignments)


def _pre_trends(evidence: Evidence, method: Method, figures: dict[str, Any]) -> Check:
    found = evidence.measurement
    clustered = has_many_in_each_cohort(found)
    trend = pre_trend(evidence.curve or trace(found, method, LEVEL, clustered=clustered))
    figures["pre_trend"] = trend
    if trend is None:
        message = "With one period before launch, earlier trends cannot be compared."
        return Check("pre_trends", "warn", message)
    slope = wording.amount(trend.slope, rate=evidence.is_rate, signed=True)
    return _judged(
        "pre_trends",
        trend.p_value,
        trend.smallest_p,
        "No clear sign that treated and control units were drifting apart before launch",
        f"Treated and control units were not moving together before launch: the gap drifted by "
        f"{slope} a period",
    )


def _placebo_period(evidence: Evidence, method: Method, figures: dict[str, Any]) -> Check:
    rollout = evidence.measurement.rollout
    earlier = earlier_launch(rollout)
    scale = "proportional" if rollout.proportional else "level"
    found = measure(earlier, replace(method, scale=scale)) if earlier else None
    if found is None:
        figures["placebo_period"] = None
        return Check("placebo_period", "warn", "Too little history to try a fake earlier launch.")
    effect, p = float(found.estimate.effect), _p_value(found)
    figures["placebo_period"] = {"estimate": effect, "p_value": p}
    size = wording.amount(effect, rate=evidence.is_rate, signed=True)
    return _judged(
        "placebo_period",
        p,
        _smallest_p(found),
        f"A fake earlier launch finds {size}, within chance",
        f"A fake earlier launch finds {size} where nothing had changed",
    )


def _placebo_metrics(evidence: Evidence, method: Method, figures: dict[str, Any]) -> list[Check]:
    measured, checks = {}, []
    for name, rollout in evidence.placebo_metrics.items():
        scale = "level" if name in evidence.ratios else "auto"
        synthetic = method.synthetic and rollout.balanced
        if found := measure(rollout, replace(method, scale=scale, synthetic=synthetic)):
            measured[name] = found
        else:
            checks.append(Check("placebo_metric", "warn", f"{name} has too few values to test."))
    adjusted = holm([_p_value(each) for each in measured.values()]).tolist()
    figures["placebo_metrics"] = []
    for (name, found), p in zip(measured.items(), adjusted, strict=True):
        effect = float(found.estimate.effect)
        figures["placebo_metrics"].append({"metric": name, "estimate": effect, "p_adjusted": p})
        size = wording.number(effect, signed=True, digits=3)
        fine = f"{name} moved by {size}, within chance"
        fault = f"{name} should not have moved, but did by {size}: something else changed too"
        smallest = _smallest_p(found) * len(measured) if p >= LEVEL else 0.0
        checks.append(_judged("placebo_metric", p, smallest, fine, fault))
    return checks


def _composition(evidence: Evidence, method: Method, figures: dict[str, Any]) -> Check:
    name, figures["composition"] = evidence.denominator_name, None
    if evidence.denominator is None:
        message = "Each unit is compared with itself, and there is no denominator to shift."
        return Check("composition", "pass", message)
    method = replace(method, scale="proportional", synthetic=False, draws=_DRAWS)
    found = measure(evidence.denominator, method)
    if found is None or not found.estimate.effect:
        return Check("composition", "pass", f"The launch brought no shift in {name}.")
    lift, p = float(found.estimate.lift), _p_value(found)
    figures["composition"] = {"lift": lift, "p_value": p}
    shift = f"At launch {name} shifted by {wording.percent(lift, signed=True)} against the controls"
    fault = f"{shift}, so the metric may have moved because it counts different people"
    return _judged("composition", p, _smallest_p(found), f"{shift}, within chance", fault)
