"""Looks for effects where there should be none, with the test that `auto` would choose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from liftwise import wording
from liftwise.panel.estimators.conditional import given_traits
from liftwise.panel.estimators.curve import EventStudy, pre_trend, trace
from liftwise.panel.estimators.inference import Measurement, earlier_launch, measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.results import Check, Status
from liftwise.results.did import Composition, Diagnostics, PlaceboMetric, PlaceboPeriod, PreTrend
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


def run_checks(evidence: Evidence, method: Method) -> tuple[list[Check], Diagnostics]:
    """The checks, and the figures behind them."""
    has_blend = evidence.measurement.fitted.unit_weights is not None  # its placebos cost more
    method = replace(method, inference="auto", draws=method.draws if has_blend else _DRAWS)
    trends, trend = _pre_trends(evidence, method)
    period, earlier = _placebo_period(evidence, method)
    metrics, moved = _placebo_metrics(evidence, method)
    composition, shift = _composition(evidence, method)
    return [trends, period, *metrics, *composition], Diagnostics(
        trend, earlier, tuple(moved), shift
    )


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


def _p_value(fit: Measurement) -> float:
    """Without any noise, a shift is either certain or absent."""
    if not math.isnan(fit.p_value):
        return fit.p_value
    return fit.smallest_p if fit.estimate.effect else 1.0


def _smallest_p(fit: Measurement) -> float:
    if fit.inference == "backtest":  # its evidence also comes from history
        return 0.0 if fit.estimate.se > 0 else 1.0
    return max(fit.smallest_p, 1 / fit.rollout.assignments)


def _pre_trends(evidence: Evidence, method: Method) -> tuple[Check, PreTrend | None]:
    fit = evidence.measurement
    trend = pre_trend(evidence.curve or trace(fit, method, LEVEL))
    if trend is None:
        message = "With one period before launch, earlier trends cannot be compared."
        return Check("pre_trends", "warn", message), None
    slope = wording.amount(trend.slope, rate=evidence.is_rate, signed=True)
    check = _judged(
        "pre_trends",
        trend.p_value,
        trend.smallest_p,
        "No clear sign that treated and control units were drifting apart before launch",
        f"Treated and control units were not moving together before launch: the gap drifted by "
        f"{slope} a period",
    )
    return check, trend


def _placebo_period(evidence: Evidence, method: Method) -> tuple[Check, PlaceboPeriod | None]:
    rollout = evidence.measurement.rollout
    earlier = earlier_launch(rollout)
    scale = "proportional" if rollout.proportional else "level"
    estimator = evidence.measurement.fitted.estimator
    fit = measure(earlier, replace(method, scale=scale), estimator) if earlier else None
    if fit is None:
        return Check(
            "placebo_period", "warn", "Too little history to try a fake earlier launch."
        ), None
    effect, p = float(fit.estimate.effect), _p_value(fit)
    size = wording.amount(effect, rate=evidence.is_rate, signed=True)
    check = _judged(
        "placebo_period",
        p,
        _smallest_p(fit),
        f"A fake earlier launch finds {size}, within chance",
        f"A fake earlier launch finds {size} where nothing had changed",
    )
    return check, PlaceboPeriod(effect, p)


def _placebo_metrics(evidence: Evidence, method: Method) -> tuple[list[Check], list[PlaceboMetric]]:
    measured, checks = {}, []
    for name, rollout in evidence.placebo_metrics.items():
        scale = "level" if name in evidence.ratios else "auto"
        estimator = evidence.measurement.fitted.estimator if rollout.balanced else given_traits
        if fit := measure(rollout, replace(method, scale=scale), estimator):
            measured[name] = fit
        else:
            checks.append(Check("placebo_metric", "warn", f"{name} has too few values to test."))
    adjusted = holm([_p_value(fit) for fit in measured.values()]).tolist()
    figures = []
    for (name, fit), p in zip(measured.items(), adjusted, strict=True):
        effect = float(fit.estimate.effect)
        figures.append(PlaceboMetric(name, effect, p))
        size = wording.number(effect, signed=True, digits=3)
        fine = f"{name} moved by {size}, within chance"
        fault = f"{name} should not have moved, but did by {size}: something else changed too"
        smallest = _smallest_p(fit) * len(measured) if p >= LEVEL else 0.0
        checks.append(_judged("placebo_metric", p, smallest, fine, fault))
    return checks, figures


def _composition(evidence: Evidence, method: Method) -> tuple[list[Check], Composition | None]:
    name = evidence.denominator_name
    if evidence.denominator is None:
        return [], None
    method = replace(method, scale="proportional", draws=_DRAWS)
    fit = measure(evidence.denominator, method, given_traits)
    if fit is None or not fit.estimate.effect:
        return [Check("composition", "pass", f"The launch brought no shift in {name}.")], None
    lift, p = float(fit.estimate.lift), _p_value(fit)
    shift = f"At launch {name} shifted by {wording.percent(lift, signed=True)} against the controls"
    fault = f"{shift}, so the metric may have moved because it counts different people"
    check = _judged("composition", p, _smallest_p(fit), f"{shift}, within chance", fault)
    return [check], Composition(lift, p)
