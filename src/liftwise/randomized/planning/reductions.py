"""How much variance each adjustment would remove, measured on units that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from liftwise.io.session import Session
from liftwise.randomized.adjustment import prepare
from liftwise.randomized.cupac import Cut
from liftwise.randomized.cuped import Regression
from liftwise.randomized.requests import Grouped
from liftwise.randomized.summary import Survey
from liftwise.specs.units import UnitSpec
from liftwise.stats.adjustment import correlation, pooled_scatter, pooled_theta, regression
from liftwise.stats.arrays import divide
from liftwise.stats.moments import Moments
from liftwise.stats.power import Outcome
from liftwise.tables.units import KEY, Measure

_FOLDS = 5
# A covariate that explains more than this is the metric itself, and `ab` would not use it.
_ALL = 1 - 1e-10


@dataclass(frozen=True)
class Adjusted:
    """One metric with one covariate index."""

    method: str
    #: Moments of (numerator, denominator, index), within a cut.
    grouped: Grouped
    #: The share of the index's apparent gain that holds out of fold.
    kept: float = 1.0

    def cells(self, last_code: float = np.inf) -> Moments:
        """The moments (arm, stratum) of the units whose code in the cut is at most this."""
        codes, moments = self.grouped.by_code(1)
        return moments[codes <= last_code, :, :].total(0)

    def reduction(self, last_code: float = np.inf) -> float:
        explained = float(correlation(self.cells(last_code))) ** 2
        return self.kept * explained if explained < _ALL else 0.0

    def applied(self, raw: Outcome, last_code: float) -> Outcome:
        """A rate's formula allows for its skew already."""
        skew = 0.0 if raw.response == "rate" else self._skew(last_code)
        return replace(raw, reduction=self.reduction(last_code), skew=skew)

    def _skew(self, last_code: float) -> float:
        """Of the metric's residuals after adjustment; zero if cubes were not collected."""
        cells = self.cells(last_code)
        if cells.order < 3:
            return 0.0
        top, bottom, _ = cells.total((0, 1)).mean
        theta = float(pooled_theta(cells)[0]) * bottom * bool(self.reduction(last_code))
        left = cells.project(np.array([[0, 1, -top / bottom, -theta]]))
        spread = max(left.scatter.sum() / left.n.sum(), 0)
        return float(
            divide(np.asarray(left.cubes).sum() / left.n.sum(), spread**1.5, otherwise=0.0)
        )


#: By metric.
Adjustments = Mapping[str, Adjusted]


def adjusted(
    session: Session, options: UnitSpec, survey: Survey, cut: Cut, order: int
) -> tuple[Adjustments, Adjustments, tuple[str, ...]]:
    """As `ab` would adjust; beside a learner, with the best single covariate; and any notes."""
    prepared = prepare(session, options, survey, order)
    found, whole, single = prepared.reduce([cut]), {}, {}
    for measure in survey.units.measures:
        name = measure.name
        whole[name] = Adjusted(prepared.indexes[name].method, found[name, cut])
        if options.adjust == "cuped" and whole[name].reduction():
            kept = _held_out_reduction(survey, measure) / whole[name].reduction()
            whole[name] = replace(whole[name], kept=min(kept, 1.0))
        if index := prepared.plain.get(name):
            grouped = survey.reducer.grouped([prepared.block(measure, index)], cut.code)
            single[name] = Adjusted(index.method, grouped[0])
    return whole, single, prepared.notes


def _held_out_reduction(survey: Survey, measure: Measure) -> float:
    """A regression on many covariates flatters itself, so each fold gets the others' slopes."""
    features = tuple(each for each in measure.features if [each.name] != measure.metric.columns)
    if len(features) == 1 and not features[0].is_category:
        return 1.0  # one slope has no room to overfit
    by_rows = measure.metric.form == "rows" and bool(measure.blank_rows)
    block = Regression(measure, features, True, by_rows).block(survey.units, survey.profile, 2)
    scatters = pooled_scatter(survey.reducer.grouped([block], f"{KEY} % {_FOLDS}")[0].by_code(1)[1])
    together = spread = 0.0
    for own in scatters:
        slopes = regression(scatters.sum(0) - own)
        together += slopes @ own[0, 1:]
        spread += slopes @ own[1:, 1:] @ slopes
    return float(divide(max(together, 0) ** 2, spread * scatters[:, 0, 0].sum(), otherwise=0.0))
