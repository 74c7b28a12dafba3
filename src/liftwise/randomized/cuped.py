"""Collapses a metric's covariates into one index by regression, blind to the arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise import wording
from liftwise.randomized.pilot import Profile
from liftwise.randomized.requests import Block, Grouped
from liftwise.randomized.summary import Survey
from liftwise.randomized.terms import linear_terms, metric_block
from liftwise.stats.adjustment import pooled_scatter, regression
from liftwise.stats.arms import DENOMINATOR
from liftwise.stats.arrays import Array, divide
from liftwise.stats.moments import Moments
from liftwise.tables.units import Feature, Measure, UnitTable


@dataclass(frozen=True)
class Index:
    """The one covariate that a metric is adjusted with."""

    method: str = "no adjustment"
    sql: str = "0"
    #: Use the theta of all arms together, as CUPED was published.
    is_pooled: bool = False


@dataclass(frozen=True)
class Regression:
    """A request for a linear index."""

    measure: Measure
    features: tuple[Feature, ...]
    #: Plain CUPED: one pooled theta, and the mean alone for a missing covariate.
    is_plain: bool
    #: Weigh a cluster's covariates by its rows, as the metric does its values.
    by_rows: bool = False

    def terms(self, units: UnitTable, profile: Profile) -> list[str]:
        terms = [sql for each in self.features for sql in linear_terms(units, profile, each)]
        rows = self.measure.denominator
        return [*(f"({rows} * {sql})" for sql in terms), str(rows)] if self.by_rows else terms

    def block(self, units: UnitTable, profile: Profile, order: int) -> Block:
        """A single term is its own index, so its block is the one that inference reads."""
        terms = self.terms(units, profile)
        return metric_block(profile, self.measure, terms, order if len(terms) == 1 else 2)


def linear_indexes(survey: Survey, requests: Sequence[Regression], order: int) -> list[Index]:
    blocks = [request.block(survey.units, survey.profile, order) for request in requests]
    found = survey.reducer.grouped(blocks)
    return [_index(survey, *pair) for pair in zip(requests, found, strict=True)]


def _index(survey: Survey, request: Regression, grouped: Grouped) -> Index:
    profile, terms = survey.profile, request.terms(survey.units, survey.profile)
    names = [feature.name for feature in request.features]
    method = f"CUPED on {wording.joined(names) if len(names) <= 3 else f'{len(names)} covariates'}"
    if len(terms) == 1:
        return Index(method, terms[0], request.is_plain)

    cells = grouped.cells(len(survey.units.arms))
    basis = _mean_filling(survey, request, cells) if request.is_plain else np.eye(len(terms))
    slopes = _slopes(cells.project(_keeping_metric(basis))) @ basis
    parts = [
        f"{profile.dialect.constant(b)} * {sql}" for b, sql in zip(slopes, terms, strict=True) if b
    ]
    if not parts:
        return Index()
    index = Index(method, f"({' + '.join(parts)})", request.is_plain)
    # The index's moments follow from its terms', which saves a pass.
    projected = Grouped(grouped.codes, grouped.moments.project(_keeping_metric(slopes[None])))
    survey.reducer.remember(metric_block(profile, request.measure, [index.sql]), projected)
    return index


def _slopes(cells: Moments) -> Array:
    scatter = pooled_scatter(cells)
    raw = np.diagonal(cells.total((0, 1)).products)[DENOMINATOR + 1 :]
    varies = np.append(True, np.diagonal(scatter)[1:] > 1e-11 * raw)
    # In the numerator's units, so that the index is on the scale of the metric's residuals.
    scale = float(cells.total((0, 1)).mean[DENOMINATOR])
    return regression(scatter * varies * varies[:, None]) * scale


def _keeping_metric(combinations: Array) -> Array:
    """The map from (1, numerator, denominator, terms) to (numerator, denominator, combinations)."""
    matrix = np.zeros((2 + len(combinations), 3 + combinations.shape[1]))
    matrix[0, 1] = matrix[1, 2] = 1
    matrix[2:, 3:] = combinations
    return matrix


def _mean_filling(survey: Survey, request: Regression, cells: Moments) -> Array:
    """Combinations of the terms in which a missing number is the mean, with no flag of its own."""
    means = cells.total((0, 1)).mean
    basis, place = np.eye(len(means) - 2), 0
    everyone = means[DENOMINATOR] if request.by_rows else 1.0
    for feature in request.features:
        if feature.column in survey.profile.incomplete and not feature.is_category:
            filled, missing = means[2 + place : 4 + place]
            basis[place, place + 1] = divide(filled, everyone - missing, otherwise=0.0)
            basis[place + 1] = 0
        place += len(linear_terms(survey.units, survey.profile, feature))
    return basis
