"""Makes controls stand for the treated: stratum by stratum, or doubly robust on covariates.

A unit's `exposure` is what a common movement multiplies: one, or its baseline if proportional.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from liftwise.stats.arrays import Array, divide

_SINGULAR = 1e-11
_NEWTON_STEPS = 50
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
        """Units x periods: each unit's part in that total. Those of the controls sum to zero."""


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
        movement = np.zeros((strata.max() + 1, changes.shape[1]))
        np.add.at(movement, strata, self._in_mean[:, None] * changes)
        # A few controls lie nearer their own mean than they do to the truth.
        kept = 1 - np.bincount(strata, (self._in_mean * pool.exposure) ** 2)[strata]
        stretch = np.where(pool.treated, 1.0, 1 / np.sqrt(np.maximum(kept, 0.25)))
        residuals = changes - pool.exposure[:, None] * movement[strata]
        return np.asarray((self.loads * stretch)[:, None] * residuals)


class DoublyRobust:
    """Sant'Anna and Zhao (2020), for panels, with least squares and a logit.

    A regression on the controls predicts each unit's change. What it leaves is compared between
    the treated and the controls, which are weighted by their odds of being treated. The estimate
    is right if either model is.
    """

    def __init__(self, pool: Pool, covariates: Array) -> None:
        x = np.column_stack([np.ones(len(covariates)), covariates])
        self._control_weights = pool.weights * ~pool.treated
        gram = _gram(x, self._control_weights * pool.exposure)
        self._inverse_gram = _inverse(gram)
        # Nothing predicts a treated unit of a category that no control is in.
        is_predicted = np.abs(x - x @ (self._inverse_gram @ gram)).max(axis=1) < 1e-4
        pool = Pool(pool.treated, pool.weights * is_predicted, pool.exposure)
        self.x, self.pool, self._treated_weights = x, pool, pool.weights * pool.treated

        self._log_odds = _logit(x, pool)
        balancing = self._control_weights
        if self._log_odds is not None:
            balancing = balancing * np.exp(self._log_odds)
        self._exposed = float(self._treated_weights @ pool.exposure)
        self._balancing = balancing * divide(self._exposed, balancing @ pool.exposure, 0.0)
        imbalance = ((self._treated_weights - self._balancing) * pool.exposure) @ x
        self._extrapolating = self._control_weights * (x @ (self._inverse_gram @ imbalance))
        self.loads = self._treated_weights - self._balancing - self._extrapolating

    def shares(self, changes: Array) -> Array:
        x, exposure = self.x, self.pool.exposure[:, None]
        slopes = self._inverse_gram @ ((x.T * self._control_weights) @ changes)
        residuals = changes - exposure * (x @ slopes)
        centred = residuals - exposure * divide(self._balancing @ residuals, self._exposed, 0.0)
        shares = (self._treated_weights - self._balancing)[:, None] * centred
        shares -= self._extrapolating[:, None] * residuals  # from estimating the regression
        if self._log_odds is not None:  # and from estimating the propensities
            propensity, mass = _expit(self._log_odds), self.pool.mass
            information = _gram(x, mass * propensity * (1 - propensity))
            pull = _inverse(information) @ ((x.T * self._balancing) @ centred)
            shares -= (mass * (self.pool.treated - propensity))[:, None] * (x @ pull)
        return np.asarray(shares)


def _logit(x: Array, pool: Pool) -> Array | None:
    """Each unit's log odds of being treated, by Newton's method. None if they cannot be told."""
    treated, mass = pool.treated, divide(pool.mass, pool.mass.sum(), otherwise=0.0)
    share, coefficients = float(mass @ treated), x.shape[1]
    if coefficients == 1 or not 0 < share < 1:
        return None
    if np.count_nonzero(mass[treated]) < _TREATED_PER_COEFFICIENT * coefficients:
        return None

    def loss(log_odds: Array) -> float:
        return float(mass @ (np.logaddexp(0, log_odds) - treated * log_odds))

    log_odds = np.full(len(x), np.log(share / (1 - share)))
    for _ in range(_NEWTON_STEPS):
        propensity = _expit(log_odds)
        score = (mass * (treated - propensity)) @ x
        step = _inverse(_gram(x, mass * propensity * (1 - propensity))) @ score
        move, gain = x @ step, score @ step
        if np.abs(move).max() > 1:  # a long step may overshoot
            before = loss(log_odds)
            while loss(log_odds + move) > before + 1e-12:
                move /= 2
        log_odds = log_odds + move
        if gain < 1e-13 * share:
            break
    if (mass * _expit(log_odds))[~treated].sum() < _SEPARATED * share:
        return None
    return np.asarray(np.minimum(log_odds, 30))


def _expit(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.maximum(log_odds, -700))))


def _gram(x: Array, weights: Array) -> Array:
    return np.asarray((x.T * weights) @ x)


def _inverse(gram: Array) -> Array:
    """Covariates may be collinear, or constant among some units."""
    return np.linalg.pinv(gram, _SINGULAR, hermitian=True)
