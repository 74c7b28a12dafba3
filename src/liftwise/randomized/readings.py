"""Every effect of a test: overall, beside plain CUPED, within segments and day by day."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from liftwise.randomized.adjustment import AdjustedSums
from liftwise.randomized.bootstrap import resample
from liftwise.randomized.cuped import Index, Regression
from liftwise.randomized.effects import (
    Comparisons,
    Fit,
    Sample,
    effects_of,
    fit_samples,
    with_adjusted_p,
)
from liftwise.randomized.family import corrected
from liftwise.randomized.inference import Inference
from liftwise.randomized.quantiles import Curves
from liftwise.randomized.requests import OVERALL, Axis
from liftwise.randomized.segments import Segmentation, heterogeneity, segment_balance, voided
from liftwise.randomized.summary import Summary
from liftwise.results import Check
from liftwise.results.ab import AbEffect, CupedReading, DayReading, Heterogeneity
from liftwise.stats.contrasts import Contrasts
from liftwise.stats.moments import Moments
from liftwise.stats.multiple import benjamini_hochberg
from liftwise.stats.sequential import Look
from liftwise.tables.units import Measure


@dataclass(frozen=True)
class Evidence:
    """The sufficient statistics of a test. Reading them takes no further query."""

    arms: Sequence[str]
    measures: Sequence[Measure]
    summary: Summary
    indexes: Mapping[str, Index]
    sums: AdjustedSums
    #: Of quantile metrics, by metric and axis name.
    curves: Mapping[tuple[str, str], Curves]
    inference: Inference
    comparisons: Comparisons | None = None
    #: In a monitored test, by metric.
    looks: Mapping[str, Look] = field(default_factory=dict)

    @property
    def compared(self) -> Sequence[str]:
        """What each effect is of: an arm, or in a factorial test one factor's level."""
        return self.comparisons.names if self.comparisons else self.arms[1:]

    @property
    def contrasts(self) -> Sequence[Contrasts]:
        return self.comparisons.blocks if self.comparisons else ()

    def inference_for(self, metric: str) -> Inference:
        return replace(self.inference, look=self.looks.get(metric))

    def overall(self) -> list[Sample]:
        """A sample for each metric that has an index."""
        return [
            self.sample(measure, self.sums[measure.name, OVERALL].cells(len(self.arms)))
            for measure in self.measures
            if measure.name in self.indexes
        ]

    def resampled(self, buckets: Axis, draws: int, seed: int) -> list[Sample]:
        return [
            replace(
                sample,
                resample=partial(
                    resample, self.sums[sample.measure.name, buckets], len(self.arms), draws, seed
                ),
            )
            for sample in self.overall()
        ]

    def by_arm(self, samples: Sequence[Sample]) -> list[AbEffect]:
        """The samples' effects, corrected for the number of arms."""
        return [
            effect for fit in self._fit(samples) for effect in corrected(fit, self._effects(fit))
        ]

    def segment_checks(self, segmentations: Sequence[Segmentation]) -> dict[str, Check]:
        """Among the units with a value of the metric that the most have."""
        checks = {}
        for segments in segmentations:
            axis = segments.axis
            sums = (self.sums[measure.name, axis] for measure in self.measures)
            fullest = max(sums, key=lambda own: own.moments.n.sum())
            counts = fullest.cells(len(self.arms), axis.name).n
            if len(counts) > 1:
                checks[segments.name] = segment_balance(segments.name, counts, len(segmentations))
        return checks

    def by_segment(
        self, segmentations: Sequence[Segmentation], void: Collection[str]
    ) -> tuple[list[AbEffect], list[Heterogeneity]]:
        """The effects, corrected together for false discoveries, and the tests that they differ."""
        effects, tests = [], []
        for segments, measure in product(segmentations, self.measures):
            axis, sums = segments.axis, self.sums[measure.name, segments.axis]
            cells = sums.cells(len(self.arms), axis.name)
            places = {code: place for place, code in enumerate(sums.levels(axis.name).tolist())}
            codes = [code for code in segments.labels if code in places]
            fits = self._fit(
                [self.sample(measure, cells[places[code]], axis, code) for code in codes]
            )
            for code, fit in zip(codes, fits, strict=True):
                effects += [segments.within(effect, code) for effect in self._effects(fit)]
            tests += heterogeneity(segments.name, self.compared, fits)
        effects = [voided(effect) if effect.column in void else effect for effect in effects]
        tests = [
            replace(test, p_value=None, lift_p_value=None) if test.column in void else test
            for test in tests
        ]
        return with_adjusted_p(effects, benjamini_hochberg), tests

    def by_day(self, days: Sequence[Regression]) -> list[DayReading]:
        """`days` must have been declared to the summary."""
        summary, samples = self.summary, []
        for day in days:
            sums = summary.sums[day.products(summary.pilot, summary.order)]
            cells, look = sums.cells(len(self.arms)), self.looks.get(day.measure.name)
            samples.append(Sample(day.measure, Index(), cells, contrasts=self.contrasts, look=look))
        return [
            DayReading(
                **effect.reading(), metric=effect.metric, arm=effect.arm, day=first, last_day=last
            )
            for fit in self._fit(samples)
            for effect in self._effects(fit)
            for first, last in [fit.sample.measure.days]
        ]

    def sample(
        self, measure: Measure, cells: Moments, axis: Axis = OVERALL, code: int = 0
    ) -> Sample:
        curves = self.curves.get((measure.name, axis.name), {})
        return Sample(
            axis.of(measure),
            self.indexes[measure.name],
            cells,
            is_segment=axis != OVERALL,
            curves=[curves.get((code, arm)) for arm in range(len(self.arms))],
            contrasts=self.contrasts,
            look=self.looks.get(measure.name),
        )

    def _fit(self, samples: Sequence[Sample]) -> list[Fit]:
        return fit_samples(samples, self.summary, self.inference)

    def _effects(self, fit: Fit) -> list[AbEffect]:
        return effects_of(fit, self.compared, self.summary)


def beside_cuped(effects: Sequence[AbEffect], cuped: Sequence[AbEffect]) -> list[AbEffect]:
    if not cuped:
        return list(effects)
    readings = {
        (plain.metric, plain.arm): CupedReading(
            **plain.reading(), method=plain.method, variance_reduction=plain.variance_reduction
        )
        for plain in cuped
    }
    return [replace(effect, cuped=readings.get((effect.metric, effect.arm))) for effect in effects]
