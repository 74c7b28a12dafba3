"""Fits each metric's covariate index, by CUPED or CUPAC, and sums the units with it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized import covariates, cupac
from liftwise.randomized.cuped import Index, Regression, fit_index
from liftwise.randomized.loading import load_units
from liftwise.randomized.quantiles import as_shares
from liftwise.randomized.requests import OVERALL, Axis, sum_products
from liftwise.randomized.summary import Summary
from liftwise.randomized.terms import metric_products
from liftwise.specs.units import UnitSpec
from liftwise.stats.grouped import GroupedMoments
from liftwise.tables.assignment import Design
from liftwise.tables.units import Feature, UnitTable

#: Moments of (numerator, denominator, index), by metric and axis.
AdjustedSums = dict[tuple[str, Axis], GroupedMoments]


@dataclass(frozen=True)
class Adjustments:
    #: By metric. A learned index has only its method here.
    indexes: Mapping[str, Index]
    #: Metrics that share their covariates, and the model that they share.
    learned: Sequence[tuple[Sequence[Regression], cupac.LearnedIndex]] = ()
    #: Beside a learned index, plain CUPED on the best single covariate.
    single: Mapping[str, Index] = field(default_factory=dict)
    notes: Sequence[str] = ()
    #: By metric, those that its index rests on.
    covariates: Mapping[str, Sequence[Feature]] = field(default_factory=dict)


def fit_adjustments(
    session: Session,
    spec: UnitSpec,
    units: UnitTable,
    summary: Summary,
    leaked: Collection[Feature] = (),
) -> Adjustments:
    """`leaked` covariates are left out."""
    usable, notes = covariates.usable_covariates(units, summary, leaked)
    linear, sharing, used = [], defaultdict(list), {}
    for measure in units.measures:
        regression = covariates.as_checked(covariates.as_specified(measure, spec), usable)
        used[measure.name] = regression.covariates
        if covariates.uses_learner(spec, regression.covariates):
            sharing[regression.covariates].append(regression)
        else:
            linear.append(regression)

    indexes, singles = _fit_linear(units, summary, linear), []
    learned = [(group, _learn(session, spec, units, group)) for group in sharing.values()]
    trained = "trained on history" if spec.history is not None else "cross-fitted"
    for group, index in learned:
        for target, regression in enumerate(group):
            count = wording.counted(len(regression.covariates), "feature")
            method = f"CUPAC on {count} ({index.scorer.describe(target)}, {trained})"
            indexes[regression.measure.name] = Index(method)
            if (best := index.scorer.best_column(target)) is not None:
                single = regression.covariates[best : best + 1]
                singles.append(replace(regression, covariates=single, is_plain=True))
    notes = [] if spec.adjust == "none" else notes
    return Adjustments(indexes, learned, _fit_linear(units, summary, singles), notes, used)


def _fit_linear(
    units: UnitTable, summary: Summary, regressions: Sequence[Regression]
) -> dict[str, Index]:
    """Another pass is needed only for a regression that was not declared before the checks."""
    pilot, order = summary.pilot, summary.order
    requests = [regression.products(pilot, order) for regression in regressions]
    undeclared = [request for request in requests if request not in summary.sums]
    sums = {**summary.sums, **sum_products(units, undeclared)}
    return {
        regression.measure.name: fit_index(regression, pilot, sums[request], order)
        for regression, request in zip(regressions, requests, strict=True)
    }


def _learn(
    session: Session, spec: UnitSpec, units: UnitTable, regressions: Sequence[Regression]
) -> cupac.LearnedIndex:
    if spec.history is None:
        return cupac.train(units, regressions, spec.model)
    past = replace(spec, data=spec.history, where=None, strata=(), attributes=None, trigger=None)
    history = as_shares(load_units(session, past, Design()))[0].keyed(spec.seed)
    kinds = {(feature.column, feature.is_category) for feature in history.features}
    for feature in regressions[0].covariates:
        if (feature.column, feature.is_category) not in kinds:
            raise InputError(
                f"Column {wording.quoted(feature.name)} holds text in one of the data and "
                "`history`, and numbers in the other."
            )
    by_name = {measure.name: measure for measure in history.measures}
    on_history = [replace(own, measure=by_name[own.measure.name]) for own in regressions]
    return cupac.train(history, on_history, spec.model)


def sum_adjusted(
    units: UnitTable, summary: Summary, adjustments: Adjustments, axes: Sequence[Axis] = (OVERALL,)
) -> AdjustedSums:
    """The sums of each metric that has an index, along each axis."""
    sums: AdjustedSums = {}
    for regressions, learned in adjustments.learned:
        sums |= cupac.sum_scored(units, summary.pilot, regressions, learned, axes, summary.order)
    requests = {}
    for measure, axis in product(units.measures, axes):
        key, index = (measure.name, axis), adjustments.indexes.get(measure.name)
        if index and index.moments and axis == OVERALL:
            sums[key] = index.moments
        elif index and key not in sums:
            requests[key] = metric_products(
                summary.pilot, measure, [index.sql], summary.order, axis
            )
    answers = sum_products(units, requests.values())
    return sums | {key: answers[request] for key, request in requests.items()}
