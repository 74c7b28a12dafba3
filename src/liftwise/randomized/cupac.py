"""CUPAC (Tang and others 2020): the covariate index is a model's prediction of the metric.

The model is fitted on a sample, blind to the arm, and no unit is scored by a model that saw it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
from liftwise.tables.units import KEY, Feature, UnitTable, among_first


@dataclass(frozen=True)
class LearnedIndex:
    """Predicts some metrics' residuals, numerator - ratio x denominator, for whole units."""

    #: Its first targets are the residuals, in the order of the metrics.
    scorer: learn.Scorer
    #: From the scorer's targets to the metrics.
    mixing: Array
    #: For each metric, whether the scorer's prediction is for one row of a cluster.
    by_rows: Sequence[bool]

    @classmethod
    def fit(
        cls,
        covariates: Array,
        keys: Array,
        numerators: Array,
        denominators: Array,
        *,
        features: Sequence[Feature],
        by_rows: Sequence[bool],
        is_ratio: Sequence[bool],
        model: Any = None,
    ) -> Self:
        """Arrays are by (unit, covariate) or (unit, metric), with NaN where there is no value."""
        runs.step("Learning from the covariates")
        denominators = np.where(np.isnan(numerators), np.nan, denominators)
        ratios = divide(np.nansum(numerators, 0), np.nansum(denominators, 0), otherwise=0.0)
        residuals = divide(numerators - ratios * denominators, np.where(by_rows, denominators, 1.0))
        # A ratio's residual is noisy to learn, so its two sides are learned too, with half a say.
        has_sides = np.array(is_ratio) & (model is None)
        shares = np.diag(np.where(has_sides, 0.5, 1.0))
        mixing = np.concatenate([shares, shares[has_sides], -(shares * ratios)[has_sides]])
        targets = np.hstack([residuals, numerators[:, has_sides], denominators[:, has_sides]])
        categorical = [feature.is_category for feature in features]
        keys = keys.astype(np.int64)
        scorer = learn.fit(covariates, targets, keys, categorical=categorical, model=model)
        return cls(scorer, mixing, by_rows)

    def predict(self, covariates: Array, keys: Array, denominators: Array) -> Array:
        """By (unit, metric)."""
        residuals = self.scorer.predict(covariates, keys.astype(np.int64)) @ self.mixing
        return np.asarray(residuals * np.where(self.by_rows, denominators, 1.0))


def train(units: UnitTable, regressions: Sequence[Regression], model: Any) -> LearnedIndex:
    """Fit metrics that share their covariates, on a sample of keyed units."""
    measures, features = (
        [regression.measure for regression in regressions],
        regressions[0].covariates,
    )
    columns = [KEY, *(measure.numerator for measure in measures)]
    columns += [measure.denominator or "1" for measure in measures]
    columns += [feature.sql(units.dialect) for feature in features]
    sampled = units.where(among_first(learn.SAMPLE_SIZE / units.size))
    (sample,) = fetch_samples([Rows(sampled, columns)])
    sample = sample[np.argsort(sample[:, 0])]
    numerators, denominators = np.split(sample[:, 1 : -len(features)], 2, axis=1)
    return LearnedIndex.fit(
        sample[:, -len(features) :],
        sample[:, 0],
        numerators,
        denominators,
        features=features,
        by_rows=[regression.by_rows for regression in regressions],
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
        denominators=[place(measure.denominator or "1") for measure in measures],
        codes={
            axis: {name: place(sql) for name, sql in axes_of(units, axis).items()} for axis in axes
        },
        numerators={
            axis: {
                measure.name: place(metric_products(pilot, measure, by=axis).variables[0])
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
    denominators: list[int]
    codes: dict[Axis, dict[str, int]]
    numerators: dict[Axis, dict[str, int]]

    def __call__(self, batch: Array) -> Tally:
        denominators = batch[:, self.denominators]
        predictions = self.index.predict(
            batch[:, self.covariates], batch[:, self.key], denominators
        )
        tally = {}
        for axis, codes in self.codes.items():
            groups = Groups.of(list(codes), batch[:, list(codes.values())])
            for metric, (name, numerator) in enumerate(self.numerators[axis].items()):
                variables = batch[:, numerator], denominators[:, metric], predictions[:, metric]
                tally[name, axis] = groups.moments(*variables, order=self.order)
        return tally
