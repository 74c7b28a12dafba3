"""Scores a test's observations, and turns the sums into naive and corrected estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import learn, runs
from liftwise.randomized.cupac import LearnedIndex
from liftwise.randomized.inference import estimate
from liftwise.randomized.surrogates.predictor import Fitted, Predictor
from liftwise.randomized.surrogates.scans import Batch, Units, tally
from liftwise.results.surrogate import VarianceParts
from liftwise.sql.executor import Tally
from liftwise.stats.arms import Comparison
from liftwise.stats.arrays import Array
from liftwise.stats.estimate import Estimate, map_matrix
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.stats.surrogacy import PredictionError, error_covariance, model_gradients, widened
from liftwise.tables.observations import Observations

# A unit's totals. After these come a past test's (error, count, outcome) in each bucket.
_PREDICTION, _OUTCOME, _SCORED, _USABLE, _BLIND, _BUCKETS = range(6)
#: The variables that are summed over observations. The terms of the error's regression follow.
ROW_OUTCOME, ROW_PREDICTION, _ROW_SQUARE, _TERMS = range(4)


@dataclass(frozen=True)
class Scoring:
    """The work on a test. Its moments are of (numerator, denominator, index), as in `ab`."""

    predictor: Predictor
    arms: int
    is_summed: bool
    order: int = 2
    #: Predicts a unit's prediction from its covariates.
    index: LearnedIndex | None = None
    #: For a past test, the predictions at which one bucket ends and the next begins.
    edges: Array | None = None

    @property
    def level(self) -> float:
        """What is taken off each value. A sum over events has no denominator to restore it by."""
        return 0.0 if self.is_summed else self.predictor.level

    def of_rows(self, batch: Batch) -> tuple[Tally, Array]:
        scored, prediction, terms = self.predictor.score(batch)
        outcome, bucket = batch.outcome[scored], np.zeros(len(scored), np.int64)
        centred = [outcome - self.level, prediction - self.level]
        buckets = 0 if self.edges is None else len(self.edges) + 1
        values = np.zeros((len(scored), _BUCKETS + 3 * buckets), order="F")
        values[scored, _OUTCOME], values[scored, _PREDICTION] = centred
        values[:, _SCORED], values[:, _USABLE] = scored, batch.is_usable
        values[:, _BLIND] = self.predictor.is_blind(batch)
        if self.edges is not None:
            bucket[scored] = np.searchsorted(self.edges, prediction)
            for offset, value in enumerate([prediction - outcome, np.ones(len(outcome)), outcome]):
                values[scored, _BUCKETS + 3 * bucket[scored] + offset] = value

        groups = batch.units.groups(bucket=bucket)
        groups = replace(groups, of_row=groups.of_row[scored])
        rows = groups.moments(*centred, centred[1] ** 2, *terms.T, order=1)
        outside = np.zeros((self.arms, batch.signals.shape[1]))
        row, signal = np.nonzero(self.predictor.outside(batch))
        np.add.at(outside, (batch.units.arms[row], signal), 1)
        return {"rows": rows, "outside": outside}, values

    def of_units(self, units: Units, totals: Array) -> Tally:
        groups, per = units.groups(), self.denominator(totals)
        prediction, outcome, scored = totals.T[[_PREDICTION, _OUTCOME, _SCORED]]
        index = nothing = np.zeros(len(totals))
        if self.index:
            index = self.index.predict(units.covariates, units.keys)[:, 0]
        sums = {
            "prediction": groups.moments(prediction, per, index, order=self.order),
            "sizes": groups.moments(scored, scored**2, order=1),
            "blind": groups.moments(totals[:, _BLIND], totals[:, _USABLE], nothing),
        }
        if self.edges is not None:
            sums["outcome"] = groups.moments(outcome, per, nothing)
            sums["bias"] = groups.moments(prediction - outcome, per, nothing)
            by_bucket = totals[:, _BUCKETS:].T.reshape(-1, 3, len(totals))
            for bucket, (error, count, total) in enumerate(by_bucket):
                sums[f"bucket {bucket}"] = groups.moments(
                    error, np.where(count, count, np.nan), total
                )
        return sums

    def denominator(self, totals: Array) -> Array:
        """NaN leaves out a unit none of whose rows has a prediction."""
        scored = totals[:, _SCORED]
        return np.ones(len(totals)) if self.is_summed else np.where(scored > 0, scored, np.nan)


@dataclass(frozen=True)
class _Sampling:
    """Keeps each unit's key, predicted total, denominator and covariates."""

    scoring: Scoring

    def of_rows(self, batch: Batch) -> tuple[Tally, Array]:
        return {}, self.scoring.of_rows(batch)[1]

    def of_units(self, units: Units, totals: Array) -> Tally:
        per = self.scoring.denominator(totals)
        return {
            "units": [np.column_stack([units.keys, totals[:, _PREDICTION], per, units.covariates])]
        }


