import numpy as np
from pytest import approx
from scipy import stats

from liftwise.stats.pooling import pool


def test_independent_estimates_get_inverse_variance_weights_and_cochrans_q():
    pooled = pool(np.array([1.0, 1.5]), np.diag([1.0, 4.0]))
    assert pooled.weights == approx([0.8, 0.2])
    assert pooled.mean_p == approx(2 * stats.norm.sf(1.1 / np.sqrt(0.8)))
    assert (pooled.spread, pooled.spread_p) == approx((0, stats.chi2(1).sf(0.25 / 5)))


def test_the_spread_of_a_few_estimates_is_seldom_understated():
    values = np.random.default_rng(0).normal(0, np.sqrt(1 + 4), (150, 4))
    spreads = np.array([pool(own, np.eye(4)).spread for own in values])
    assert np.mean(spreads > 4) == approx(0.65, abs=0.1)
