"""Load the panel, assign launch periods, measure, check and decide."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwise import progress, wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.panel import figures as details
from liftwise.panel.checks import Evidence, run_checks
from liftwise.panel.estimators.curve import EventStudy, has_many_in_each_cohort, trace
from liftwise.panel.estimators.inference import Measurement, Method, measure
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.launches import (
    Launches,
    assign_launches,
    nothing_to_compare,
    with_comparisons,
)
from liftwise.panel.reasons import few_units, method_name, why_inference, without_p_value
from liftwise.results import Effect, Result
from liftwise.specs.did import DidSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.arrays import Array
from liftwise.stats.reading import read
from liftwise.tables.panel import Panel, PanelRequest, load_panel

_MOST_SYNTHETIC_UNITS = 10_000


@dataclass(frozen=True)
class _Sample:
    """The part of the panel that is analysed."""

    panel: Panel
    launches: Launches
    spec: DidSpec

    def rollout(self, place: int) -> Rollout:
        return self._shaped(self.panel.rollout(self.launches.period, place))

    def denominators(self) -> Rollout | None:
        sizes = self.panel.series[0].denominators
        if sizes is None:
            return None
        return self._shaped(Rollout(sizes, self.launches.period, np.ones(len(sizes))))

    def narrowed(self, kept: Array, periods: int) -> "_Sample":
        units = self.launches.units.copy()
        units[units] = kept
        return replace(self, launches=replace(self.launches, units=units, periods=periods))

    @property
    def names(self) -> Array:
        return self.panel.roster.names[self.launches.units]

    def _shaped(self, rollout: Rollout) -> Rollout:
        return self.launches.apply(with_controls(rollout, self.spec))


def with_controls(rollout: Rollout, spec: DidSpec) -> Rollout:
    """The rollout with the controls and the baseline that were asked for."""
    never_only = spec.controls != "not-yet" or bool(spec.control_units)
    return replace(rollout, from_last=spec.baseline == "last", never_only=never_only)


def analyse(spec: DidSpec) -> Result:
    with Session(spec) as session:
        options = {name: getattr(spec, name) for name in PanelRequest.__dataclass_fields__}
        panel = load_panel(session.open(spec.data), PanelRequest(**options))
    outcome, labels = panel.series[0], panel.timeline.labels
    goals = _goals(spec, outcome.metric.name)
    launches = assign_launches(panel, spec)
    everyone = _Sample(panel, launches, spec)
    whole = everyone.rollout(0)
    kept, periods, left_out = with_comparisons(whole, everyone.names, labels, spec)
    sample = everyone.narrowed(kept, periods)
    rollout = replace(sample.rollout(0), weights=whole.weights[kept])

    progress.step("Estimating the effect")
    method = choose_method(spec, rollout, is_ratio=outcome.metric.form == "ratio")
    found = measure(rollout, method)
    if found is None:
        raise nothing_to_compare()
    effect = _effect(found, sample)
    sound = has_many_in_each_cohort(found)
    clustered = sound or spec.inference == "cluster"
    curve = trace(found, method, spec.alpha, clustered=clustered)

    progress.step("Running the checks")
    checks, figures = run_checks(
        _evidence(found, sample, curve if clustered == sound else None), method
    )
    checks += few_units(found, spec)
    notes = [*panel.notes, *launches.notes, *left_out]
    if not whole.balanced and len(whole.starts) > 1:
        notes.append("The Bacon decomposition is left out: the panel is unbalanced.")
    figures["bacon"] = details.two_way(whole, labels) if whole.balanced else None
    verdict = decide([effect], checks, goals)
    reason = verdict.reason.replace(wording.quoted(effect.arm), "The rollout", 1)
    return Result(
        spec=spec,
        verdict=replace(verdict, reason=reason),
        effects=(effect,),
        checks=tuple(checks),
        details=_details(found, effect, curve, sample) | figures,
        notes=tuple(notes),
        queries=tuple(session.queries),
    )


def _goals(spec: DidSpec, metric: str) -> Goals:
    given = spec.lower_is_better if isinstance(spec.lower_is_better, tuple) else ()
    lower = [
        metric if name.lower() == "true" else find_metric(name, [metric], "lower_is_better")
        for name in given
        if name.lower() != "false"
    ]
    return Goals(metric, spec.alpha, lower)


def choose_method(spec: DidSpec, rollout: Rollout, *, is_ratio: bool) -> Method:
    if spec.scale == "proportional" and (count := int((rollout.values < 0).sum())):
        raise InputError(
            f"The metric is below zero in {wording.counted(count, 'cell')}, so `scale` cannot be "
            "proportional. Use level."
        )
    treated, synthetic = int(rollout.treated.sum()), spec.controls == "synthetic"
    if synthetic and len(rollout.launch) <= 2 * treated:
        raise InputError(
            f"Synthetic `controls` need more untreated units than treated ones, to draw placebos "
            f"from; there are {len(rollout.launch) - treated:,} and {treated:,}."
        )
    if synthetic and len(rollout.launch) > _MOST_SYNTHETIC_UNITS:
        raise InputError(
            f"Synthetic `controls` take at most {_MOST_SYNTHETIC_UNITS:,} units, and there are "
            f"{len(rollout.launch):,}. Name fewer in `control_units`."
        )
    scale = "level" if is_ratio and spec.scale == "auto" else spec.scale
    return Method(scale, spec.inference, synthetic, spec.draws, spec.seed)


def _effect(found: Measurement, sample: _Sample) -> Effect:
    outcome, rollout = sample.panel.series[0], found.rollout
    reading = read(found.estimate, found.rule, sample.spec.alpha)
    if note := without_p_value(found, sample.spec.alpha):
        reading = replace(reading, note=note)
    treated = int(rollout.treated.sum())
    return Effect(
        **vars(reading),
        metric=outcome.metric.name,
        arm="treated",
        method=method_name(found),
        n_control=len(rollout.launch) - treated,
        n_treated=treated,
        p_adjusted=reading.p_value,
        is_rate=outcome.is_rate,
    )


def _evidence(found: Measurement, sample: _Sample, curve: EventStudy | None) -> Evidence:
    outcome, *placebos = sample.panel.series
    return Evidence(
        found,
        outcome.is_rate,
        curve,
        sample.denominators(),
        outcome.metric.denominator_text or "the number of rows",
        {each.metric.name: sample.rollout(place) for place, each in enumerate(placebos, 1)},
        frozenset(each.metric.name for each in placebos if each.metric.form == "ratio"),
    )


def _details(
    found: Measurement, effect: Effect, curve: EventStudy, sample: _Sample
) -> dict[str, Any]:
    spec, rollout, labels = sample.spec, found.rollout, sample.panel.timeline.labels
    metric, sizes = sample.panel.series[0].metric, sample.denominators()
    live = rollout.live & ~np.isnan(rollout.values)
    count = float(sizes.values.sum(where=live) if sizes else live.sum())
    counted = (metric.denominator_text or "rows") if sizes else "unit-periods"
    summed = metric.text.removesuffix(metric.denominator_text or "").rstrip(" /")
    is_ratio = metric.form == "ratio" and spec.scale == "auto"
    return {
        **details.four_cells(found),
        "meaning": metric.meaning("unit and period", "row" if sizes else "unit and period"),
        "weighted_by": spec.weights or (counted if sizes else None),
        "inference": found.inference,
        "inference_reason": why_inference(found, spec),
        "scale": "proportional" if rollout.proportional else "level",
        "scale_reason": "the metric is a rate" if is_ratio else found.scale_reason,
        "other_scale": details.other_scale(found),
        "cumulative": details.cumulative(effect, count) | {"of": counted, "in": summed},
        "explaining_trend": details.explaining_trend(found, effect.ci),
        "event_study": details.event_study(curve),
        "cohorts": details.cohorts(curve, labels),
        "series": details.series(found, labels),
        "permutation": details.permutation(found),
        "synthetic": details.synthetic(found, sample.names, labels),
    }
