"""A plan from past units or logs, which give the baseline, the variance and its reduction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from liftwise import wording
from liftwise.decisions.false_positives import distrust
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.adjustment import uses_learner
from liftwise.randomized.cupac import Cut
from liftwise.randomized.inference import moment_order
from liftwise.randomized.past import data_checks, load_past, outcome_of, survey_past
from liftwise.randomized.planning.reductions import Adjusted, Adjustments, adjusted
from liftwise.randomized.planning.sizing import Question, Traffic, headline, size_checks
from liftwise.randomized.summary import Survey
from liftwise.results import Check, Result, Verdict
from liftwise.specs.past import WEEK
from liftwise.specs.plan import PlanSpec
from liftwise.specs.units import UnitSpec, as_timedelta
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.instants import DAY, floored
from liftwise.stats.power import Outcome
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.lone_log import arrivals
from liftwise.tables.units import Measure

_USUAL_WINDOW = "7d"
#: A model earns its keep by needing this much less traffic than CUPED.
_WORTHWHILE = 0.05
# Fewer units than this say too little about a variance.
_ENOUGH_TO_MEASURE = 1000


@dataclass(frozen=True)
class _Past:
    """What the data showed. Logs are cut by the week in which a unit entered."""

    survey: Survey
    adjustments: Mapping[str, Adjustments]
    #: The units that entered on each day of a log.
    arrivals: list[int]
    notes: tuple[str, ...]


def from_units(spec: PlanSpec) -> Result:
    options = spec.unit_spec()
    if options.events and not options.window:  # or else the metric would change with the length
        options = replace(options, window=_USUAL_WINDOW)
    with Session(spec) as session:
        past = _measure(session, spec, options)
        units, checks = past.survey.units, data_checks(past.survey)
    traffic = _traffic(spec, options, past)
    for name in spec.falling:
        find_metric(name, [measure.name for measure in units.measures], "lower_is_better")
    plans = [first := _plan(spec, options, past, units.measures[0], traffic)]
    for measure in units.measures[1:]:
        try:
            plans.append(_plan(spec, options, past, measure, traffic))
        except InputError as error:  # one bad metric does not stop the others
            plans.append({"metric": measure.name, "note": str(error).replace("`", "")})
    checks += [*size_checks(first), *_extrapolation(spec, first, traffic)]
    failed = [check for check in checks if check.status == "fail"]
    reason = headline(first, first["metric"])
    return Result(
        spec=spec,
        verdict=distrust(failed) if failed else Verdict("inconclusive", reason),
        checks=tuple(checks),
        details={
            "kind": "log" if past.arrivals else "units",
            **first,
            "window": options.window,
            "arrivals": past.arrivals,
            "metrics": plans,
        },
        notes=(*units.notes, *past.notes),
        queries=tuple(session.queries),
    )


def _measure(session: Session, spec: PlanSpec, options: UnitSpec) -> _Past:
    survey = survey_past(load_past(session, spec, options))
    cut, entered = Cut(), list[int]()
    if survey.units.is_from_logs:
        start, entered = arrivals(survey.units)
        cut = Cut(floored(f"({EXPOSED} - ({start}))", WEEK * DAY))
    sizes = [share * survey.units.size for share in spec.shares().values()]
    order = moment_order(sizes, False, "auto")
    plain = replace(options, adjust="none", model=None, history=None)
    found, notes = {"none": adjusted(session, plain, survey, cut, order)[0]}, tuple[str, ...]()
    if options.adjust != "none" and survey.units.features:
        linear = replace(plain, adjust="cuped")
        # From logs, CUPED builds a covariate of its own.
        is_rebuilt = bool(entered) and options.adjust != "cuped"
        own = survey_past(load_past(session, spec, linear)) if is_rebuilt else survey
        found["cuped"], _, notes = adjusted(session, linear, own, cut, order)
    if options.adjust in ("auto", "cupac") and survey.units.features:
        found["cupac"], single, _ = adjusted(
            session, replace(options, adjust="cupac"), survey, cut, order
        )
        if options.adjust == "auto" and not entered:  # the model must beat CUPED at its best
            found["cuped"] = {
                name: max(each, single.get(name, each), key=Adjusted.reduction)
                for name, each in found["cuped"].items()
            }
    return _Past(survey, found, entered, notes)


def _traffic(spec: PlanSpec, options: UnitSpec, past: _Past) -> Traffic | None:
    if not past.arrivals:
        return Traffic.steady(spec.per_week)
    wait = math.ceil(as_timedelta(str(options.window)) / timedelta(days=1))
    return Traffic.steady(spec.per_week, wait) or Traffic.observed(past.arrivals, wait)


def _plan(
    spec: PlanSpec, options: UnitSpec, past: _Past, measure: Measure, traffic: Traffic | None
) -> dict[str, Any]:
    name = measure.name
    ways = {adjust: each[name] for adjust, each in past.adjustments.items()}
    chosen = "cupac" if uses_learner(options, measure.features) else list(ways)[:2][-1]
    question = Question(spec, name, traffic, past.survey.units.size)
    # A short test meets mostly frequent visitors, so it is planned on those who came as early.
    for count, last_code in _cohorts(spec, past):
        raw = _outcome(spec, past, measure, last_code, count)
        if raw is None:
            continue
        outcomes = {adjust: way.applied(raw, last_code) for adjust, way in ways.items()}
        if question.answer(outcomes[chosen])["total"] <= count:
            break
    if raw is None:
        raise InputError(f"{name} in `metrics` does not vary, so no test of it can be planned.")

    details = question.details(outcomes, chosen)
    for row in details["adjustments"]:
        outcome = outcomes[row["adjust"]]
        row["method"] = ways[row["adjust"]].method
        row["correlation"] = math.sqrt(outcome.reduction)
        row["as_measured"] = question.point(outcome, details["mde_absolute"], count)
    model = _model_worth(details["adjustments"])
    return {"metric": name, **details, "measured_units": count, "model": model, "note": None}


def _cohorts(spec: PlanSpec, past: _Past) -> list[tuple[int, float]]:
    """The units that had entered after each week of a log, with the last code; then all."""
    weeks = range(0 if spec.per_week else len(past.arrivals) // WEEK)
    early = [(sum(past.arrivals[: WEEK * (week + 1)]), week * WEEK * DAY) for week in weeks]
    return [
        *(each for each in early if each[0] >= _ENOUGH_TO_MEASURE),
        (past.survey.units.size, math.inf),
    ]


def _outcome(
    spec: PlanSpec, past: _Past, measure: Measure, last_code: float, count: int
) -> Outcome | None:
    """Units without a value take up traffic too, so the spread is that of one who enters."""
    cells = past.adjustments["none"][measure.name].cells(last_code)
    found = outcome_of(past.survey, measure, cells, spec.absolute)
    return found and replace(found, sd=found.sd * math.sqrt(count / cells.n.sum()))


def _model_worth(rows: list[dict[str, Any]]) -> dict[str, Any] | None:
    if len(rows) < 3:
        return None
    _, cuped, cupac = rows
    saved = 1 - (1 - cupac["variance_reduction"]) / (1 - cuped["variance_reduction"])
    days = cuped["days"] - cupac["days"] if cuped["days"] and cupac["days"] else None
    # With the size given, the model buys precision and cannot shorten the test.
    if cuped["total"] == cupac["total"]:
        days = None
    return {
        "earns_its_keep": saved >= _WORTHWHILE and days != 0,
        "saved": saved,
        "days_saved": days,
    }


def _extrapolation(spec: PlanSpec, plan: dict[str, Any], traffic: Traffic | None) -> list[Check]:
    if spec.per_week or not traffic or not plan["days"]:
        return []
    seen = f"The log shows {wording.counted(len(traffic.seen), 'day')} of arrivals"
    if plan["days"] - traffic.wait <= len(traffic.seen):
        return [Check("duration", "pass", f"{seen}, which covers the plan.")]
    return [Check("duration", "warn", f"{seen}; later ones are extrapolated from their trend.")]
