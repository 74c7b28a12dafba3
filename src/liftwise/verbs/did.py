"""`did`: load the panel, assign launch periods, measure, check and decide."""

from dataclasses import replace

from liftwise import runs, wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.io.session import Session
from liftwise.panel import figures, trends
from liftwise.panel.checks import Evidence, run_checks
from liftwise.panel.estimators.curve import EventStudy, trace
from liftwise.panel.estimators.inference import Measurement, measure
from liftwise.panel.launches import assign_launches, nothing_to_compare, with_comparisons
from liftwise.panel.reasons import (
    few_units,
    method_name,
    why_inference,
    why_no_backtest,
    why_widened,
    with_drift,
    without_p_value,
)
from liftwise.panel.sample import Sample, choose_estimator, choose_method
from liftwise.results import Effect
from liftwise.results.did import DidResult
from liftwise.specs.did import DidSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.reading import read
from liftwise.tables.panel import load_panel


def analyse(spec: DidSpec, session: Session) -> DidResult:
    panel = load_panel(session.open(spec.data, spec), spec, spec.launch)
    metric, labels = panel.series[0].metric, panel.timeline.labels
    goals, launches = _goals(spec, metric.name), assign_launches(panel, spec)
    everyone = Sample(panel, launches, spec)
    whole = everyone.rollout(0)
    kept, periods, left_out = with_comparisons(whole, everyone.names, labels, spec)
    sample = everyone.narrowed(kept, periods)
    sample.record_fates(launches)
    rollout = replace(sample.rollout(0), weights=whole.weights[kept])

    runs.step("Estimating the effect")
    method = choose_method(spec, rollout, is_ratio=metric.form == "ratio")
    fit = measure(rollout, method, choose_estimator(spec, rollout))
    if fit is None:
        raise nothing_to_compare()
    study = trace(fit, method, spec.alpha)

    runs.step("Running the checks")
    checks, diagnostics = run_checks(
        _evidence(fit, sample, None if spec.inference == "cluster" else study), method
    )
    checks += few_units(fit, spec)
    fit = trends.allowing_for_drift(fit, diagnostics.pre_trend, spec.alpha)
    effect = _effect(fit, sample)
    notes = [*panel.notes, *launches.notes, *left_out]
    if not whole.balanced and len(whole.starts) > 1:
        notes.append("The Bacon decomposition is left out: the panel is unbalanced.")
    verdict = decide([effect], checks, goals)
    reason = verdict.reason.replace(wording.quoted(effect.arm), "The rollout", 1)

    cells, sizes = figures.four_cells(fit), sample.denominators()
    cumulative = figures.cumulative(fit, effect, metric, sizes)
    is_kept_in_levels = metric.form == "ratio" and spec.scale == "auto"
    return DidResult(
        spec=spec,
        verdict=replace(verdict, reason=with_drift(reason, fit)),
        effects=(effect,),
        checks=tuple(checks),
        notes=tuple(notes),
        cells=cells,
        naive=figures.naive_readings(cells),
        meaning=metric.meaning("unit and period", "row" if sizes else "unit and period"),
        weighted_by=spec.weights or (cumulative.of if sizes else None),
        inference=fit.inference,
        inference_reason=why_inference(fit, spec),
        scale="proportional" if fit.rollout.proportional else "level",
        scale_reason="the metric is a rate" if is_kept_in_levels else fit.scale_reason,
        other_scale=figures.other_scale(fit),
        cumulative=cumulative,
        explaining_trend=figures.explaining_trend(fit, effect.ci),
        event_study=figures.event_times(study),
        cohorts=figures.cohorts(study, labels),
        series=figures.series(fit, labels),
        permutation=figures.permutation(fit),
        synthetic=figures.synthetic(fit, sample.names, labels),
        bacon=figures.two_way(whole, labels) if whole.balanced else None,
        diagnostics=diagnostics,
        backtest=figures.backtest(fit),
        no_backtest_reason=why_no_backtest(fit, spec),
        sensitivity=trends.sensitivity(study, effect.ci),
    )


def _goals(spec: DidSpec, metric: str) -> Goals:
    lower = [
        metric if name.lower() == "true" else find_metric(name, [metric], "lower_is_better")
        for name in spec.lower_is_better
        if name.lower() != "false"
    ]
    return Goals(metric, spec.alpha, lower)


def _effect(fit: Measurement, sample: Sample) -> Effect:
    outcome, rollout = sample.panel.series[0], fit.rollout
    reading = read(fit.estimate, fit.rule, sample.spec.alpha)
    if note := without_p_value(fit, sample.spec.alpha) or why_widened(fit, outcome.is_rate):
        reading = replace(reading, note=note)
    treated = int(rollout.treated.sum())
    return Effect(
        **vars(reading),
        metric=outcome.metric.name,
        arm="treated",
        method=method_name(fit),
        n_control=len(rollout.launch) - treated,
        n_treated=treated,
        p_adjusted=reading.p_value,
        ci_adjusted=reading.ci,
        lift_set_adjusted=reading.lift_set,
        is_rate=outcome.is_rate,
    )


def _evidence(fit: Measurement, sample: Sample, study: EventStudy | None) -> Evidence:
    outcome, *placebos = sample.panel.series
    return Evidence(
        fit,
        outcome.is_rate,
        study,
        sample.denominators(),
        outcome.metric.denominator_text or "the number of rows",
        {series.metric.name: sample.rollout(place) for place, series in enumerate(placebos, 1)},
        frozenset(series.metric.name for series in placebos if series.metric.form == "ratio"),
    )
