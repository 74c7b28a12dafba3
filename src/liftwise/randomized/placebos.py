"""Placebo splits of units, each read out by the estimator and the rules of `ab`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise import progress, wording
from liftwise.decisions.effect_size import change_in
from liftwise.decisions.false_positives import Draws, conclude, rate_check, summary
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.adjustment import Prepared, prepare
from liftwise.randomized.inference import Estimated, Inference, estimate, is_testable, moment_order
from liftwise.randomized.past import data_checks, load_past, outcome_of, survey_past
from liftwise.randomized.splits import bucket_cut, random_splits
from liftwise.results import Result
from liftwise.specs.aa import AaSpec
from liftwise.stats.arms import DENOMINATOR, NUMERATOR
from liftwise.stats.arrays import Array, divide
from liftwise.stats.moments import Moments
from liftwise.stats.multiple import holm
from liftwise.stats.power import Outcome
from liftwise.tables.units import Measure

DEFAULT_DRAWS = 1000


def placebo_splits(spec: AaSpec) -> Result:
    split, draws, options = spec.shares(), spec.draws or DEFAULT_DRAWS, spec.unit_spec()
    shares = np.array(list(split.values()))
    with Session(spec) as session:
        survey = survey_past(load_past(session, spec, options))
        units, cut = survey.units, bucket_cut(survey, shares, draws)
        checks = data_checks(survey)
        order = moment_order(
            _plausible_counts(units.size, shares), units.is_stratified, spec.interval
        )
        prepared = prepare(session, options, survey, order)
        rehearsals = [_Rehearsal.of(prepared, measure, spec, shares) for measure in units.measures]
        found = prepared.reduce([cut])
    progress.step("Splitting at random")
    buckets = [found[measure.name, cut] for measure in units.measures]
    for block in random_splits(buckets, shares, draws, spec.seed):
        for rehearsal, cells in zip(rehearsals, block, strict=True):
            rehearsal.read(cells)

    rates = [rehearsal.rate(prepared) for rehearsal in rehearsals]
    checks[:0] = [
        rate_check(rate, draws, spec.alpha, len(rates), _advice(spec, rate, shares))
        for rate in rates
    ]
    details = {"kind": "splits", "draws": draws, "units": units.size, "split": split}
    return Result(
        spec=spec,
        verdict=conclude(rates, checks, spec.alpha),
        checks=tuple(checks),
        details=details | {"effect": spec.effect, "rates": rates},
        notes=(*units.notes, *prepared.notes, *(each.note for each in rehearsals if each.note)),
        queries=tuple(session.queries),
    )


def _plausible_counts(size: int, shares: Array) -> list[float]:
    """Arms as unequal as chance often makes them, which is what `ab` would meet."""
    control, *others = (size * shares).tolist()
    return [control + 3 * math.sqrt(control), *others]


@dataclass(frozen=True)
class _Rehearsal:
    """Reads one metric's splits, block by block, and keeps what each showed."""

    measure: Measure
    level: float
    is_pooled: bool
    inference: Inference
    outcome: Outcome | None
    #: The planted change in the metric's units, and the arm that gets it: the smallest.
    change: float
    arm: int
    note: str | None
    seen: dict[str, list[Any]]

    @classmethod
    def of(cls, prepared: Prepared, measure: Measure, spec: AaSpec, shares: Array) -> "_Rehearsal":
        survey, change, note = prepared.survey, 0.0, None
        outcome = outcome_of(survey, measure, survey.outcome(measure), spec.absolute)
        if outcome and spec.effect:
            try:
                change = change_in(outcome, spec.effect, spec.absolute, "effect", measure.name)
            except InputError as error:
                if measure is survey.units.measures[0]:
                    raise
                note = f"Not planted: {error}".replace("`", "")
        return cls(
            measure,
            survey.profile.level(measure),
            prepared.indexes[measure.name].is_pooled,
            Inference(spec.alpha, spec.interval),
            outcome,
            change,
            int(shares[1:].argmin()) + 1,
            note,
            {"placebos": [], "planted": [], "default": [], "reductions": []},
        )

    def read(self, cells: Moments) -> None:
        estimated, alpha = estimate(cells, self.level, self.is_pooled), self.inference.alpha
        self.seen["placebos"].append(self._draws(estimated))
        self.seen["reductions"].append(estimated.variance_reduction)
        if self.inference.interval != "auto":
            p_values = _p_values(Inference(alpha), estimated)
            self.seen["default"].append((_corrected(p_values) < alpha).any(axis=1))
        if self.outcome and self.change:
            lifted = planted(cells, self.arm, self.outcome, self.change, self.level)
            lift = float(divide(self.change, abs(self.outcome.baseline)))
            self.seen["planted"].append(
                self._draws(estimate(lifted, self.level, self.is_pooled), lift)
            )

    def _draws(self, estimated: Estimated, lift: float | None = None) -> Draws:
        p_values = _p_values(self.inference, estimated)
        significant = _corrected(p_values) < self.inference.alpha
        own = estimated[:, self.arm - 1]
        if lift is None:
            found = np.asarray(significant.any(axis=1))
        else:
            found = significant[:, self.arm - 1] & (own.adjusted.effect * self.change > 0)
        return Draws(p_values, found, covers(self.inference, own, lift or 0.0), own.adjusted.lift)

    def rate(self, prepared: Prepared) -> dict[str, Any]:
        seen, name = self.seen, self.measure.name
        reductions = np.concatenate(seen["reductions"])
        draws, reductions = len(reductions), reductions[np.isfinite(reductions)]
        lifted = Draws.joined(seen["planted"]) if seen["planted"] else None
        return {
            "metric": name,
            **summary(Draws.joined(seen["placebos"]), lifted, draws),
            "method": prepared.indexes[name].method,
            "variance_reduction": float(np.median(reductions)) if len(reductions) else None,
            "default_rate": float(np.concatenate(seen["default"]).mean())
            if seen["default"]
            else None,
        }


