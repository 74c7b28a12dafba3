"""Effects by time since launch and by cohort, with bands, and the test of the earlier periods."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftwise.panel.estimators.analytic import clustered_covariance
from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.inference import (
    MANY,
    Measurement,
    Method,
    clustered_df,
    draw_placebos,
    fewest,
)
from liftwise.panel.estimators.placebos import Placebos, as_extreme
from liftwise.results.did import PreTrend
from liftwise.stats.arrays import Array, divide, root
from liftwise.stats.rules import Student

_DRAWS = 1999


@dataclass(frozen=True)
class EventStudy:
    """Arrays run over the columns of `summaries`; intervals have their two ends last."""

    summaries: Summaries
    se: Array
    ci: Array
    #: Covers every time since launch at once.
    band: Array
    placebos: Placebos

    @cached_property
    def measured(self) -> Array:
        """Columns with a comparison, other than a period that is its own baseline."""
        comparisons = self.summaries.comparisons
        return np.asarray(self.summaries.average(comparisons.rollout.base_periods < 1) > 0)


def has_many_in_each_cohort(measurement: Measurement) -> bool:
    rollout = measurement.rollout
    return not measurement.synthetic and round(fewest(rollout, rollout.members), 6) >= MANY


def trace(measurement: Measurement, method: Method, alpha: float, *, clustered: bool) -> EventStudy:
    summaries = Summaries(measurement.comparisons, detailed=True)
    if clustered:
        df = clustered_df(measurement.rollout, method)
        placebos, se = _student_draws(clustered_covariance(summaries), df, method.seed)
        se = se * (se > measurement.rollout.rounding)
        below = above = se * Student(df).multiplier(alpha)
        reaches = np.abs(placebos.noise)
    else:
        fit = measurement.synthetic
        drawing = method if fit else replace(method, draws=_DRAWS)
        placebos = draw_placebos(summaries, "size-aware", fit, drawing)
        se, both = placebos.se, placebos.reaches()
        below, above = (placebos.cutoff(reach, alpha) for reach in both)
        reaches = np.maximum(*both)
    events = summaries.events
    largest = divide(reaches[:, events], se[events], otherwise=0.0).max(axis=1)
    wide = np.where(se > 0, se, np.nan) * placebos.cutoff(largest, alpha)
    effects = summaries.effects
    ci = np.stack([effects - below, effects + above], axis=-1)
    band = np.stack([effects - np.fmax(wide, below), effects + np.fmax(wide, above)], axis=-1)
    return EventStudy(summaries, se, ci, band, placebos)


def _student_draws(covariance: Array, df: float, seed: int) -> tuple[Placebos, Array]:
    """Draws like the multiplier bootstrap's, at a cost that does not grow with the units."""
    rng, shape = np.random.default_rng(seed), (_DRAWS, len(covariance))
    variances, axes = np.linalg.eigh(covariance)
    noise = rng.standard_normal(shape) @ ((axes * root(variances)) @ axes.T)
    noise *= np.sqrt(df / rng.chisquare(df, shape))  # each column's error is itself estimated
    return Placebos(noise, np.zeros((1, 1))), root(np.diag(covariance))


def pre_trend(curve: EventStudy) -> PreTrend | None:
    """The largest standardised gap before launch, or the slope through them, against placebos."""
    summaries = curve.summaries
    events = summaries.events
    before = (summaries.event_times < 0) & (summaries.weight[events] > 0)
    if before.sum() < 2:
        return None
    times, weights = summaries.event_times[before], summaries.weight[events][before]
    lever = weights * (times - np.average(times, weights=weights))
    gaps = np.vstack([summaries.effects, curve.placebos.noise])[:, events][:, before]
    tested = np.column_stack([gaps @ lever / (lever @ times), gaps])
    rounding = summaries.comparisons.rollout.rounding
    tested[np.abs(tested) <= rounding] = 0
    sd = np.maximum(root((tested[1:] ** 2).mean(axis=0)), rounding)
    scores = divide(np.abs(tested), sd, otherwise=0.0)
    # A steady trend is the likeliest fault, so the slope gets half of the test however many
    # periods there are.
    both = np.column_stack([scores[:, 0], scores[:, 1:].max(axis=1)])
    largest = divide(both, np.quantile(both[1:], 0.95, axis=0) + 1e-9).max(axis=1)
    p = curve.placebos.share(as_extreme(largest[1:], largest[0]))
    return PreTrend(float(tested[0, 0]), float(p), curve.placebos.smallest_p)
