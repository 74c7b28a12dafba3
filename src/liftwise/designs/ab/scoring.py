"""CUPAC: learns each metric from its covariates on a sample, then scores every unit in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwise import learn, progress
from liftwise.data.profile import Profile
from liftwise.data.reduce import Grouped, group_columns, group_rows
from liftwise.data.units.model import KEY, Feature, Measure, Units
from liftwise.stats.arrays import Array, divide
from liftwise.stats.moments import Moments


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
class Learned:
    """A scorer for metrics that share their features."""

    measures: tuple[Measure, ...]
    features: tuple[Feature, ...]
    #: For each measure, whether a prediction is for one row of the cluster.
    by_rows: tuple[bool, ...]
    scorer: learn.Scorer


def train(
    units: Units,
    measures: Sequence[Measure],
    features: Sequence[Feature],
    by_rows: Sequence[bool],
    model: Any,
) -> learn.Scorer:
    """Fit on keyed units. The target is the metric's residual, so ratios need nothing special."""
    progress.step("Learning from the covariates")
    outcomes = [sql for each in measures for sql in (each.numerator, each.denominator or "1")]
    sample = units.sample(
        [*outcomes, *(each.sql(units.engine) for each in features)], learn.SAMPLE_SIZE
    )
    sample = sample[np.argsort(sample[:, -1])]
    tops, bottoms = sample[:, 0 : len(outcomes) : 2], sample[:, 1 : len(outcomes) : 2]
    ratios = divide(np.nansum(tops, 0), np.nansum(np.where(np.isnan(tops), 0, bottoms), 0), 0.0)
    targets = divide(tops - ratios * bottoms, np.where(by_rows, bottoms, 1.0))
    return learn.fit(
        sample[:, len(outcomes) : -1],
        targets,
        sample[:, -1].astype(np.int64),
        categorical=[feature.is_category for feature in features],
        model=model,
    )


def scored_moments(
    units: Units, profile: Profile, learned: Learned, cuts: Sequence[Cut], order: int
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
        learned.scorer,
        learned.by_rows,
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

    scorer: learn.Scorer
    by_rows: tuple[bool, ...]
    order: int
    features: list[int]
    key: int
    groups: list[list[int]]
    outcomes: list[list[list[int]]]

    def __call__(self, batch: Array) -> list[Grouped]:
        predictions = self.scorer.predict(
            batch[:, self.features], batch[:, self.key].astype(np.int64)
        )
        parts = []
        for groups, outcomes in zip(self.groups, self.outcomes, strict=True):
            codes, place = group_rows(batch[:, groups])
            for target, (top, bottom) in enumerate(outcomes):
                index = predictions[:, target] * (batch[:, bottom] if self.by_rows[target] else 1)
                values = np.stack([batch[:, top], batch[:, bottom], index]).T
                parts.append(Grouped(codes, Moments.of_rows(values, place, len(codes), self.order)))
        return parts
