"""Effects by time since launch and by cohort, with bands, and the test of the earlier periods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.differences import CURVE_DRAWS
from liftwise.panel.estimators.inference import Measurement
from liftwise.panel.estimators.placebos import Placebos, as_extreme
from liftwise.panel.estimators.protocol import Method
from liftwise.results.did import PreTrend
from liftwise.stats.arrays import Array, divide, root
from liftwise.stats.rules import Student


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


def trace(measurement: Measurement, method: Method, alpha: float) -> EventStudy:
    summaries = Summaries(measurement.comparisons, detailed=True)
    errors = measurement.fitted.errors(summaries, method)
    if isinstance(errors.source, Placebos):
        placebos = errors.source
        se, both = placebos.se, placebos.reaches()
        below, above = (placebos.cutoff(reach, alpha) for reach in both)
        reaches = np.maximum(*both)
    else:
        placebos = _student_draws(errors.source, errors.df, method.seed)
        se = errors.se * (errors.se > measurement.rollout.rounding)
        below = above = se * Student(errors.df).multiplier(alpha)
        reaches = np.abs(placebos.noise)
    events = summaries.events
    largest = divide(reaches[:, events], se[events], otherwise=0.0).max(axis=1)
    wide = np.where(se > 0, se, np.nan) * placebos.cutoff(largest, alpha)
    effects = summaries.effects
    ci = np.stack([effects - below, effects + above], axis=-1)
    band = np.stack([effects - np.fmax(wide, below), effects + np.fmax(wide, above)], axis=-1)
    return EventStudy(summaries, se, ci, band, placebos)


def _student_draws(covariance: Array, df: float, seed: int) -> Placebos:
    """Draws like the multiplier bootstrap's, at a cost that does not grow with the units."""
    rng, shape = np.random.default_rng(seed), (CURVE_DRAWS, len(covariance))
    variances, axes = np.linalg.eigh(covariance)
    noise = rng.standard_normal(shape) @ ((axes * root(variances)) @ axes.T)
    noise *= np.sqrt(df / rng.chisquare(df, shape))  # each column's error is itself estimated
    return Placebos(noise, np.zeros((1, 1)))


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
    slope_p = curve.placebos.share(as_extreme(tested[1:, 0], tested[0, 0]))
    return PreTrend(float(tested[0, 0]), float(p), curve.placebos.smallest_p, float(slope_p))
