"""Fills in a plan from what a project's past tests found."""

import math
from dataclasses import replace
from typing import Any

from liftwise import wording
from liftwise.decisions.past_lifts import PastTest, is_evidence, past_lifts, stored_tests
from liftwise.decisions.review import experience
from liftwise.errors import InputError
from liftwise.results.ab import AbResult
from liftwise.results.review import FEWEST_TESTS, PastLift
from liftwise.specs.plan import PlanSpec
from liftwise.specs.project import read_project


def informed(spec: PlanSpec) -> tuple[PlanSpec, list[str]]:
    """The plan with what it left out taken from its `project`, and notes that say what was."""
    project = read_project(str(spec.project))
    tests, _ = stored_tests(project)
    lifts = past_lifts(tests)
    metric = _metric(spec, lifts)
    filled: dict[str, Any] = {"project": None}
    notes = []
    if spec.data is None:
        filled["metrics"] = ()
    else:
        shared = [project.metric(text) for text in spec.metrics or [metric]]
        pairs = zip(spec.metrics or [metric], shared, strict=True)
        filled["metrics"] = [f"{own.name}={own.sql}" if own else text for text, own in pairs]
    if not (spec.target or (spec.has_size and spec.power)):
        filled["mde"], note = _effect(lifts, metric, spec.alpha)
        notes.append(note)
    if spec.data is None and spec.baseline is None:
        numbers, note = _numbers(tests, metric)
        filled |= {name: value for name, value in numbers.items() if getattr(spec, name) is None}
        notes.append(note)
    return replace(spec, **filled), notes


def _metric(spec: PlanSpec, lifts: list[PastLift]) -> str:
    """The one that is named, or else the one that most tests measured."""
    known = {wording.folded(lift.metric): lift.metric for lift in lifts}
    if not known:
        raise InputError("No test in the `project` has finished with a lift to learn from.")
    name = spec.metrics[0].partition("=")[0] if spec.metrics else lifts[0].metric
    if wording.folded(name) not in known:
        hint = wording.suggestion(name, known.values())
        raise InputError(f"No finished test in the `project` has {wording.quoted(name)}. {hint}")
    return known[wording.folded(name)]


def _effect(lifts: list[PastLift], metric: str, alpha: float) -> tuple[float, str]:
    if not (past := experience(lifts, metric, alpha)):
        raise InputError(
            f"It takes {FEWEST_TESTS} finished tests of {metric} to say what effect to plan for, "
            "and the `project` has fewer. Give `mde`."
        )
    if past.effect_to_plan is None:
        raise InputError(
            f"The {past.tests} tests of {metric} in the `project` show no gains beyond noise, so "
            "they suggest no effect to plan for. Give `mde`."
        )
    effect = float(f"{past.effect_to_plan:.3g}")
    return effect, (
        f"In the project's {past.tests} tests of {metric}, half of all the true gain came from "
        f"lifts of {wording.percent(effect, signed=True)} or beyond, so that is planned for."
    )


def _numbers(tests: list[PastTest], metric: str) -> tuple[dict[str, float], str]:
    """The baseline, one unit's spread and the variance reduction, in the latest test."""
    readings = [
        (result.timeline.last_exposure if result.timeline else test.stored.date, test, effect)
        for test in tests
        if is_evidence(test.stored) and isinstance(result := test.stored.result, AbResult)
        for effect in result.overall
        if effect.metric == metric and effect.baseline and effect.se
    ]
    if not readings:
        raise InputError(f"No randomized test measured {metric}. Give `baseline`, or data.")
    _, test, effect = max(readings, key=lambda reading: reading[0])
    baseline, se = effect.baseline or 0.0, (effect.unadjusted or effect).se or 0.0
    variance = se**2 / (1 / effect.n_control + 1 / effect.n_treated)
    numbers = {"baseline": baseline, "variance_reduction": max(effect.variance_reduction or 0, 0)}
    # A rate of each unit's rows, such as clicks over views, has no binomial variance.
    if not (effect.is_rate and math.isclose(variance, baseline * (1 - baseline), rel_tol=0.2)):
        numbers["sd"] = math.sqrt(variance)
    rounded = {name: float(f"{value:.4g}") for name, value in numbers.items() if value}
    return rounded, f"The baseline of {metric} and its spread are those of {test.file.name}."
