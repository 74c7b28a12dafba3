"""A plan from past units or logs, which give the baseline, the variance and its reduction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import runs, wording
from liftwise.decisions.false_positives import distrust
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.covariates import linear_regressions, uses_learner
from liftwise.randomized.inference import moment_order
from liftwise.randomized.past import data_checks, load_past, outcome_of
from liftwise.randomized.planning.reductions import Adjusted, measure_reductions
from liftwise.randomized.planning.simulated import Simulation, calibrated, is_rough
from liftwise.randomized.planning.sizing import Question, Traffic, headline, size_checks
from liftwise.randomized.requests import OVERALL, Axis
from liftwise.randomized.summary import Summary, summarise
from liftwise.results import Check, Verdict
from liftwise.results.plan import MetricPlan, ModelWorth, Plan, PlanResult, Sizing
from liftwise.specs.past import WEEK
from liftwise.specs.plan import PlanSpec
from liftwise.specs.units import UnitSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.instants import DAY, floored
from liftwise.stats.power import Outcome
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import Measure, UnitTable
from liftwise.tables.windows import spelled_length

# Without a window, a metric would change with the length of the test.
_USUAL_WINDOW = "7d"
#: A model earns its keep by needing this much less traffic than CUPED.
_WORTHWHILE = 0.05
# Fewer units than this say too little about a variance.
_ENOUGH_TO_MEASURE = 1000


@dataclass(frozen=True)
class _Past:
    """What the data showed."""

    size: int
    summary: Summary
    #: By kind of adjustment, then by metric.
    adjusted: Mapping[str, Mapping[str, Adjusted]]
    #: The units that entered on each day of a log.
    arrivals: tuple[int, ...]
    notes: Sequence[str]
    checks: Sequence[Check] = ()


def from_units(spec: PlanSpec, session: Session) -> PlanResult:
    options = spec.unit_spec()
    units = load_past(session, spec, options, _USUAL_WINDOW)
    for name in spec.falling:
        find_metric(name, units.metric_names, "lower_is_better")
    past = _measure(session, spec, options, units)
    traffic, window = _traffic(spec, past, units.measures[0]), units.measures[0].window

    first = _plan(spec, options, past, units.measures[0], traffic)
    plans = [MetricPlan(units.measures[0].name, first)]
    for measure in units.measures[1:]:
        try:
            own = _plan(spec, options, past, measure, _traffic(spec, past, measure))
            plans.append(MetricPlan(measure.name, own))
        except InputError as error:  # one bad metric does not stop the others
            plans.append(MetricPlan(measure.name, note=str(error)))
    checks = [*data_checks(units, past.summary), *past.checks, *size_checks(first)]
    checks += _extrapolation(spec, first.answer.days, traffic)
    failed = [check for check in checks if check.status == "fail"]
    reason = headline(first, plans[0].metric)
    return PlanResult(
        spec=spec,
        verdict=distrust(failed) if failed else Verdict("inconclusive", reason),
        checks=tuple(checks),
        notes=(*units.notes, *past.notes, *_simulation_notes(plans)),
        kind="log" if past.arrivals else "units",
        metrics=tuple(plans),
        window=spelled_length(window) if window else None,
        arrivals=past.arrivals,
    )


def _measure(session: Session, spec: PlanSpec, options: UnitSpec, units: UnitTable) -> _Past:
    weeks, arrivals = _entry_weeks(units)
    order = moment_order([share * units.size for share in spec.shares().values()], False, "auto")
    unadjusted = replace(options, adjust="none", model=None, history=None)
    linear = replace(unadjusted, adjust="cuped")
    # From logs, CUPED builds a covariate of its own, and so needs a table of its own.
    is_rebuilt = units.is_from_logs and options.adjust != "cuped"
    declared = [unadjusted] if is_rebuilt or options.adjust == "none" else [unadjusted, linear]
    summary = summarise(
        units, [fit for way in declared for fit in linear_regressions(units, way)], order
    )
    adjusted = {"none": measure_reductions(session, unadjusted, units, summary, weeks).whole}
    if options.adjust == "none" or not units.features:
        return _Past(units.size, summary, adjusted, arrivals, ())

    own = units, summary
    if is_rebuilt:
        rebuilt = load_past(session, spec, linear, _USUAL_WINDOW)
        own = rebuilt, summarise(rebuilt, linear_regressions(rebuilt, linear), order)
    cuped = measure_reductions(session, linear, *own, weeks)
    adjusted["cuped"] = cuped.whole
    if options.adjust != "cuped":
        cupac = measure_reductions(session, replace(options, adjust="cupac"), units, summary, weeks)
        adjusted["cupac"] = cupac.whole
        if options.adjust == "auto" and not arrivals:  # the model must beat CUPED at its best
            adjusted["cuped"] = {
                name: max(whole, cupac.single.get(name, whole), key=Adjusted.reduction)
                for name, whole in cuped.whole.items()
            }
    return _Past(units.size, summary, adjusted, arrivals, cuped.notes, cuped.checks)


def _entry_weeks(units: UnitTable) -> tuple[Axis, tuple[int, ...]]:
    """For logs, the week in which a unit entered, and how many entered on each day."""
    if not (entries := units.audit.entries):
        return OVERALL, ()
    days = entries.hours // DAY
    arrivals = np.bincount(days - days[0], entries.counts.sum(axis=1)).astype(int)
    week = floored(f"({EXPOSED} - ({days[0] * DAY}))", WEEK * DAY)
    return Axis("week", week), tuple(arrivals.tolist())


def _traffic(spec: PlanSpec, past: _Past, measure: Measure) -> Traffic | None:
    if not past.arrivals:
        return Traffic.steady(spec.per_week)
    wait = math.ceil((measure.window or 0) / DAY)
    return Traffic.steady(spec.per_week, wait) or Traffic.observed(past.arrivals, wait)


def _plan(
    spec: PlanSpec, options: UnitSpec, past: _Past, measure: Measure, traffic: Traffic | None
) -> Plan:
    name = measure.name
    ways = {adjust: by_metric[name] for adjust, by_metric in past.adjusted.items()}
    chosen = "cupac" if uses_learner(options, measure.features) else list(ways)[:2][-1]
    question = Question(spec, name, traffic, past.size)
    # A short test meets mostly frequent visitors, so it is planned on those who came as early.
    for count, last_week in _cohorts(spec, past):
        raw = _outcome(spec, past, measure, last_week, count)
        if raw is None:
            continue
        outcomes = {adjust: way.applied(raw, last_week) for adjust, way in ways.items()}
        if question.answer(outcomes[chosen], chosen).total <= count:
            break
    if raw is None:
        raise InputError(f"{name} in `metrics` does not vary, so no test of it can be planned.")
    is_simulated = is_rough(question, outcomes[chosen], past.summary, name, count)
    if is_simulated:
        runs.step("Simulating the test")
        level = past.summary.pilot.level(measure)
        for adjust, way in ways.items():
            simulation = Simulation(way.buckets(last_week), count, level, way.is_pooled, spec.seed)
            outcomes[adjust] = calibrated(question, outcomes[adjust], simulation)
    plan = replace(question.plan(outcomes, chosen), is_simulated=is_simulated)
    sizings = tuple(
        replace(
            sizing,
            method=ways[sizing.adjust].method,
            correlation=math.sqrt(sizing.variance_reduction),
            as_measured=question.at_size(outcomes[sizing.adjust], plan.answer.mde_absolute, count),
        )
        for sizing in plan.adjustments
    )
    return replace(plan, adjustments=sizings, measured_units=count, model=_model_worth(sizings))


def _cohorts(spec: PlanSpec, past: _Past) -> list[tuple[int, float]]:
    """The units that had entered after each week of a log, with that week's code; then all."""
    weeks = range(0 if spec.per_week else len(past.arrivals) // WEEK)
    early = [(sum(past.arrivals[: WEEK * (week + 1)]), week * WEEK * DAY) for week in weeks]
    enough = [(count, week) for count, week in early if count >= _ENOUGH_TO_MEASURE]
    return [*enough, (past.size, math.inf)]


def _outcome(
    spec: PlanSpec, past: _Past, measure: Measure, last_week: float, count: int
) -> Outcome | None:
    """Units without a value take up traffic too, so the spread is that of one who enters."""
    cells = past.adjusted["none"][measure.name].cells(last_week)
    outcome = outcome_of(past.summary, measure, cells, spec.absolute)
    return outcome and replace(outcome, sd=outcome.sd * math.sqrt(count / cells.n.sum()))


def _simulation_notes(plans: Sequence[MetricPlan]) -> list[str]:
    names = [str(own.metric) for own in plans if own.plan and own.plan.is_simulated]
    if not names:
        return []
    return [
        f"A few units outweigh the rest in {wording.joined(names)}, so the answer comes from "
        "simulated tests on these units. Other sizes are scaled from it."
    ]


def _model_worth(sizings: Sequence[Sizing]) -> ModelWorth | None:
    if len(sizings) < 3:
        return None
    _, cuped, cupac = sizings
    saved = 1 - (1 - cupac.variance_reduction) / (1 - cuped.variance_reduction)
    days = cuped.days - cupac.days if cuped.days and cupac.days else None
    # With the size given, the model buys precision and cannot shorten the test.
    if cuped.total == cupac.total:
        days = None
    return ModelWorth(saved >= _WORTHWHILE and days != 0, saved, days)


def _extrapolation(spec: PlanSpec, days: int | None, traffic: Traffic | None) -> list[Check]:
    if spec.per_week or not traffic or not days:
        return []
    seen = f"The log shows {wording.counted(len(traffic.seen), 'day')} of arrivals"
    if days - traffic.wait <= len(traffic.seen):
        return [Check("duration", "pass", f"{seen}, which covers the plan.")]
    return [Check("duration", "warn", f"{seen}; later ones are extrapolated from their trend.")]
