"""The figures behind the headline. None grows with the number of units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftwise.panel.estimators import bacon
from liftwise.panel.estimators.backtested import Backtested
from liftwise.panel.estimators.comparisons import Summaries, compare
from liftwise.panel.estimators.curve import EventStudy
from liftwise.panel.estimators.inference import Measurement
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.scale import is_signed
from liftwise.results import Interval, NaiveReadings, Reading, did
from liftwise.sql.expressions.metrics import Metric
from liftwise.stats.arrays import Array, divide, finite

Labels = Sequence[did.Period]
_BINS = 41
_MOST_COHORT_SERIES = 12
_MOST_PAIRS = 1000


def four_cells(fit: Measurement) -> did.FourCells:
    """The before and after of each side, averaged as the overall effect is."""
    comparisons, overall = fit.comparisons, Summaries(fit.comparisons)
    treated, control = (
        did.BeforeAfter(
            *(
                float(overall.average(comparisons.mean(side, total))[0])
                for total in (side.before, side.now)
            )
        )
        for side in (comparisons.treated, comparisons.control)
    )
    return did.FourCells(treated, control)


def naive_readings(fit: Measurement, cells: did.FourCells) -> NaiveReadings:
    after, control = cells.treated.after, cells.control.after
    if fit.fitted.unit_weights is not None:  # a naive reader would not blend the controls
        plain = compare(fit.rollout)
        control = float(Summaries(plain).average(plain.mean(plain.control, plain.control.now))[0])
    return NaiveReadings(after - cells.treated.before, after - control)


def _point(
    study: EventStudy, column: int
) -> tuple[float, float | None, Interval | None, Interval | None]:
    """The estimate, standard error, interval and band of one of the study's summaries."""
    estimate, se = float(study.summaries.effects[column]), float(study.se[column])
    if not (study.measured[column] and se > 0):
        return estimate, None, None, None
    ci, band = (
        (float(ends[0]), float(ends[1])) if np.isfinite(ends).all() else None
        for ends in (study.ci[column], study.band[column])
    )
    return estimate, se, ci, band


def event_times(study: EventStudy) -> tuple[did.EventTime, ...]:
    summaries = study.summaries
    comparisons, columns = summaries.comparisons, range(summaries.count)[summaries.events]
    sizes = np.array([len(cohort) for cohort in comparisons.rollout.members[:-1]])
    units = summaries.total(comparisons.valid * sizes[:, None])
    return tuple(
        did.EventTime(int(time), *_point(study, column), int(units[column]))
        for time, column in zip(summaries.event_times, columns, strict=True)
        if units[column]
    )


def cohorts(study: EventStudy, labels: Labels) -> tuple[did.Cohort, ...]:
    summaries = study.summaries
    shares, columns = (
        summaries.weight / summaries.weight[0],
        range(summaries.count)[summaries.cohorts],
    )
    members = summaries.comparisons.rollout.members
    return tuple(
        did.Cohort(labels[start], len(units), float(shares[column]), *_point(study, column)[:3])
        for start, units, column in zip(summaries.starts, members, columns, strict=False)
        if shares[column]
    )


def _path(values: Array) -> did.Path:
    return tuple(map(finite, values))


def series(fit: Measurement, labels: Labels) -> did.Series:
    """The raw means by period, and what the treated would have done had they followed controls."""
    comparisons, rollout = fit.comparisons, fit.rollout
    treated, weight = comparisons.treated, comparisons.weight
    totals = np.zeros((2, 2, rollout.periods))
    for group, units in rollout.blocks():
        values, weights = rollout.values[units], rollout.weights[units]
        seen = ~np.isnan(values)
        totals[int(group == len(rollout.starts))] += (
            weights @ np.where(seen, values, 0),
            weights @ seen,
        )
    observed, control = divide(totals[:, 0], totals[:, 1])
    # In proportions a blend is at the treated units' level, and would repeat the counterfactual.
    if fit.fitted.unit_weights is not None and not rollout.proportional:
        blends = comparisons.mean(comparisons.control, comparisons.control.now)
        control = np.average(blends, axis=0, weights=weight[:, 0])
    gap = divide((comparisons.effect * weight).sum(axis=0), weight.sum(axis=0))
    own = divide(treated.now, treated.weight)
    largest = np.sort(np.argsort(-(weight * rollout.after).sum(axis=1))[:_MOST_COHORT_SERIES])
    expected = np.where(weight, own - comparisons.effect, np.nan)
    launches = tuple(labels[start] for start in rollout.starts)
    return did.Series(
        periods=tuple(labels[: rollout.periods]),
        launches=launches,
        treated=_path(observed),
        control=_path(control),
        counterfactual=_path(observed - gap),
        cohorts=tuple(
            did.CohortSeries(launches[cohort], _path(own[cohort]), _path(expected[cohort]))
            for cohort in largest
        ),
    )


