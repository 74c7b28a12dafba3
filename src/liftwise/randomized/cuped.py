"""CUPED (Deng, Xu, Kohavi and Walker 2013): one covariate index for a metric, by regression.

The regression is blind to the arm, so it cannot absorb any of the effect. Its terms are never
weighted by a unit's rows in the test, which the change may have moved.
"""

from dataclasses import dataclass

import numpy as np

from liftwise import wording
from liftwise.randomized.pilot import Pilot
from liftwise.randomized.requests import OVERALL, Axis, Products
from liftwise.randomized.terms import linear_terms, metric_products
from liftwise.stats.adjustment import pooled_scatter, regression_slopes
from liftwise.stats.arms import DENOMINATOR
from liftwise.stats.arrays import Array, divide
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.tables.units import Feature, Measure

# The cubes of so few terms cost less than a second pass for the cubes of their index.
_MOST_TERMS_CUBED = 2


@dataclass(frozen=True)
class Index:
    """The one covariate that a metric is adjusted with."""

    method: str = "no adjustment"
    sql: str = "0"
    #: Use the theta of all arms together, as CUPED was published.
    is_pooled: bool = False
    #: The moments of (numerator, denominator, index), if they follow from the regression's.
    moments: GroupedMoments | None = None


@dataclass(frozen=True)
class Regression:
    """A metric and the covariates that are to adjust it, if any."""

    measure: Measure
    covariates: tuple[Feature, ...] = ()
    #: Plain CUPED: one pooled theta, and the mean alone for a missing covariate.
    is_plain: bool = False

    def terms(self, pilot: Pilot) -> list[str]:
        terms = [sql for feature in self.covariates for sql in linear_terms(pilot, feature)]
        return terms or ["0"]

    def products(self, pilot: Pilot, order: int, by: Axis = OVERALL) -> Products:
        terms = self.terms(pilot)
        order = order if len(terms) <= _MOST_TERMS_CUBED else 2
        return metric_products(pilot, self.measure, terms, order, by)


def fit_index(regression: Regression, pilot: Pilot, sums: GroupedMoments, order: int) -> Index:
    """From the answer to `regression.products`."""
    terms, names = regression.terms(pilot), [feature.name for feature in regression.covariates]
    if not names:
        return Index(moments=sums)
    method = f"CUPED on {wording.joined(names) if len(names) <= 3 else f'{len(names)} covariates'}"
    if len(terms) == 1:
        return Index(method, terms[0], regression.is_plain, sums)

    cells = sums.cells(sums.code("arm").max() + 1)
    basis = _mean_filling(regression, pilot, cells) if regression.is_plain else np.eye(len(terms))
    slopes = _slopes(cells.project(_keeping_metric(basis))) @ basis
    constant = pilot.dialect.constant
    parts = [
        f"{constant(slope)} * {sql}" for slope, sql in zip(slopes, terms, strict=True) if slope
    ]
    if not parts:
        return Index()
    moments = sums.project(_keeping_metric(slopes[None])) if sums.moments.order == order else None
    return Index(method, f"({' + '.join(parts)})", regression.is_plain, moments)


def _slopes(cells: Moments) -> Array:
    scatter, total = pooled_scatter(cells), cells.total((0, 1))
    squares = np.diagonal(total.products)[DENOMINATOR + 1 :]
    varies = np.append(True, np.diagonal(scatter)[1:] > 1e-11 * squares)
    # In the numerator's units, so that the index is on the scale of the metric's residuals.
    return regression_slopes(scatter * varies * varies[:, None]) * float(total.mean[DENOMINATOR])


def _keeping_metric(combinations: Array) -> Array:
    """The map from (1, numerator, denominator, terms) to (numerator, denominator, combinations)."""
    matrix = np.zeros((2 + len(combinations), 3 + combinations.shape[1]))
    matrix[0, 1] = matrix[1, 2] = 1
    matrix[2:, 3:] = combinations
    return matrix


def _mean_filling(regression: Regression, pilot: Pilot, cells: Moments) -> Array:
    """Combinations of the terms in which a missing number is the mean, with no flag of its own."""
    means = cells.total((0, 1)).mean
    basis, place = np.eye(len(means) - 2), 0
    for feature in regression.covariates:
        if feature.column in pilot.incomplete and not feature.is_category:
            filled, missing = means[2 + place : 4 + place]
            basis[place, place + 1] = divide(filled, 1 - missing, otherwise=0.0)
            basis[place + 1] = 0
        place += len(linear_terms(pilot, feature))
    return basis
