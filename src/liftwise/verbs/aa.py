"""`aa`: placebo tests on data that holds no real one, through the code that reads real ones."""

import numpy as np

from liftwise import runs
from liftwise.decisions.effect_size import change_in
from liftwise.decisions.false_positives import conclude, rate_check
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized import placebos
from liftwise.randomized.adjustment import fit_adjustments, sum_adjusted
from liftwise.randomized.covariates import linear_regressions
from liftwise.randomized.inference import moment_order
from liftwise.randomized.leaks import find_leaks
from liftwise.randomized.past import data_checks, load_past, outcome_of
from liftwise.randomized.quantile_placebos import PlaceboQuantile, as_ladders, rung_axes
from liftwise.randomized.splits import split_buckets
from liftwise.randomized.summary import summarise
from liftwise.results.aa import AaResult, AaRolloutsResult, AaSplitsResult
from liftwise.specs.aa import AaSpec

DEFAULT_DRAWS = 1000


def analyse(spec: AaSpec, session: Session) -> AaResult:
    if spec.block:
        from liftwise.randomized.switchbacks.placebos import placebo_schedules

        return placebo_schedules(spec, session)
    return _rollouts(spec, session) if spec.is_panel else _splits(spec, session)


def _splits(spec: AaSpec, session: Session) -> AaSplitsResult:
    split, draws, options = spec.shares(), spec.draws or DEFAULT_DRAWS, spec.unit_spec()
    shares, units = np.array(list(split.values())), load_past(session, spec, options)
    units, quantiles = as_ladders(units, shares)
    if quantiles and spec.monitor:
        raise InputError(
            "`monitor` cannot rehearse a quantile. Use the share beyond a threshold, such as "
            "slow=(latency > 800)."
        )
    fewest = min(sum(units.counts_of(measure)) for measure in units.measures)
    counts = placebos.plausible_counts(fewest, shares)
    order = moment_order(counts, units.is_stratified, spec.interval)
    summary = summarise(units, linear_regressions(units, options), order)
    buckets = split_buckets(units, summary.counts, shares, draws, spec.looks)
    adjustments = fit_adjustments(session, options, units, summary)
    rungs = rung_axes(buckets) if quantiles else []
    sums = sum_adjusted(units, summary, adjustments, [buckets, *rungs])
    leaks = find_leaks(units, summary.pilot, adjustments, sums, buckets)
    sums = leaks.removed_from(sums)

    metrics: list[placebos.PlaceboMetric] = []
    notes = [*units.notes, *adjustments.notes]
    for measure in units.measures:
        name, change = measure.name, 0.0
        outcome = outcome_of(summary, measure, summary.outcomes[name], spec.absolute)
        if name in quantiles:
            outcome = quantiles[name].outcome(spec.absolute)
        try:
            if outcome and spec.effect:
                change = change_in(outcome, spec.effect, spec.absolute, "effect", name)
        except InputError as error:  # only the first metric must be able to take the effect
            if not metrics:
                raise
            notes.append(f"Not planted: {error}")
        index, level = adjustments.indexes[name], summary.pilot.level(measure)
        metrics.append(
            placebos.PlaceboMetric(name, index, level, sums[name, buckets], outcome, change)
        )

    runs.step("Splitting at random")
    means = [metric for metric in metrics if metric.name not in quantiles]
    rates = placebos.split_at_random(means, spec, shares, draws) if means else []
    for metric in (metric for metric in metrics if metric.name in quantiles):
        ladder = [sums[metric.name, rung] for rung in rungs]
        quantile = PlaceboQuantile.of(
            metric, ladder, quantiles[metric.name], units, buckets, shares
        )
        rates.append(quantile.split_at_random(spec, shares, draws))
    rates.sort(key=lambda rate: units.metric_names.index(rate.metric))
    checks = [
        rate_check(rate, draws, spec.alpha, len(rates), placebos.advice(spec, rate, shares))
        for rate in rates
    ]
    checks += [*data_checks(units, summary), *leaks.beside([])]
    return AaSplitsResult(
        spec=spec,
        verdict=conclude(rates, checks, spec.alpha),
        checks=tuple(checks),
        notes=tuple(notes),
        kind="splits",
        effect=spec.effect,
        rates=tuple(rates),
        draws=draws,
        units=units.size,
        split=split,
    )


def _rollouts(spec: AaSpec, session: Session) -> AaRolloutsResult:
    from liftwise.panel.history import load_history
    from liftwise.panel.placebos import Placebos

    history = load_history(session, spec)
    length = history.require_room(spec.periods or history.usual_length, "periods")
    draws, planted = spec.draws or history.usual_draws, None
    if spec.effect:
        history.require_possible(spec.effect, spec.absolute, "effect")
        planted = Placebos.run(history, length, draws, spec.effect, spec.absolute)
    without_effect = Placebos.run(history, length, draws)
    rate, check = without_effect.judged(planted)
    return AaRolloutsResult(
        spec=spec,
        verdict=conclude([rate], [check], spec.alpha),
        checks=(check,),
        notes=history.notes,
        kind="rollouts",
        effect=spec.effect,
        rates=(rate,),
        placebos=without_effect.design,
    )
