"""CUPAC (Tang and others 2020): the covariate index is a model's prediction of the metric.

The model is fitted on a sample, blind to the arm, and no unit is scored by a model that saw it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from liftwise import learn, runs
from liftwise.randomized.cuped import Regression
from liftwise.randomized.pilot import Pilot
from liftwise.randomized.requests import Axis, axes_of
from liftwise.randomized.terms import metric_products
from liftwise.sql.executor import Tally, fetch_samples, scan
from liftwise.sql.requests import Rows
from liftwise.stats.arrays import Array, divide
from liftwise.stats.grouped import GroupedMoments, Groups
from liftwise.stats.threads import taking_threads
from liftwise.tables.units import KEY, Feature, UnitTable, among_first


@dataclass(frozen=True)
class LearnedIndex:
    """Predicts some metrics' residuals, numerator - ratio x denominator, for whole units.

    It sees a unit's covariates alone, and not its rows in the test, which the change may move.
    """

    #: Its first targets stand for the metrics, in their order.
    scorer: learn.Scorer
    #: From the scorer's targets to the metrics.
    mixing: Array
    #: Taken off each metric's prediction: what its targets' levels would leave in it.
    centres: Array | float = 0.0
    #: Predicts the denominators, which turn a unit's own rate into its share of the residuals.
    sizes: learn.Scorer | None = None

    @classmethod
    def fit(
        cls,
        covariates: Array,
        keys: Array,
        numerators: Array,
        denominators: Array,
        *,
        features: Sequence[Feature],
        is_ratio: Sequence[bool],
        model: Any = None,
    ) -> Self:
        """Arrays are by (unit, covariate) or (unit, metric), with NaN where there is no value."""
        runs.step("Learning from the covariates")
        denominators = np.where(np.isnan(numerators), np.nan, denominators)
        ratios = divide(np.nansum(numerators, 0), np.nansum(denominators, 0), otherwise=0.0)
        fitted = partial(
            learn.fit,
            covariates,
            keys=keys.astype(np.int64),
            categorical=[feature.is_category for feature in features],
        )
        if model is not None:  # its loss may suit the outcome only, as a classifier's does
            has_sizes = np.nan_to_num(denominators - 1).any()
            scorer = fitted(divide(numerators, denominators), model=model)
            sizes = fitted(denominators) if has_sizes else None
            return cls(scorer, np.eye(len(ratios)), ratios, sizes)

        # A ratio's residual is noisy to learn, so its two sides are learned too, with half a say.
        residuals = numerators - ratios * denominators
        targets, mixing = list(residuals.T), list(np.diag(np.where(is_ratio, 0.5, 1.0)))
        centres = np.zeros(len(ratios))
        for metric in np.flatnonzero(is_ratio):
            for side, say in ((numerators, 0.5), (denominators, -0.5 * ratios[metric])):
                place, shift = _place_among(targets, side[:, metric])
                if place == len(targets):
                    targets.append(side[:, metric])
                    mixing.append(np.zeros(len(ratios)))
                mixing[place][metric] += say
                centres[metric] -= say * shift
        return cls(fitted(np.column_stack(targets)), np.array(mixing), centres)

    def predict(self, covariates: Array, keys: Array) -> Array:
        """By (unit, metric)."""
        keys = keys.astype(np.int64)
        residuals: Array = self.scorer.predict(covariates, keys) @ self.mixing - self.centres
        return residuals * self.sizes.predict(covariates, keys) if self.sizes else residuals


def _place_among(targets: Sequence[Array], side: Array) -> tuple[int, float]:
    """The target that is this side of a ratio less a constant, and that constant; or a new place.

    Revenue and orders are often metrics beside their ratio, and need to be learned only once.
    """
    is_known = ~np.isnan(side)
    for place, target in enumerate(targets):
        if is_known.any() and np.array_equal(~np.isnan(target), is_known):
            shifts = (side - target)[is_known]
            if np.ptp(shifts) <= 1e-9 * np.ptp(side[is_known]):
                return place, float(shifts[0])
    return len(targets), 0.0


def train(units: UnitTable, regressions: Sequence[Regression], model: Any) -> LearnedIndex:
    """Fit metrics that share their covariates, on a sample of keyed units."""
    measures, features = (
        [regression.measure for regression in regressions],
        regressions[0].covariates,
    )
    columns = [KEY, *(measure.numerator for measure in measures)]
    columns += [measure.denominator or "1" for measure in measures]
    columns += [feature.sql(units.dialect) for feature in features]
    fullest = max(measures, key=lambda measure: sum(units.counts_of(measure)))
    share = learn.SAMPLE_SIZE / max(sum(units.counts_of(fullest)), 1)
    sampled = units.where(fullest.counted or "true").where(among_first(share))
    (sample,) = fetch_samples([Rows(sampled, columns)])
    sample = sample[np.argsort(sample[:, 0])]
    numerators, denominators = np.split(sample[:, 1 : -len(features)], 2, axis=1)
    return LearnedIndex.fit(
        sample[:, -len(features) :],
        sample[:, 0],
        numerators,
        denominators,
        features=features,
        is_ratio=[measure.metric.form == "ratio" for measure in measures],
        model=model,
    )


def sum_scored(
    units: UnitTable,
    pilot: Pilot,
    regressions: Sequence[Regression],
    index: LearnedIndex,
    axes: Sequence[Axis],
    order: int,
) -> dict[tuple[str, Axis], GroupedMoments]:
    """Each metric's moments of (numerator, denominator, prediction), along all axes in one pass."""
    runs.step("Scoring the units")
    columns: dict[str, int] = {}

    def place(sql: str) -> int:
        return columns.setdefault(sql, len(columns))

    measures = [regression.measure for regression in regressions]
    reducer = _ScoreAndSum(
        index,
        order,
        key=place(KEY),
        covariates=[place(feature.sql(units.dialect)) for feature in regressions[0].covariates],
        codes={
            axis: {name: place(sql) for name, sql in axes_of(units, axis).items()} for axis in axes
        },
        variables={
            axis: {
                measure.name: [*map(place, metric_products(pilot, measure, (), by=axis).variables)]
                for measure in measures
            }
            for axis in axes
        },
    )
    return scan([Rows(units, list(columns))], [reducer])[0]


@dataclass(frozen=True)
class _ScoreAndSum:
    """Runs wherever the batch is, so it holds only what can be pickled: column numbers."""

    index: LearnedIndex
    order: int
    key: int
    covariates: list[int]
    codes: dict[Axis, dict[str, int]]
    #: By axis and metric: the numerator, the denominator, and any that follow the index.
    variables: dict[Axis, dict[str, list[int]]]

    @taking_threads()
    def __call__(self, batch: Array) -> Tally:
        predictions = self.index.predict(batch[:, self.covariates], batch[:, self.key])
        tally = {}
        for axis, codes in self.codes.items():
            groups = Groups.of(list(codes), batch[:, list(codes.values())])
            for metric, (name, places) in enumerate(self.variables[axis].items()):
                numerator, denominator, *extra = (batch[:, place] for place in places)
                variables = numerator, denominator, predictions[:, metric], *extra
                tally[name, axis] = groups.moments(*variables, order=self.order)
        return tally
