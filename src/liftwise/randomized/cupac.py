"""CUPAC: learns each metric from its covariates on a sample, then scores every unit in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwise import learn, progress
from liftwise.randomized.pilot import Profile
from liftwise.randomized.requests import Grouped, group_columns, group_rows
from liftwise.stats.arrays import Array, divide
from liftwise.stats.moments import Moments
from liftwise.tables.units import KEY, Feature, Measure, UnitTable


@dataclass(frozen=True)
class Cut:
    """One way to split the units within arm and stratum: not at all, by segment, or at random."""

    code: str | None = None
    segment: str | None = None

    def of(self, measure: Measure) -> Measure:
        """A quantile's numerator counts values up to the segment's own quantile."""
        numerator = measure.segment_numerators.get(self.segment or "")
        return replace(measure, numerator=numerator) if numerator else measure


@dataclass(frozen=True)
class Predictor:
    """Predicts each metric's residual, numerator - ratio x denominator, for whole units."""

    #: Its first targets are the residuals, in the order of the metrics.
    scorer: learn.Scorer
    #: From the scorer's targets to the metrics.
    mixing: Array
    #: For each metric, whether the scorer's prediction is for one row of a cluster.
    by_rows: tuple[bool, ...]


@dataclass(frozen=True)
class Learned:
    """A predictor for metrics that share their features."""

    measures: tuple[Measure, ...]
    features: tuple[Feature, ...]
    predictor: Predictor


def train(
    units: UnitTable,
    measures: Sequence[Measure],
    features: Sequence[Feature],
    by_rows: Sequence[bool],
    model: Any,
) -> Predictor:
    """Fit on a sample of keyed units."""
    progress.step("Learning from the covariates")
    outcomes = [sql for each in measures for sql in (each.numerator, each.denominator or "1")]
    columns = [*outcomes, *(each.sql(units.engine) for each in features)]
    sample = units.sample(columns, learn.SAMPLE_SIZE)
    sample = sample[np.argsort(sample[:, -1])]
    tops = sample[:, 0 : len(outcomes) : 2]
    bottoms = np.where(np.isnan(tops), np.nan, sample[:, 1 : len(outcomes) : 2])
    ratios = divide(np.nansum(tops, 0), np.nansum(bottoms, 0), otherwise=0.0)
    residuals = divide(tops - ratios * bottoms, np.where(by_rows, bottoms, 1.0))

    # A ratio's residual is noisy to learn, so its two sides are learned too and given half a say.
    is_ratio = np.array([each.metric.form == "ratio" and model is None for each in measures])
    shares = np.diag(np.where(is_ratio, 0.5, 1.0))
    mixing = np.concatenate([shares, shares[is_ratio], -(shares * ratios)[is_ratio]])
    scorer = learn.fit(
        sample[:, len(outcomes) : -1],
        np.hstack([residuals, tops[:, is_ratio], bottoms[:, is_ratio]]),
        sample[:, -1].astype(np.int64),
        categorical=[feature.is_category for feature in features],
        model=model,
    )
    return Predictor(scorer, mixing, tuple(by_rows))


def scored_moments(
    units: UnitTable, profile: Profile, learned: Learned, cuts: Sequence[Cut], order: int
) -> dict[tuple[str, Cut], Grouped]:
    """Moments of (numerator, denominator, prediction), for every cut in one pass."""
    progress.step("Scoring the units")
    columns: dict[str, int] = {}

    def places(expressions: Sequence[str]) -> list[int]:
        return [columns.setdefault(sql, len(columns)) for sql in expressions]

    def outcome(measure: Measure) -> list[int]:
        return places(
            [profile.centred(measure.numerator, measure.denominator), measure.denominator or "1"]
        )

    reduce = _ScoreAndReduce(
        learned.predictor,
        order,
        features=places([feature.sql(units.engine) for feature in learned.features]),
        key=places([KEY])[0],
        groups=[places(group_columns(units, cut.code)) for cut in cuts],
        outcomes=[[outcome(cut.of(measure)) for measure in learned.measures] for cut in cuts],
    )
    listed = ", ".join(f"{sql} as c{place}" for sql, place in columns.items())
    totals: list[Grouped] = []
    for parts in units.engine.map_batches(f"select {listed} from {units.sql} u", reduce):
        totals = (
            [Grouped.merged(pair) for pair in zip(totals, parts, strict=True)] if totals else parts
        )
    keys = [(measure.name, cut) for cut in cuts for measure in learned.measures]
    return dict(zip(keys, totals, strict=True))


@dataclass(frozen=True)
class _ScoreAndReduce:
    """Runs wherever the batch is, so it holds only what can be pickled: column numbers."""

    predictor: Predictor
    order: int
    features: list[int]
    key: int
    groups: list[list[int]]
    outcomes: list[list[list[int]]]

    def __call__(self, batch: Array) -> list[Grouped]:
        features, keys = batch[:, self.features], batch[:, self.key].astype(np.int64)
        predictions = self.predictor.scorer.predict(features, keys) @ self.predictor.mixing
        parts = []
        for groups, outcomes in zip(self.groups, self.outcomes, strict=True):
            codes, place = group_rows(batch[:, groups])
            for target, (top, bottom) in enumerate(outcomes):
                rows = batch[:, bottom] if self.predictor.by_rows[target] else 1
                index = predictions[:, target] * rows
                values = np.stack([batch[:, top], batch[:, bottom], index]).T
                parts.append(Grouped(codes, Moments.of_rows(values, place, len(codes), self.order)))
        return parts
