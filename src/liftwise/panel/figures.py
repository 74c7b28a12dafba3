"""The figures behind the headline. None grows with the number of units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from liftwise.panel.estimators import bacon
from liftwise.panel.estimators.comparisons import Summaries, compare
from liftwise.panel.estimators.curve import EventStudy
from liftwise.panel.estimators.inference import Measurement
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.synthetic import synthesize
from liftwise.results import Interval, Reading
from liftwise.stats.arrays import Array, divide, finite

Labels = Sequence[Any]
_BINS = 41
_MOST_COHORT_SERIES = 12
_MOST_PAIRS = 1000


def four_cells(found: Measurement) -> dict[str, Any]:
    """The before and after of each side, averaged as the overall effect is."""
    comparisons, overall = found.comparisons, Summaries(found.comparisons)
    cells = {
        name: {
            when: float(overall.average(comparisons.mean(side, total))[0])
            for when, total in (("before", side.before), ("after", side.now))
        }
        for name, side in (("treated", comparisons.treated), ("control", comparisons.control))
    }
    after = cells["treated"]["after"]
    naive = {
        "before_after": after - cells["treated"]["before"],
        "treated_vs_control": after - cells["control"]["after"],
    }
    return {"cells": cells, "naive": naive}


def _points(curve: EventStudy, columns: slice) -> list[dict[str, Any]]:
    def ends(pair: Array, known: bool) -> list[float] | None:
        return pair.tolist() if known and np.isfinite(pair).all() else None

    known = curve.measured & (curve.se > 0)
    return [
        {
            "estimate": float(curve.summaries.effects[column]),
            "se": float(curve.se[column]) if known[column] else None,
            "ci": ends(curve.ci[column], known[column]),
            "band": ends(curve.band[column], known[column]),
        }
        for column in range(curve.summaries.count)[columns]
    ]


def event_study(curve: EventStudy) -> list[dict[str, Any]]:
    summaries = curve.summaries
    found, events = summaries.comparisons, summaries.events
    sizes = np.array([len(each) for each in found.rollout.members[:-1]])
    units = summaries.total(found.valid * sizes[:, None])[events]
    return [
        {"period": int(time), **point, "n_treated": int(count)}
        for time, point, count in zip(
            summaries.event_times, _points(curve, events), units, strict=True
        )
        if count
    ]


def cohorts(curve: EventStudy, labels: Labels) -> list[dict[str, Any]]:
    summaries = curve.summaries
    shares = summaries.weight[summaries.cohorts] / summaries.weight[0]
    members = summaries.comparisons.rollout.members
    rows = zip(summaries.starts, members, shares, _points(curve, summaries.cohorts), strict=False)
    return [
        {"launch": labels[start], "n_treated": len(units), "weight": float(share)}
        | {key: point[key] for key in ("estimate", "se", "ci")}
        for start, units, share, point in rows
        if share
    ]


def series(found: Measurement, labels: Labels) -> dict[str, Any]:
    """The raw means by period, and what the treated would have done had they followed controls."""
    comparisons, rollout = found.comparisons, found.rollout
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
    if found.synthetic:
        blends = comparisons.mean(comparisons.control, comparisons.control.now)
        control = np.average(blends, axis=0, weights=weight[:, 0])
    gap = divide((comparisons.effect * weight).sum(axis=0), weight.sum(axis=0))
    own = divide(treated.now, treated.weight)
    largest = np.sort(np.argsort(-(weight * rollout.after).sum(axis=1))[:_MOST_COHORT_SERIES])
    return {
        "periods": labels[: rollout.periods],
        "launches": [labels[start] for start in rollout.starts],
        "treated": observed,
        "control": control,
        "counterfactual": observed - gap,
        "cohorts": [
            {
                "launch": labels[rollout.starts[each]],
                "treated": own[each],
                "counterfactual": np.where(
                    weight[each], own[each] - comparisons.effect[each], np.nan
                ),
            }
            for each in largest
        ],
    }


def permutation(found: Measurement) -> dict[str, Any] | None:
    """The placebo estimates under no effect, as a histogram."""
    if found.placebos is None or not found.estimate.se > 0:
        return None
    effect = float(found.estimate.effect)
    draws = found.placebos.under_null(np.array(effect))[:, 0]
    reach = max(abs(effect), float(np.abs(draws).max())) or 1.0
    counts, edges = np.histogram(draws, _BINS, (-reach, reach))
    return {
        "draws": len(draws),
        "exact": found.placebos.complete,
        "smallest_p": found.smallest_p,
        "observed": effect,
        "edges": edges,
        "counts": counts,
    }


def other_scale(found: Measurement) -> dict[str, Any] | None:
    rollout = found.rollout
    if np.nanmin(rollout.values) < 0:
        return None
    other = replace(rollout, proportional=not rollout.proportional)
    overall = Summaries(synthesize(other).comparisons if found.synthetic else compare(other))
    effect = float(overall.effects[0])
    lift = finite(divide(effect, abs(overall.observed[0] - effect)))
    scale = "proportional" if other.proportional else "level"
    return {"scale": scale, "estimate": effect, "lift": lift} if overall.weight[0] else None


def cumulative(reading: Reading, count: float) -> dict[str, Any]:
    """The effect over all of the treated cells, or over their denominators."""
    ci = [end * count for end in reading.ci] if reading.ci else None
    return {"estimate": (reading.estimate or 0.0) * count, "ci": ci, "over": count}


def explaining_trend(found: Measurement, ci: Interval | None) -> dict[str, Any]:
    """The drift per period that would give the estimate, and the least that would undo the test."""
    rollout, effect = found.rollout, float(found.estimate.effect)
    base = found.synthetic.period_weights if found.synthetic else rollout.base_periods
    times = np.arange(rollout.periods)
    elapsed = float(Summaries(found.comparisons).average(times - (base @ times)[:, None])[0])
    nearest = min(ci, key=abs) if ci and ci[0] * ci[1] > 0 else None
    return {"whole": effect / elapsed, "significance": nearest and nearest / elapsed}


def two_way(rollout: Rollout, labels: Labels) -> dict[str, Any]:
    """Two-way fixed effects on the whole of a balanced panel, and the comparisons inside it."""
    pairs = bacon.decompose(rollout)
    by_kind = []
    for kind in (*bacon.CLEAN, *bacon.TAINTED):
        if weight := sum(each.weight for each in pairs if each.kind == kind):
            total = sum(each.weight * each.estimate for each in pairs if each.kind == kind)
            by_kind.append({"kind": kind, "estimate": total / weight, "weight": weight})
    names = [*labels[: rollout.periods], None]
    listed = [
        vars(each) | {"treated": names[each.treated], "control": names[each.control]}
        for each in pairs[: _MOST_PAIRS + 1]
    ]
    return {
        "twfe": sum(each.weight * each.estimate for each in pairs),
        "already_treated_weight": sum(each.weight for each in pairs if each.kind in bacon.TAINTED),
        "by_kind": by_kind,
        "comparisons": listed if len(listed) <= _MOST_PAIRS else by_kind,
    }


def synthetic(found: Measurement, names: Array, labels: Labels) -> dict[str, Any] | None:
    """The weights of the controls, largest first, and of the periods; averaged over cohorts."""
    if found.synthetic is None:
        return None
    shares = (found.comparisons.weight * found.rollout.after).sum(axis=1)
    units = np.average(found.synthetic.unit_weights, axis=0, weights=shares)
    periods = np.average(found.synthetic.period_weights, axis=0, weights=shares)
    return {
        "units": [
            {"unit": names[place], "weight": float(units[place])}
            for place in np.argsort(-units, kind="stable")[: np.count_nonzero(units > 1e-9)]
        ],
        "periods": [
            {"period": labels[place], "weight": float(periods[place])}
            for place in np.flatnonzero(periods > 1e-9).tolist()
        ],
    }
