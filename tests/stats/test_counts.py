import numpy as np
from pytest import approx
from scipy import stats

from liftwise.stats import counts
from liftwise.stats.multiple import benjamini_hochberg, holm


def test_holm_by_hand():
    assert holm([0.04, np.nan, 0.01, 0.03]) == approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_benjamini_hochberg_matches_scipy():
    p = np.random.default_rng(0).random(30) ** 3
    assert benjamini_hochberg(p) == approx(stats.false_discovery_control(p))


def test_a_tiny_arm_gets_the_exact_sample_ratio_test():
    found = counts.sample_ratio_p(np.array([96, 4]), np.array([99, 1]))
    assert found == approx(2 * stats.binom.sf(3, 100, 0.01))


def test_shares_differ_matches_scipy():
    table = np.array([[30, 50], [45, 40], [20, 70]])
    assert counts.shares_differ_p(table) == approx(stats.chi2_contingency(table).pvalue)


def test_change_points_are_found_where_planted_and_nowhere_else():
    rng = np.random.default_rng(1)
    treated = rng.binomial(1000, np.repeat([0.05, 0.2, 0.5], [30, 40, 50]))
    assert counts.change_points(np.column_stack([1000 - treated, treated])) == [30, 70]
    steady = (rng.multinomial(20, [0.9, 0.1], 300) for _ in range(300))
    assert sum(bool(counts.change_points(each)) for each in steady) <= 1


def test_two_effects_differ_as_welchs_t_says():
    found = counts.effects_differ_p(np.array([1.0, 2]), np.array([0.3, 0.4]), np.array([9, 19]))
    expected = stats.ttest_ind_from_stats(
        1, 0.3 * 10**0.5, 10, 2, 0.4 * 20**0.5, 20, equal_var=False
    )
    assert found == approx(expected.pvalue)