def permutation(fit: Measurement) -> did.Permutation | None:
    """The placebo estimates under no effect, as a histogram."""
    if fit.placebos is None or not fit.estimate.se > 0:
        return None
    effect = float(fit.estimate.effect)
    draws = fit.placebos.under_null(np.array(effect))[:, 0]
    reach = max(abs(effect), float(np.abs(draws).max())) or 1.0
    counts, edges = np.histogram(draws, _BINS, (-reach, reach))
    return did.Permutation(
        draws=len(draws),
        exact=bool(fit.placebos.complete),
        smallest_p=float(fit.smallest_p),
        observed=effect,
        edges=tuple(edges.tolist()),
        counts=tuple(counts.tolist()),
    )


def other_scale(fit: Measurement) -> did.OtherScale | None:
    rollout = fit.rollout
    if is_signed(rollout):
        return None
    other = replace(rollout, proportional=not rollout.proportional)
    overall = Summaries(fit.fitted.estimator(other).comparisons)
    effect = float(overall.effects[0])
    lift = finite(divide(effect, abs(overall.observed[0] - effect)))
    scale: did.Scale = "proportional" if other.proportional else "level"
    return did.OtherScale(scale, effect, lift) if overall.weight[0] else None


def cumulative(
    fit: Measurement, reading: Reading, metric: Metric, denominators: Rollout | None
) -> did.Cumulative:
    """The effect over all of the treated cells, or over their denominators."""
    live = fit.rollout.live & ~np.isnan(fit.rollout.values)
    count = float(denominators.values.sum(where=live) if denominators else live.sum())
    return did.Cumulative(
        estimate=(reading.estimate or 0.0) * count,
        ci=reading.ci and (reading.ci[0] * count, reading.ci[1] * count),
        over=count,
        of=(metric.denominator_text or "rows") if denominators else "unit-periods",
        quantity=metric.text.removesuffix(metric.denominator_text or "").rstrip(" /"),
    )


def explaining_trend(fit: Measurement, ci: Interval | None) -> did.ExplainingTrend:
    rollout, effect = fit.rollout, float(fit.estimate.effect)
    base = fit.fitted.period_weights
    times = np.arange(rollout.periods)
    elapsed = float(Summaries(fit.comparisons).average(times - (base @ times)[:, None])[0])
    nearest = min(ci, key=abs) if ci and ci[0] * ci[1] > 0 else None
    return did.ExplainingTrend(effect / elapsed, nearest and nearest / elapsed)


def two_way(rollout: Rollout, labels: Labels) -> did.Bacon:
    """Two-way fixed effects on the whole of a balanced panel, and the comparisons inside it."""
    pairs = bacon.decompose(rollout)
    by_kind = []
    for kind in (*bacon.CLEAN, *bacon.TAINTED):
        if weight := sum(pair.weight for pair in pairs if pair.kind == kind):
            total = sum(pair.weight * pair.estimate for pair in pairs if pair.kind == kind)
            by_kind.append(did.BaconComparison(kind, total / weight, weight))
    names = [*labels[: rollout.periods], None]
    listed = (
        did.BaconComparison(
            pair.kind, pair.estimate, pair.weight, names[pair.treated], names[pair.control]
        )
        for pair in pairs
    )
    return did.Bacon(
        twfe=sum(pair.weight * pair.estimate for pair in pairs),
        already_treated_weight=sum(pair.weight for pair in pairs if pair.kind in bacon.TAINTED),
        by_kind=tuple(by_kind),
        comparisons=tuple(listed if len(pairs) <= _MOST_PAIRS else by_kind),
    )


def backtest(fit: Measurement) -> did.Backtest | None:
    if not isinstance(fit.fitted, Backtested):
        return None
    tested = fit.fitted.backtest
    misses, _ = tested.misses(fit.fitted.treated[None])
    return did.Backtest(
        launches=len(tested.launches),
        periods=tested.horizon,
        errors={"plain": tested.plain_error, "blend": tested.blend_error},
        chosen="blend" if tested.is_blend else "plain",
        treated_error=float(np.sqrt(np.mean(misses**2))),
    )


def synthetic(fit: Measurement, names: Array, labels: Labels) -> did.SyntheticWeights | None:
    """The weights of the controls, largest first, and of the periods; averaged over cohorts."""
    if fit.fitted.unit_weights is None:
        return None
    shares = (fit.comparisons.weight * fit.rollout.after).sum(axis=1)
    units = np.average(fit.fitted.unit_weights, axis=0, weights=shares)
    periods = np.average(fit.fitted.period_weights, axis=0, weights=shares)
    sizes = np.abs(units)
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1e-9)]
    return did.SyntheticWeights(
        tuple(did.UnitWeight(names[unit], float(units[unit])) for unit in largest_first),
        tuple(
            did.PeriodWeight(labels[period], float(periods[period]))
            for period in np.flatnonzero(periods > 1e-9).tolist()
        ),
    )
