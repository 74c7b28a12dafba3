"""One metric's series, and the adjustment that reads a schedule on it most sharply."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from liftwise.errors import InputError
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.randomized.switchbacks.terms import Term, outcome_terms
from liftwise.stats.arrays import Array, divide
from liftwise.stats.series import Nuisance, Regression
from liftwise.tables.blocks import Blocks, Outcome

# Of terms that are only tried, and of those that the design calls for.
_MOST_COLUMNS, _MOST_FIXED_COLUMNS = 1500, 6000
# A term must cut the variance by this much, after a charge for its columns.
_WORTHWHILE = 0.95
_PROMISING = 1.2
# With fewer degrees of freedom, the model that seems sharpest is mostly the luckiest.
_FEWEST_DF = 20
_MOST_AUTOCORRELATION = 0.9
_PILOT_LAGS = 3
# The weight, beside the usual one, of a block that has a numerator and no denominator.
_TRACE = 1e-6


class Series:
    """The blocks that have a value. It keeps what it solves, for placebos to use again."""

    def __init__(
        self, blocks: Blocks, outcome: Outcome, terms: Sequence[Term], leaked: Collection[str] = ()
    ) -> None:
        self.is_known = known = outcome.is_known
        sizes = outcome.sizes[known]
        self.has_gaps_in_sizes = not sizes.all()
        sizes = np.maximum(sizes, _TRACE * sizes.mean() * (sizes == 0))
        self.values, self.weights = outcome.totals[known] / sizes, sizes / sizes.mean()
        self.market, self.period = blocks.market[known], blocks.period[known]
        self.follows = np.append(False, (np.diff(self.market) == 0) & (np.diff(self.period) == 1))
        covariates = {name: own for name, own in outcome.covariates.items() if name not in leaked}
        everywhere = np.full(len(known), outcome.mean)
        everywhere[known] = self.values
        self.terms = [*terms, *outcome_terms(blocks, everywhere, covariates)]
        self._solved: dict[tuple[tuple[Term, ...], float], Nuisance] = {}

    def nuisance(self, terms: tuple[Term, ...], rho: float) -> Nuisance:
        if (terms, rho) not in self._solved:
            matrix = sparse.hstack([term.matrix for term in terms], format="csr")[self.is_known]
            if matrix.shape[1] > _MOST_FIXED_COLUMNS:
                raise InputError(
                    f"Adjusting for {terms[-1].name} would take {matrix.shape[1]:,} columns. Keep "
                    "fewer markets, or a shorter time, with `where`."
                )
            self._solved[terms, rho] = Nuisance(matrix, self.weights, self.follows, rho)
        return self._solved[terms, rho]


@dataclass(frozen=True)
class Model:
    series: Series
    schedule: Schedule
    terms: tuple[Term, ...]
    rho: float = 0.0
    _fits: dict[int, Regression] = field(default_factory=dict, init=False)

    @classmethod
    def fixed(cls, series: Series, schedule: Schedule) -> "Model":
        return cls(series, schedule, tuple(term for term in series.terms if term.is_fixed))

    def regress(self, exposures: Array) -> Regression:
        series = self.series
        nuisance = series.nuisance(self.terms, self.rho)
        return Regression.fit(nuisance, series.values, exposures[series.is_known], self._clusters)

    def with_lags(self, lags: int) -> Regression:
        if lags not in self._fits:
            self._fits[lags] = self.regress(self.schedule.exposures(lags))
        return self._fits[lags]

    @cached_property
    def _clusters(self) -> Array:
        return np.asarray(self.schedule.clusters[self.series.is_known])


def sharpest(series: Series, schedule: Schedule) -> Model:
    """Each term is tried in turn and kept if it helps. They may change the autocorrelation."""
    model = Model.fixed(series, schedule)
    if series.has_gaps_in_sizes:  # such blocks' residuals are huge, and would decide everything
        return model
    lags = next((lags for lags in range(_PILOT_LAGS, 0, -1) if schedule.can_measure(lags)), 0)
    fixed, model = model.terms, _whitened(model, lags)
    most = min(_MOST_COLUMNS, len(series.values))
    for term in series.terms:
        terms = (*model.terms, term)
        has_room = sum(each.matrix.shape[1] for each in terms) <= most
        if has_room and not term.is_fixed and _is_promising(term, model.with_lags(lags), series):
            richer = replace(model, terms=terms)
            model = richer if _cost(richer, lags) < _WORTHWHILE * _cost(model, lags) else model
    return model if model.terms == fixed else _whitened(replace(model, rho=0.0), lags)


def _whitened(plain: Model, lags: int) -> Model:
    rho = _autocorrelation(plain, plain.with_lags(lags).residuals)
    return replace(plain, rho=rho) if rho else plain


def _is_promising(term: Term, fit: Regression, series: Series) -> bool:
    """Whether its columns, one by one, explain more than chance. It spares solving for most."""
    columns = fit.nuisance.whitening @ term.matrix[series.is_known]
    explained = divide((columns.T @ fit.residuals) ** 2, (columns**2).sum(axis=0), otherwise=0.0)
    by_chance = divide(fit.residuals @ fit.residuals, fit.residual_df)
    return bool(explained.mean() > _PROMISING * by_chance)


def _cost(model: Model, lags: int) -> float:
    """The effect's variance, charged for columns so that luck does not choose among models."""
    fit = model.with_lags(lags)
    if fit.residual_df < _FEWEST_DF:
        return np.inf
    charge = math.sqrt(len(fit.residuals) / fit.residual_df)
    return fit.plain_variance(model.schedule.total(1, lags)) * charge


def _autocorrelation(model: Model, residuals: Array) -> float:
    """Of the noise that a schedule's markets have together, to one decimal; 0 if in doubt."""
    series, schedule = model.series, model.schedule
    places = schedule.groups[series.is_known] * 2 * schedule.periods + series.period
    places, merged = np.unique(places, return_inverse=True)
    totals = np.bincount(merged, residuals * np.sqrt(series.weights))
    noise = totals / np.sqrt(np.bincount(merged, series.weights))
    follows = np.diff(places) == 1
    now, before = noise[1:][follows], noise[:-1][follows]
    rho = float(divide(now @ before, (now @ now + before @ before) / 2, otherwise=0.0))
    return min(round(rho, 1), _MOST_AUTOCORRELATION) if rho * np.sqrt(len(now)) > 2 else 0.0
