"""How noisy each unit is, and how units of different sizes drift apart without any treatment."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise.stats.arrays import Array, divide
from liftwise.stats.panel.rollout import Rollout, row_means

# The candidates for the ratio of a unit's own variance to the variance that all units have.
_OWN_SHARES = 1 / (1 + np.exp(-np.linspace(-3, 5, 17)))[:, None]
_FEWEST_TO_FIT = 6


@dataclass(frozen=True)
class Noise:
    #: Units x periods on the unit-free scale, without unit, period or treatment effects.
    residuals: Array
    #: The standard deviation of each unit's change, up to a common factor.
    sd: Array
    size: Array
    #: For each period, the residual that goes with one more unit of `size`, among the controls.
    drift: Array


def model_noise(rollout: Rollout, effects: Array) -> Noise:
    """`effects` are cohorts x periods, on the unit-free scale, and are taken out first."""
    paths = rollout.values / rollout.unit_scale[:, None]
    paths -= np.vstack([effects * rollout.after, np.zeros(rollout.periods)])[rollout.group]
    if not rollout.balanced:
        paths -= replace(rollout, values=paths, weights=rollout.mass, proportional=False).trend
    untreated, size = ~rollout.live, _size(rollout)
    paths -= row_means(paths, untreated)[:, None]

    jitter = np.ones(len(paths))
    for _ in range(2):  # noisy units must not lend their noise to quiet ones through the mean
        jitter = _jitter(_centred(paths, 1 / jitter), untreated, size)
    variance = _change_variance(rollout, _filled(_centred(paths, 1 / jitter)), jitter)
    residuals = _filled(_centred(paths, 1 / variance))
    residuals[np.abs(residuals) * rollout.unit_scale[:, None] <= rollout.rounding] = 0
    controls = ~rollout.treated
    drift = _slope(size[controls], residuals[controls], 1 / variance[controls])
    return Noise(residuals, np.sqrt(variance), size, drift)


def _size(rollout: Rollout) -> Array:
    """The log of a unit's weight where weights differ, and otherwise its level before launch."""
    for candidate in (rollout.mass, rollout.level):
        if candidate.min() > 0 and candidate.max() > 1.5 * candidate.min():
            return np.asarray(np.log(candidate))
    return rollout.level


def _centred(paths: Array, weights: Array) -> Array:
    seen = ~np.isnan(paths)
    return np.asarray(paths - divide(weights @ np.where(seen, paths, 0), weights @ seen))


def _filled(paths: Array) -> Array:
    """Gaps take the unit's previous value, or its first: zeros would make it look quiet."""
    seen = ~np.isnan(paths)
    if seen.all():
        return paths
    source = np.where(seen, np.arange(paths.shape[1]), seen.argmax(axis=1)[:, None])
    return np.take_along_axis(paths, np.maximum.accumulate(source, axis=1), axis=1)


def _slope(x: Array, y: Array, weights: Array) -> Array:
    """The weighted least-squares slope of y, or of each of its columns; zero if it has none."""
    if np.count_nonzero(weights) < _FEWEST_TO_FIT or np.ptp(x) <= 1e-9 * np.abs(x).max():
        return np.zeros(y.shape[1:])
    lever = weights * (x - np.average(x, weights=weights))
    return divide(lever @ y, lever @ x, otherwise=0.0)


def _jitter(paths: Array, untreated: Array, size: Array) -> Array:
    """Each unit's variance from one untreated period to the next, relative to the typical one.

    A short history says little, so it is shrunk towards the variance of units of that size, by
    as much as the spread among them can be put down to chance.
    """
    from scipy import special

    steps = np.diff(paths, axis=1) ** 2
    counts = (~np.isnan(steps) & untreated[:, 1:]).sum(axis=1)
    known = counts > 0
    own = np.where(known, row_means(steps, untreated[:, 1:]), 0)
    if np.count_nonzero(own) < _FEWEST_TO_FIT:
        return np.ones(len(paths))
    own = np.maximum(own / np.median(own[own > 0]), 1e-4)
    # Neighbouring steps share a period, so each is worth about two thirds of an observation.
    half_df = np.maximum(counts * 2 / 3 + 1 / 3, 1) / 2
    logs = np.log(own) - special.digamma(half_df) + np.log(half_df)
    chance = special.zeta(2, half_df)
    precision = known / (chance + 0.1)
    expected = _slope(size, logs, precision) * size
    expected += np.average(logs - expected, weights=precision)
    between = max(np.average((logs - expected) ** 2 - chance, weights=precision), 0.02)
    prior = 1 / between + 0.5
    shrunk = (prior * np.exp(expected) + known * half_df * own) / (prior + known * half_df)
    return np.asarray(shrunk / np.median(shrunk))


def _change_variance(rollout: Rollout, residuals: Array, jitter: Array) -> Array:
    """The variance of a unit's change as A + B x jitter, averaged over the likely A : B."""
    live = rollout.after / rollout.after.sum(axis=1, keepdims=True)
    mass = rollout.mass
    sizes = np.bincount(rollout.group, mass)[: len(live)]
    squares = (residuals @ (sizes @ (live - rollout.base_periods) / sizes.sum())) ** 2
    # Taking the effect out took a treated unit's own share of its change with it.
    freedom = 1 - rollout.treated * mass / sizes.sum()
    if not squares.any():
        return np.ones(len(squares))
    shapes = 1 - _OWN_SHARES + _OWN_SHARES * jitter
    scales = (squares / shapes).sum(axis=1, keepdims=True)
    log_likelihood = -(np.log(shapes * scales) @ freedom) / 2
    return np.asarray(
        np.exp(log_likelihood - log_likelihood.max()) @ (shapes * scales / scales.max())
    )