def with_index(scoring: Scoring, test: Observations) -> Scoring:
    """CUPAC, with each unit's predicted outcome as the metric."""
    (kept,) = tally([(test, _Sampling(scoring))], scoring.predictor.signals, learn.SAMPLE_SIZE)
    keys, totals, per, covariates = np.split(np.concatenate(kept["units"]), [1, 2, 3], axis=1)
    index = LearnedIndex.fit(
        covariates,
        keys[:, 0],
        totals,
        per,
        features=test.units.features,
        is_ratio=[False],
    )
    return replace(scoring, index=index)


def score(jobs: Sequence[tuple[Observations, Scoring]], fitted: Fitted) -> list["Scored"]:
    runs.step("Scoring the units")
    return [
        Scored(sums, scoring.arms, scoring.level, fitted.error, scoring.edges)
        for (_, scoring), sums in zip(jobs, tally(jobs, fitted.predictor.signals), strict=True)
    ]


@dataclass(frozen=True)
class Scored:
    """A test's sums, and the estimates that follow for each arm but the control."""

    sums: Tally
    arms: int
    level: float
    error: PredictionError
    #: For a past test, the predictions at which its buckets meet.
    edges: Array | None

    def cells(self, name: str) -> Moments:
        grouped: GroupedMoments = self.sums[name]
        return grouped.cells(self.arms)

    @property
    def prediction_variance(self) -> float:
        mean = self.cells("rows").total((0, 1)).mean
        return float(mean[_ROW_SQUARE] - mean[ROW_PREDICTION] ** 2)

    def model_term(self, cells: Moments, rows: Moments | None = None) -> Array:
        """What a finite history adds to the covariance, for all observations or for some."""
        return map_matrix(self.model_gradients(cells, rows), self.error.coefficient_cov)

    def model_gradients(self, cells: Moments, rows: Moments | None = None) -> Array:
        return model_gradients(cells, (rows or self.cells("rows")).sums[..., 1 + _TERMS :])

    def estimates(self) -> list["Estimates"]:
        cells, sizes = self.cells("prediction"), self.cells("sizes").sums
        naive = estimate(cells, self.level, is_pooled=False)
        error = error_covariance(cells, self.error.of_units(sizes[..., 1], sizes[..., 2]))
        model, df = self.model_term(cells), self.error.df
        unadjusted = replace(naive.raw, estimate=widened(naive.raw.estimate, error + model, df))
        corrected = widened(naive.adjusted, error + model, df)
        return [
            Estimates(
                naive.raw[arm],
                naive.adjusted[arm],
                unadjusted[arm],
                corrected[arm],
                VarianceParts(
                    *(float(cov[arm, 0, 0]) for cov in (naive.adjusted.cov, error, model))
                ),
            )
            for arm in range(self.arms - 1)
        ]


@dataclass(frozen=True)
class Estimates:
    """One arm against the control. The comparisons leave the covariates out."""

    raw: Comparison
    naive: Estimate
    unadjusted: Comparison
    corrected: Estimate
    parts: VarianceParts
