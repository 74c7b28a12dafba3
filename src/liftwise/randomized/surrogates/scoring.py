"""Scores a test's cases, and turns the sums into naive and corrected estimates."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise import learn, progress
from liftwise.randomized.inference import estimate
from liftwise.randomized.requests import Grouped, group_rows
from liftwise.randomized.surrogates.predictor import Predictor
from liftwise.randomized.surrogates.scans import Heads, Rows, Tally, run
from liftwise.stats.arms import Comparison
from liftwise.stats.arrays import Array, divide
from liftwise.stats.estimate import Estimate
from liftwise.stats.moments import Moments
from liftwise.stats.surrogacy import (
    PredictionError,
    VarianceParts,
    error_covariance,
    model_covariance,
    widened,
)
from liftwise.tables.observations import Cases

# A unit's totals. After these come a past test's (error, cases, outcome) in each bucket.
_PREDICTION, _OUTCOME, _SCORED, _USABLE, _BLIND, _BUCKETS = range(6)
#: The means of the group "cases". The terms follow.
CASE_OUTCOME, CASE_PREDICTION, _CASE_SQUARE, _TERMS = range(4)


@dataclass(frozen=True)
class Scoring:
    """The work on a test. Its moments are of (numerator, denominator, index), as in `ab`."""

    predictor: Predictor
    is_summed: bool
    order: int = 2
    #: Predicts a unit's prediction from its covariates, for each of its cases if `by_rows`.
    index: learn.Scorer | None = None
    by_rows: bool = False
    #: For a past test, the predictions at which one bucket ends and the next begins.
    edges: Array | None = None

    @property
    def level(self) -> float:
        """What is taken off each case. A sum over events has no denominator to restore it by."""
        return 0.0 if self.is_summed else self.predictor.level

    def of_rows(self, rows: Rows) -> tuple[Tally, Array]:
        scored, prediction, terms = self.predictor.score(rows)
        outcome, groups = rows.outcome[scored], rows.heads.groups.copy()
        centred = [outcome - self.level, prediction - self.level]
        buckets = 0 if self.edges is None else len(self.edges) + 1
        values = np.zeros((len(scored), _BUCKETS + 3 * buckets), order="F")
        values[scored, _OUTCOME], values[scored, _PREDICTION] = centred
        values[:, _SCORED], values[:, _USABLE] = scored, rows.is_usable
        values[:, _BLIND] = self.predictor.is_blind(rows)
        if self.edges is not None:
            groups[scored, 2] = bucket = np.searchsorted(self.edges, prediction)
            for offset, value in enumerate([prediction - outcome, np.ones(len(outcome)), outcome]):
                values[scored, _BUCKETS + 3 * bucket + offset] = value
        codes, place = group_rows(groups)
        cases = np.vstack([*centred, centred[1] ** 2, terms.T]).T
        moments = Moments.of_rows(cases, place[scored], len(codes), order=1)
        return Tally(groups={"cases": Grouped(codes, moments)}), values

    def of_units(self, heads: Heads, totals: Array) -> Tally:
        codes, place = group_rows(heads.groups)
        scored, per, nothing = totals[:, _SCORED], self.denominator(totals), np.zeros(len(totals))

        def grouped(*columns: Array, order: int = 2) -> Grouped:
            values = np.stack(columns).T
            return Grouped(codes, Moments.of_rows(values, place, len(codes), order))

        prediction, outcome, index = totals[:, _PREDICTION], totals[:, _OUTCOME], nothing
        if self.index:
            index = self.index.predict(heads.covariates, heads.keys)[:, 0]
            index = index * (per if self.by_rows else 1)
        groups = {
            "prediction": grouped(prediction, per, index, order=self.order),
            "sizes": grouped(scored, scored**2, order=1),
            "blind": grouped(totals[:, _BLIND], totals[:, _USABLE], nothing),
        }
        if self.edges is not None:
            groups["outcome"] = grouped(outcome, per, nothing)
            groups["bias"] = grouped(prediction - outcome, per, nothing)
            for bucket, (error, cases, total) in enumerate(
                totals[:, _BUCKETS:].T.reshape(-1, 3, len(totals))
            ):
                groups[f"bucket {bucket}"] = grouped(error, np.where(cases, cases, np.nan), total)
        return Tally(groups=groups)

    def denominator(self, totals: Array) -> Array:
        """NaN leaves out a unit none of whose rows has a prediction."""
        scored = totals[:, _SCORED]
        return np.ones(len(totals)) if self.is_summed else np.where(scored > 0, scored, np.nan)


@dataclass(frozen=True)
class _Sampling:
    """Keeps each unit's key, predicted total, denominator and covariates."""

    scoring: Scoring

    def of_rows(self, rows: Rows) -> tuple[Tally, Array]:
        return Tally(), self.scoring.of_rows(rows)[1]

    def of_units(self, heads: Heads, totals: Array) -> Tally:
        per = self.scoring.denominator(totals)
        return Tally(
            kept=(np.column_stack([heads.keys, totals[:, _PREDICTION], per, heads.covariates]),)
        )


