"""`plan`: the size, power or detectable effect of a test that has not started."""

import math
from dataclasses import replace

from liftwise.errors import InputError
from liftwise.io.paths import Offered
from liftwise.io.session import Session
from liftwise.randomized.planning.sizing import Question, Traffic, headline, size_checks
from liftwise.results import Verdict
from liftwise.results.plan import MetricPlan, PlanResult, RolloutPlanResult, SwitchbackPlanResult
from liftwise.specs.plan import PlanSpec
from liftwise.stats.power import Outcome

Planned = PlanResult | RolloutPlanResult | SwitchbackPlanResult


def analyse(spec: PlanSpec, session: Session) -> Planned:
    """Whatever reads data loads only when there is data, which keeps the calculator quick."""
    if spec.project:
        return _from_project(spec, session)
    if spec.data is None:
        return _from_numbers(spec)
    if spec.block:
        from liftwise.randomized.switchbacks.planning import from_blocks

        return from_blocks(spec, session)
    if spec.is_panel:
        from liftwise.panel.planning import from_panel

        return from_panel(spec, session)
    from liftwise.randomized.planning.measured import from_units

    return from_units(spec, session)


def _from_project(spec: PlanSpec, session: Session) -> Planned:
    from liftwise.decisions.next_test import informed

    if isinstance(session.opened, Offered):
        raise InputError("Only the files that were given are read here, and no `project`.")
    spec, notes = informed(spec)
    result = analyse(spec, session)
    return replace(result, notes=(*notes, *result.notes))


def _from_numbers(spec: PlanSpec) -> PlanResult:
    baseline, reduction = float(spec.baseline or 0), spec.variance_reduction or 0.0
    if spec.sd:
        raw = Outcome(baseline, spec.sd, "shifted")
    else:
        raw = Outcome(baseline, math.sqrt(baseline * (1 - baseline)), "rate")
    outcomes = {"none": raw}
    if reduction:
        outcomes["given"] = Outcome(baseline, raw.sd, raw.response, reduction)
    question = Question(spec, "the metric", Traffic.steady(spec.per_week))
    plan = question.plan(outcomes, list(outcomes)[-1])
    return PlanResult(
        spec=spec,
        verdict=Verdict("inconclusive", headline(plan)),
        checks=tuple(size_checks(plan)),
        kind="numbers",
        metrics=(MetricPlan(None, plan),),
    )