def planted(cells: Moments, arm: int, outcome: Outcome, change: float, level: float) -> Moments:
    """The moments had one arm's mean moved by `change`, and its spread as the outcome's does."""
    spread = outcome.spread(change)
    matrix = np.eye(cells.size)[1:]
    matrix[NUMERATOR, 1 + NUMERATOR] = spread
    matrix[NUMERATOR, 1 + DENOMINATOR] = change + (1 - spread) * (outcome.baseline - level)
    sums = cells.sums.copy()
    sums[:, arm] = cells[:, arm, :].project(matrix).sums
    return cells.with_sums(sums)


def _p_values(inference: Inference, estimated: Estimated) -> Array:
    raw, adjusted = estimated.raw, estimated.adjusted
    return np.where(is_testable(raw), inference.rule(raw, adjusted).p_value(adjusted), np.nan)


def _corrected(p_values: Array) -> Array:
    return p_values if p_values.shape[1] == 1 else np.apply_along_axis(holm, 1, p_values)


def covers(inference: Inference, estimated: Estimated, lift: float) -> Array:
    """For each draw, 1 if the lift's confidence set holds `lift`; NaN if there is no set."""
    raw, adjusted = estimated.raw, estimated.adjusted
    exists = is_testable(raw) & np.isfinite(adjusted.lift) & math.isfinite(lift)
    if not exists.any():
        return np.full(exists.shape, np.nan)
    if inference.interval in ("auto", "fieller"):  # the set is the lifts that the rule accepts
        held = inference.rule(raw, adjusted).p_value(adjusted.beyond_lift(lift)) >= inference.alpha
    else:
        sets = (inference.read(raw[draw], adjusted[draw]).lift_set for draw in range(len(exists)))
        held = np.array([any(low <= lift <= high for low, high in each or ()) for each in sets])
    return np.where(exists, held, np.nan)


def _advice(spec: AaSpec, rate: dict[str, Any], shares: Array) -> str:
    default = rate["default_rate"]
    if default is not None and default < (rate["false_positive_rate"] or 0):
        return (
            "Use the default, --interval auto, which corrects for skew: on the same splits it "
            f"gave {wording.percent(default)}."
        )
    remedies = [
        *["split more evenly"] * bool(shares.max() > 1.5 * shares.min()),
        *["cap the largest values with --cap 0.99"] * (spec.cap is None),
        *["use --adjust auto"] * (spec.adjust == "cuped"),
        "test more units",
    ]
    return f"A few units drive the metric: {wording.joined(remedies, 'or')}."
