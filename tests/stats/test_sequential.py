"""The bounds of a monitored test, against Brownian motion integrated on a grid."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from liftwise.stats.sequential import (
    Look,
    Sequential,
    chance_of_crossing,
    final_bound,
    power_over_looks,
)


def bounds(shares, alpha=0.05, level=None, **look):
    """The sizes of the lower and the upper bound, at each share of the plan."""
    rules = [Sequential(np.inf, Look(share, **look), alpha) for share in shares]
    return np.abs([rule.critical(level or alpha) for rule in rules]).T


def chance_of_ever_reaching(bound, step):
    """With no effect, z is an Ornstein-Uhlenbeck process in log t, here in steps of `step`."""
    z, width = np.linspace(-6, 7, 200, retstep=True)
    kept = np.exp(-step / 2)
    variance = 1 - kept**2
    moves = width * stats.norm.pdf(z[:, None], kept * z, np.sqrt(variance))
    density = width * stats.norm.pdf(z)
    for before, after in pairwise(bound):
        gaps = np.outer(np.maximum(after - z, 0), np.maximum(before - z, 0))
        density = (moves * -np.expm1(-2 * kept * gaps / variance)) @ density  # nor between steps
    return 1 - density.sum()


@pytest.mark.parametrize(
    ("alpha", "level"), [(0.05, 0.05), (0.05, 0.005), (0.01, 0.01), (0.2, 0.2)]
)
def test_each_side_keeps_its_level_under_constant_watch_for_ever(alpha, level):
    step = np.log(2) / 10
    shares = np.exp(step * np.arange(-70, 100))  # from 1% of the plan to 950 times it
    for bound in bounds(shares, alpha, level):
        assert 0.85 < chance_of_ever_reaching(bound, step) / (level / 2) <= 1


def test_harm_is_never_held_to_more_than_the_normal_mixture():
    shares = np.linspace(0.01, 2, 60)
    u = 8.212 * shares  # Waudby-Smith et al.'s tuning at 5%
    mixture = np.sqrt((1 + 1 / u) * np.log((1 + u) / 0.05**2))
    assert (bounds(shares)[0] <= mixture + 1e-4).all()
    assert (bounds(shares, direction=-1)[1] <= mixture + 1e-4).all()
    assert bounds(shares, is_growing=True) == approx(np.array([mixture, mixture]), abs=1e-3)


def test_an_interval_goes_on_shrinking_through_an_overrun():
    shares = np.array([1, 10, 100])
    half_widths = bounds(shares) / np.sqrt(shares)
    assert (half_widths[:, 1:] < 0.6 * half_widths[:, :-1]).all()


@pytest.mark.parametrize("looks", [1, 4, 28])
def test_power_over_looks_matches_simulated_walks(looks):
    shares, bound = np.arange(1, looks + 1) / looks, final_bound(0.05)
    steps = np.random.default_rng(0).normal(2.8 / looks, looks**-0.5, (40_000, looks))
    found = (steps.cumsum(1) / np.sqrt(shares) >= bounds(shares)[1]).any(1)
    power = power_over_looks(stats.norm.cdf(2.8 - bound), bound, looks)
    assert power == approx(found.mean(), abs=0.007)


def test_the_chance_of_crossing_is_that_of_effects_from_a_wide_prior():
    rng = np.random.default_rng(0)
    effects = rng.uniform(-8, 12, 400_000)
    today = rng.normal(0.4 * effects, 0.4**0.5)
    final = today + rng.normal(0.6 * effects, 0.6**0.5)
    alike = np.abs(today / 0.4**0.5 - 1) < 0.1
    assert chance_of_crossing(1, 0.4, 2.35) == approx(np.mean(final[alike] > 2.35), abs=0.015)
