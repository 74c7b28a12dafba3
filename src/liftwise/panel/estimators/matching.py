"""Makes controls stand for the treated: stratum by stratum, or doubly robust on covariates.

A unit's `exposure` is what a common movement multiplies: one, or its baseline if proportional.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from liftwise.panel.estimators.traits import totals_by
from liftwise.stats.arrays import Array, divide

_SINGULAR = 1e-11
_NEWTON_STEPS = 50
#: Log odds beyond which nothing changes but the risk of overflow.
_CERTAIN = 100.0
#: With fewer treated units than this for each coefficient, propensities are mostly noise.
_TREATED_PER_COEFFICIENT = 2
#: The controls' expected number of treated units, over the real one, that shows no overlap.
_SEPARATED = 1e-3


@dataclass(frozen=True)
class Pool:
    """One cohort and its controls."""

    treated: Array
    weights: Array
    exposure: Array

    @property
    def mass(self) -> Array:
        return np.asarray(self.weights * np.maximum(self.exposure, 0))


class Match(Protocol):
    @property
    def loads(self) -> Array:
        """The effect, times the treated units' weight, is these times the units' changes.

        A treated unit that no control can stand for has none.
        """

    def shares(self, changes: Array) -> Array:
        """Periods x units: each unit's part in that total. Those of the controls sum to zero."""


class Stratified:
    """Each treated unit against the controls of its own stratum."""

    def __init__(self, pool: Pool, strata: Array) -> None:
        self.pool, self.strata = pool, strata
        exposed = pool.weights * pool.exposure
        treated = np.bincount(strata, exposed * pool.treated)[strata]
        control = np.bincount(strata, exposed * ~pool.treated)[strata]
        self._in_mean = divide(pool.weights * ~pool.treated, control, otherwise=0.0) * (control > 0)
        self.loads = np.where(pool.treated, pool.weights * (control > 0), -treated * self._in_mean)

    def shares(self, changes: Array) -> Array:
        strata, pool = self.strata, self.pool
        movement = totals_by(strata, (self._in_mean * changes).T).T
        # A few controls lie nearer their own mean than they do to the truth.
        kept = 1 - np.bincount(strata, (self._in_mean * pool.exposure) ** 2)[strata]
        stretch = np.where(pool.treated, 1.0, 1 / np.sqrt(np.maximum(kept, 0.25)))
        return np.asarray(self.loads * stretch * (changes - pool.exposure * movement[:, strata]))


class DoublyRobust:
    """Sant'Anna and Zhao (2020), for panels, with least squares and a logit.

    A regression on the controls predicts each unit's change. What it leaves is compared between
    the treated and the controls, which are weighted by their odds of being treated. The estimate
    is right if either model is.
    """

    def __init__(self, pool: Pool, x: Array) -> None:
        """`x` is regressors x units, with a row of ones."""
        self._control_weights = pool.weights * ~pool.treated
        gram = _gram(x, self._control_weights * pool.exposure)
        self._inverse_gram = _inverse(gram)
        unknown = np.eye(len(x)) - self._inverse_gram @ gram
        if np.trace(unknown) > 0.5:  # nothing predicts a unit of a category that no control is in
            pool = replace(pool, weights=pool.weights * (np.abs(unknown @ x).max(axis=0) < 1e-4))
        self.x, self.pool, self._treated_weights = x, pool, pool.weights * pool.treated

        self._odds = _odds(x, pool)
        balancing = self._control_weights * (1.0 if self._odds is None else self._odds)
        self._exposed = float(self._treated_weights @ pool.exposure)
        self._balancing = balancing * divide(self._exposed, balancing @ pool.exposure, 0.0)
        imbalance = x @ ((self._treated_weights - self._balancing) * pool.exposure)
        self._extrapolating = self._control_weights * (imbalance @ self._inverse_gram @ x)
        self.loads = self._treated_weights - self._balancing - self._extrapolating

    def shares(self, changes: Array) -> Array:
        x, exposure = self.x, self.pool.exposure
        slopes = changes @ (x * self._control_weights).T @ self._inverse_gram
        residuals = changes - exposure * (slopes @ x)
        left_over = divide(residuals @ self._balancing, self._exposed, otherwise=0.0)
        centred = residuals - np.outer(left_over, exposure)
        shares = (self._treated_weights - self._balancing) * centred
        shares -= self._extrapolating * residuals  # from estimating the regression
        if self._odds is not None:  # and from estimating the propensities
            propensity, mass = self._odds / (1 + self._odds), self.pool.mass
            information = _gram(x, mass * propensity * (1 - propensity))
            pull = centred @ (x * self._balancing).T @ _inverse(information)
            shares -= pull @ (x * (mass * (self.pool.treated - propensity)))
        return np.asarray(shares)


def _odds(x: Array, pool: Pool) -> Array | None:
    """Each unit's odds of being treated, by a logit and Newton's method. None if it cannot tell."""
    treated, mass = pool.treated, divide(pool.mass, pool.mass.sum(), otherwise=0.0)
    share = float(mass @ treated)
    if len(x) == 1 or not 0 < share < 1:
        return None
    if np.count_nonzero(mass * treated) < _TREATED_PER_COEFFICIENT * len(x):
        return None

    def loss(log_odds: Array) -> float:
        return float(mass @ (np.log1p(_exp(log_odds)) - treated * np.minimum(log_odds, _CERTAIN)))

    log_odds = np.full(len(mass), np.log(share / (1 - share)))
    for _ in range(_NEWTON_STEPS):
        propensity = 1 / (1 + _exp(-log_odds))
        score = x @ (mass * (treated - propensity))
        step = _inverse(_gram(x, mass * propensity * (1 - propensity))) @ score
        move, gain = step @ x, score @ step
        if np.abs(move).max() > 1:  # a long step may overshoot
            before = loss(log_odds)
            while loss(log_odds + move) > before + 1e-12:
                move /= 2
        log_odds = log_odds + move
        if gain < 1e-10 * share:  # the error after a step is the square of that before it
            break
    odds = _exp(log_odds)
    return None if (mass * ~treated) @ (odds / (1 + odds)) < _SEPARATED * share else odds


def _exp(log_odds: Array) -> Array:
    return np.asarray(np.exp(np.minimum(log_odds, _CERTAIN)))


def _gram(x: Array, weights: Array) -> Array:
    return np.asarray((x * weights) @ x.T)


def _inverse(gram: Array) -> Array:
    """The pseudo-inverse, since covariates may be collinear, or constant among some units."""
    sizes, axes = np.linalg.eigh(gram)
    kept = np.abs(sizes) > _SINGULAR * np.abs(sizes).max()
    return np.asarray(axes[:, kept] / sizes[kept] @ axes[:, kept].T)