def with_index(scoring: Scoring, test: Cases, *, by_rows: bool) -> Scoring:
    """CUPAC: learn each unit's prediction from its covariates, blind to the arm."""
    progress.step("Learning from the covariates")
    found = run(test, scoring.predictor.signals, _Sampling(scoring), learn.SAMPLE_SIZE)
    sample = np.concatenate(found.kept)
    keys, total, per = sample[:, :3].T
    residual = total - divide(total.sum(), np.nansum(per), otherwise=0.0) * per
    index = learn.fit(
        sample[:, 3:],
        (residual / (per if by_rows else 1))[:, None],
        keys.astype(np.int64),
        categorical=[each.is_category for each in test.units.features],
    )
    return replace(scoring, index=index, by_rows=by_rows)


@dataclass(frozen=True)
class Scored:
    """A test's sums, and the estimates that follow for each arm but the control."""

    tally: Tally
    arms: int
    level: float
    error: PredictionError

    @classmethod
    def of(cls, cases: Cases, scoring: Scoring, error: PredictionError) -> "Scored":
        progress.step(f"Scoring {cases.name}")
        tally = run(cases, scoring.predictor.signals, scoring)
        return cls(tally, len(cases.units.arms), scoring.level, error)

    def cells(self, name: str) -> Moments:
        return self.tally.groups[name].cells(self.arms)

    @property
    def buckets(self) -> tuple[Array, Moments]:
        """The buckets' numbers, and their cases' sums by (bucket, arm, stratum)."""
        return self.tally.groups["cases"].by_code(self.arms)

    @property
    def prediction_variance(self) -> float:
        mean = self.buckets[1].total((0, 1, 2)).mean
        return float(mean[_CASE_SQUARE] - mean[CASE_PREDICTION] ** 2)

    def model_term(self, cells: Moments, cases: Moments | None = None) -> Array:
        sums = (cases or self.buckets[1].total(0)).sums
        return model_covariance(cells, sums[..., 1 + _TERMS :], self.error.coefficient_cov)

    def estimates(self) -> list["Estimates"]:
        cells, sizes = self.cells("prediction"), self.cells("sizes").sums
        found = estimate(cells, self.level, is_pooled=False)
        error = error_covariance(cells, self.error.of_units(sizes[..., 1], sizes[..., 2]))
        model, df = self.model_term(cells), self.error.df
        unadjusted = replace(found.raw, estimate=widened(found.raw.estimate, error + model, df))
        corrected = widened(found.adjusted, error + model, df)
        return [
            Estimates(
                found.raw[arm],
                found.adjusted[arm],
                unadjusted[arm],
                corrected[arm],
                VarianceParts(
                    *(float(cov[arm, 0, 0]) for cov in (found.adjusted.cov, error, model))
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
