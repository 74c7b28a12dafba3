"""How much variance each adjustment would remove, measured on units that it was not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from liftwise.io.session import Session
from liftwise.randomized.adjustment import AdjustedSums, Adjustments, fit_adjustments, sum_adjusted
from liftwise.randomized.covariates import as_specified
from liftwise.randomized.cuped import Regression
from liftwise.randomized.leaks import find_leaks
from liftwise.randomized.requests import Axis, random_buckets, sum_products
from liftwise.randomized.summary import Summary
from liftwise.results import Check
from liftwise.specs.units import UnitSpec
from liftwise.stats.adjustment import correlation, pooled_scatter, pooled_theta, regression_slopes
from liftwise.stats.arrays import divide
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.stats.power import Outcome
from liftwise.tables.units import KEY, UnitTable

#: Up to this many units, a simulation draws each on its own.
BUCKETS = 1 << 15
_FOLDS = 5
# A covariate that explains more than this is the metric itself, and `ab` would not use it.
_ALL = 1 - 1e-10


@dataclass(frozen=True)
class Adjusted:
    """One metric with one covariate index."""

    method: str
    #: Moments of (numerator, denominator, index), by the week in which a unit entered.
    by_week: GroupedMoments
    #: Use the theta of all arms together.
    is_pooled: bool
    #: Sums the units that entered up to some week in random buckets, for a simulation.
    buckets: Callable[[float], GroupedMoments]
    #: The share of the index's apparent gain that holds out of fold.
    kept: float = 1.0

    def cells(self, last_week: float = np.inf) -> Moments:
        """The moments (arm, stratum) of the units that entered no later than this week."""
        weeks, cells = self.by_week.levels("week"), self.by_week.cells(1, "week")
        return cells[weeks <= last_week, :, :].total(0)

    def reduction(self, last_week: float = np.inf) -> float:
        explained = float(correlation(self.cells(last_week))) ** 2
        return self.kept * explained if explained < _ALL else 0.0

    def applied(self, raw: Outcome, last_week: float) -> Outcome:
        """A rate's formula allows for its skew already."""
        skew = 0.0 if raw.response == "rate" else self._skew(last_week)
        return replace(raw, reduction=self.reduction(last_week), skew=skew)

    def _skew(self, last_week: float) -> float:
        """Of the metric's residuals after adjustment; zero if cubes were not collected."""
        cells = self.cells(last_week)
        if cells.order < 3:
            return 0.0
        top, bottom, _ = cells.total((0, 1)).mean
        theta = float(pooled_theta(cells)[0]) * bottom if self.reduction(last_week) else 0.0
        left = cells.project(np.array([[0, 1, -top / bottom, -theta]]))
        spread = max(left.scatter.sum() / left.n.sum(), 0)
        return float(
            divide(np.asarray(left.cubes).sum() / left.n.sum(), spread**1.5, otherwise=0.0)
        )


@dataclass(frozen=True)
class Reductions:
    """By metric: adjusted as `ab` would and, beside a learner, by the best single covariate."""

    whole: Mapping[str, Adjusted]
    single: Mapping[str, Adjusted]
    notes: Sequence[str]
    #: Of covariates that give the outcome away.
    checks: Sequence[Check]


def measure_reductions(
    session: Session, options: UnitSpec, units: UnitTable, summary: Summary, weeks: Axis
) -> Reductions:
    fitted, axis = fit_adjustments(session, options, units, summary), random_buckets(units, BUCKETS)
    fitted_sums = sum_adjusted(units, summary, fitted, [weeks])
    leaks = find_leaks(units, summary.pilot, fitted, fitted_sums, weeks)

    def summed(adjustments: Adjustments, sums: AdjustedSums) -> dict[str, Adjusted]:
        sums = leaks.removed_from(sums)

        @cache
        def bucketed(last_week: float) -> AdjustedSums:
            early = units.where(f"{weeks.sql} <= {last_week}") if last_week < np.inf else units
            return leaks.removed_from(
                sum_adjusted(early, replace(summary, order=3), adjustments, [axis])
            )

        def buckets(name: str, last_week: float) -> GroupedMoments:
            return bucketed(last_week)[name, axis]

        return {
            name: Adjusted(index.method, sums[name, weeks], index.is_pooled, partial(buckets, name))
            for name, index in adjustments.indexes.items()
        }

    whole, single = summed(fitted, fitted_sums), Adjustments(fitted.single)
    for measure in units.measures if options.adjust == "cuped" else ():
        if apparent := whole[measure.name].reduction():
            held_out = _held_out_reduction(units, summary, as_specified(measure, options))
            whole[measure.name] = replace(whole[measure.name], kept=min(held_out / apparent, 1.0))
    singles = summed(single, sum_adjusted(units, summary, single, [weeks]))
    return Reductions(whole, singles, fitted.notes, leaks.beside([]))


def _held_out_reduction(units: UnitTable, summary: Summary, regression: Regression) -> float:
    """A regression on many covariates flatters itself, so each fold gets the others' slopes."""
    if len(regression.covariates) == 1 and not regression.covariates[0].is_category:
        return 1.0  # one slope has no room to overfit
    request = regression.products(summary.pilot, 2, Axis("fold", f"{KEY} % {_FOLDS}"))
    scatters = pooled_scatter(sum_products(units, [request])[request].cells(1, "fold"))
    together = spread = 0.0
    for own in scatters:
        slopes = regression_slopes(scatters.sum(0) - own)
        together += slopes @ own[0, 1:]
        spread += slopes @ own[1:, 1:] @ slopes
    return float(divide(max(together, 0) ** 2, spread * scatters[:, 0, 0].sum(), otherwise=0.0))
