"""`ab`: load the units, check them, then prepare, reduce and infer."""

from dataclasses import replace
from typing import Any

from liftwise import wording
from liftwise.decisions.verdict import Goals, decide, guardrail_state
from liftwise.io.session import Session
from liftwise.randomized import checks
from liftwise.randomized.adjustment import likely_blocks, prepare, uses_learner
from liftwise.randomized.effects import Reader
from liftwise.randomized.inference import Inference, moment_order
from liftwise.randomized.loading import load_units
from liftwise.randomized.measuring import measure_effects
from liftwise.randomized.sample_ratio import planned_shares, sample_ratio
from liftwise.randomized.summary import Survey, take_survey
from liftwise.randomized.terms import mean_block, metric_block
from liftwise.results import Check, Effect, Result
from liftwise.specs.ab import AbSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.tables.assignment import Layout
from liftwise.tables.quantiles import as_shares
from liftwise.tables.totals import units_from_totals
from liftwise.tables.units import UnitTable


def analyse(spec: AbSpec) -> Result:
    with Session(spec) as session:
        units = open_units(session, spec)
        goals = _goals(spec, units)
        planned_shares(units.arms, spec.split)  # a mistyped arm is refused before the long work
        units, curves = as_shares(units)
        if spec.interval == "bootstrap" or any(
            uses_learner(spec, m.features) for m in units.measures
        ):
            units = units.keyed(spec.seed)
        order = moment_order(units.counts, units.is_stratified, spec.interval)
        survey = take_survey(
            units,
            lambda profile: [
                *likely_blocks(units, profile, spec, order),
                *(metric_block(profile, day, order=order) for day in units.daily),
            ],
        )
        balance, leaked = checks.covariate_balance(survey)
        found = _checks(survey, spec, balance)
        prepared = prepare(
            session, spec, survey, order, leaked=leaked, moved_rows=_moved_rows(survey)
        )
        share_of_plan = units.size / spec.planned_units if spec.planned_units else None
        reader = Reader(survey, Inference(spec.alpha, spec.interval, share_of_plan), curves)
        effects, details = measure_effects(reader, prepared, spec)
    effects = [_annotated(effect, found, goals) for effect in effects]
    return Result(
        spec=spec,
        verdict=decide(effects, found, goals),
        effects=tuple(effects),
        checks=tuple(found),
        details=_design_details(units, goals) | details,
        notes=(*units.notes, *prepared.notes, *stratum_notes(survey)),
        queries=tuple(session.queries),
    )


def open_units(session: Session, spec: AbSpec) -> UnitTable:
    daily_metric = (spec.primary or "") if spec.by_day else None
    layout = Layout(spec.arm, str(spec.control), spec.segments, daily_metric)
    if spec.count:
        return units_from_totals(
            session.open(spec.data), spec, layout, spec.count, spec.sum_squares
        )
    return load_units(session, spec, layout)


def _goals(spec: AbSpec, units: UnitTable) -> Goals:
    names = [measure.name for measure in units.measures]
    return Goals(
        find_metric(spec.primary, names, "primary") if spec.primary else names[0],
        spec.alpha,
        [find_metric(name, names, "lower_is_better") for name in spec.lower_is_better],
        {find_metric(name, names, "guardrails"): loss for name, loss in spec.guardrails.items()},
    )


def _checks(survey: Survey, spec: AbSpec, balance: list[Check]) -> list[Check]:
    return [
        sample_ratio(survey, spec.split),
        *checks.mixed_assignment(survey.units),
        *checks.repeated_units(survey.units),
        *checks.missing_values(survey),
        *balance,
        *checks.outliers(survey),
        *checks.duration(survey.units),
    ]


def _moved_rows(survey: Survey) -> list[str]:
    """Clustered metrics whose number of rows a unit was moved by the treatment."""
    counted = [
        each
        for each in survey.units.measures
        if each.blank_rows and each.denominator and each.features
    ]
    found = survey.reducer.cells([mean_block(str(each.denominator)) for each in counted])
    return [
        each.name
        for each, cells in zip(counted, found, strict=True)
        if not checks.is_balanced(cells)
    ]


def _annotated(effect: Effect, found: list[Check], goals: Goals) -> Effect:
    if effect.segment is None and effect.metric in goals.guardrails:
        guardrail = {
            "loss": goals.guardrails[effect.metric],
            "state": guardrail_state(effect, goals),
        }
        effect = replace(effect, details={**effect.details, "guardrail": guardrail})
    if any(check.status == "fail" and check.metric == effect.metric for check in found):
        void = "Void: values are missing more often in one arm."
        effect = replace(effect, note=" ".join(filter(None, [void, effect.note])))
    return effect


def _design_details(units: UnitTable, goals: Goals) -> dict[str, Any]:
    row = "event" if units.is_from_logs else "row" if units.audit.rows > units.size else "unit"
    meanings = {each.name: each.metric.meaning(row=row) for each in units.measures}
    return {
        "control": units.arms[0],
        "units": dict(zip(units.arms, units.counts, strict=True)),
        "primary": goals.primary,
        "lower_is_better": list(goals.lower_is_better),
        "metrics": meanings,
        "quantiles": [each.name for each in units.measures if each.metric.form == "quantile"],
        "features": [feature.name for feature in units.features if feature.is_built],
    }


def stratum_notes(survey: Survey) -> list[str]:
    counts = survey.counts
    if counts.shape[1] == 1:
        return []
    notes = [f"Arms are compared within {counts.shape[1]:,} strata, averaged by size."]
    if (counts == 1).any():
        notes.append("Strata with one unit in an arm take their error from how such strata differ.")
    for arm, treated in zip(survey.units.arms[1:], counts[1:], strict=True):
        if alone := (counts[0] + treated)[(counts[0] == 0) | (treated == 0)].sum():
            notes.append(
                f"Left out for {wording.quoted(arm)}: {wording.counted(alone, 'unit')} in strata "
                "that lack it or the control."
            )
    return notes
