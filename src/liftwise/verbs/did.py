"""`did`: load the panel, assign launch periods, measure, check and decide."""

from dataclasses import replace

from liftwise import runs, wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.panel import figures, trends
from liftwise.panel.attrition import exclusions
from liftwise.panel.closures import without_closures
from liftwise.panel.coverage import coverage_notes, earlier_spend_notes
from liftwise.panel.launches import assign_launches
from liftwise.panel.outcomes import Outcome, examine, pooled_checks
from liftwise.panel.reasons import why_inference, why_no_backtest, with_drift
from liftwise.panel.sample import Sample
from liftwise.panel.selection import by_arm, comparable_part
from liftwise.panel.traits import traits_of
from liftwise.results import Check, Verdict
from liftwise.results.did import DidEffect, DidResult
from liftwise.specs.did import DidSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.dunnett import Bonferroni
from liftwise.tables.panel import load_panel


def analyse(spec: DidSpec, session: Session) -> DidResult:
    panel = load_panel(session.open(spec.data, spec), spec, spec.launch)
    goals = _goals(spec, [series.metric.name for series in panel.series[: len(spec.metrics)]])
    launches = assign_launches(panel, spec)
    panel = without_closures(panel, launches.period, spec.absent)
    everyone = Sample(panel, launches, spec, traits_of(panel.attributes, launches.period))
    sample, left_out = comparable_part(everyone)
    sample.record_fates(launches)

    runs.step("Estimating the effect")
    outcomes, notes = _outcomes(sample)
    whole = everyone.rollout()
    checks = [*pooled_checks(outcomes), *exclusions(whole)]
    notes = [*panel.notes, *launches.notes, *left_out, *notes, *earlier_spend_notes(sample)]
    if not whole.balanced and len(whole.starts) > 1:
        notes.append("The Bacon decomposition is left out: the panel is unbalanced.")

    verdict, lead = _decided(outcomes, checks, goals)
    outcomes.sort(key=lambda outcome: (outcome.sample.place, outcome.effect.arm != lead.effect.arm))
    effects = tuple(goals.with_chance(outcome.effect) for outcome in outcomes)
    if spec.arm:
        whole = lead.sample.rollout()
    bacon = figures.two_way(whole, panel.timeline.labels) if whole.balanced else None
    return replace(
        _described(lead, verdict),
        effects=effects,
        checks=tuple(checks),
        notes=tuple(notes),
        bacon=bacon,
    )


def _goals(spec: DidSpec, metrics: list[str]) -> Goals:
    lower = [
        metrics[0] if name.lower() == "true" else find_metric(name, metrics, "lower_is_better")
        for name in spec.lower_is_better
        if name.lower() != "false"
    ]
    return Goals(metrics[0], spec.alpha, lower)


def _outcomes(sample: Sample) -> tuple[list[Outcome], list[str]]:
    """Each metric in each treatment cell, and notes on the units that only some of them lose."""
    cells, outcomes, notes = by_arm(sample), [], []
    if len(cells) > 1 and isinstance(sample.panel.spend, float):
        raise InputError("With several treatment cells, `spend` must be a column.")
    for place in range(len(sample.spec.metrics)):
        for cell in cells:
            own = replace(cell, place=place)
            subject = own.series.metric.name
            subject += f" in {wording.quoted(own.arm)}" if len(cells) > 1 else ""
            if place or len(cells) > 1:
                try:
                    own, left_out = comparable_part(own)
                except InputError as error:
                    raise InputError(f"For {subject}: {error}") from None
                notes += [f"For {subject}: {note}" for note in left_out]
            outcomes.append(examine(own, Bonferroni(len(cells))))
            notes += coverage_notes(own)
    return outcomes, notes


def _decided(outcomes: list[Outcome], checks: list[Check], goals: Goals) -> tuple[Verdict, Outcome]:
    """The verdict, and the first metric in the cell that it leads with."""
    verdict = decide([outcome.effect for outcome in outcomes], checks, goals)
    leading = [
        outcome
        for outcome in outcomes
        if outcome.sample.place == 0 and verdict.arms[outcome.effect.arm] == verdict.decision
    ]
    lead, reason = max(leading, key=lambda outcome: goals.gain(outcome.effect)), verdict.reason
    if not lead.sample.spec.arm:
        reason = reason.replace(wording.quoted(lead.effect.arm), "The rollout", 1)
    reason = with_drift(reason, lead.fit)
    if verdict.decision != "untrustworthy":
        reason += _bought(lead.effect, len(verdict.arms))
    return replace(verdict, reason=reason), lead


def _bought(effect: DidEffect, cells: int) -> str:
    returned = effect.return_on_spend
    if returned is None or not returned.set:
        return ""
    where = f" in {wording.quoted(effect.arm)}" if cells > 1 else ""
    size = wording.number(returned.estimate, digits=3)
    is_cut = effect.added_spend is not None and effect.added_spend.ci[1] < 0
    spend = "the spend that was cut" if is_cut else "spend"
    return f" The return on {spend}{where} is {size} (plausibly {returned.plausible})."


def _described(lead: Outcome, verdict: Verdict) -> DidResult:
    """The figures behind one effect."""
    sample, fit, study, effect = lead.sample, lead.fit, lead.study, lead.effect
    spec, metric, labels = sample.spec, sample.series.metric, sample.panel.timeline.labels
    cells, has_sizes = figures.four_cells(fit), sample.series.denominators is not None
    is_kept_in_levels = metric.form == "ratio" and spec.scale == "auto"
    return DidResult(
        spec=spec,
        verdict=verdict,
        cells=cells,
        naive=figures.naive_readings(fit, cells),
        meaning=metric.meaning("unit and period", "row" if has_sizes else "unit and period"),
        weighted_by=spec.weights or (lead.total.of if has_sizes else None),
        inference=fit.inference,
        inference_reason=why_inference(fit, spec),
        scale="proportional" if fit.rollout.proportional else "level",
        scale_reason="the metric is a rate" if is_kept_in_levels else fit.scale_reason,
        other_scale=figures.other_scale(fit),
        cumulative=lead.total,
        explaining_trend=figures.explaining_trend(fit, effect.decisive.ci),
        event_study=figures.event_times(study),
        cohorts=figures.cohorts(study, labels),
        series=figures.series(fit, labels),
        permutation=figures.permutation(fit),
        synthetic=figures.synthetic(fit, sample.names, labels),
        bacon=None,
        diagnostics=lead.diagnostics,
        backtest=figures.backtest(fit),
        no_backtest_reason=why_no_backtest(fit, spec),
        sensitivity=trends.sensitivity(study, effect.decisive.ci),
        added_spend=effect.added_spend,
        return_on_spend=effect.return_on_spend,
        cost_per_added=effect.cost_per_added,
    )
