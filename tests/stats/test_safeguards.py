"""Each tuned rule of a randomized test, against a hand calculation or a known truth."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import liftwise as lw
from liftwise.randomized.inference import Inference, estimate, moment_order
from liftwise.stats import counts
from liftwise.stats.adjustment import adjust, regression_slopes
from liftwise.stats.estimate import Estimate
from liftwise.stats.power import Outcome, Trial
from liftwise.stats.quantiles import QuantileCurve
from liftwise.stats.rules import SkewCorrected, Student
from liftwise.stats.surrogacy import correction
from studies.calibration.clusters import cluster_p_values
from studies.calibration.populations import Population, cells
from tests.helpers import ab, check, effect, two_arms

Z = stats.norm.ppf(0.975)


def symmetric(count, sd=1.0):
    """Values with mean 0, this standard deviation and no skew."""
    values = stats.norm.ppf((np.arange(count) + 0.5) / count)
    return sd * values / values.std(ddof=1)


def half_width(found):
    return (found.ci[1] - found.ci[0]) / 2


def welch_df(variances, spare):
    return sum(variances) ** 2 / sum(v**2 / df for v, df in zip(variances, spare, strict=True))


@pytest.mark.parametrize(
    ("pooled", "own", "below", "above"),
    [(0.2, 0, 0.2, 0.2), (0.6, 0, 0.3, 0.3), (0.6, 0.5, 0.3, 0.5), (2, 2, 0.3, 0.8)],
)
def test_skew_is_corrected_past_the_safe_cap_only_as_the_arms_show_it(pooled, own, below, above):
    def root(z, k):
        return optimize.brentq(lambda t: t + k * t**2 / 3 + k**2 * t**3 / 27 + k / 6 - z, -9, 9)

    rule = SkewCorrected(Student(), np.asarray(pooled), np.asarray(own))
    assert rule.critical(0.05) == approx((root(-Z, below), root(Z, above)))
    assert rule.pooled_critical(0.05) == approx((-Z if pooled > 0.3 else np.inf, -np.inf))


def test_a_small_arms_theta_is_drawn_to_the_pooled_one_by_its_size_and_the_skew():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=540)
    y = x * np.repeat([1, 3], [500, 40]) + rng.normal(size=540)
    control, new = np.cov(x[:500], y[:500]), np.cov(x[500:], y[500:])
    own, pooled = control / 500 + new / 40, 499 * control + 39 * new
    own, pooled = (matrix[0, 1] / matrix[0, 0] for matrix in (own, pooled))
    effective = 40 / (1 + stats.skew(x) ** 2)
    theta = effect(two_arms(y[:500], y[500:], x=x), covariates="x").details["theta"]
    assert theta == approx(pooled + (own - pooled) * effective / (effective + 20))


def test_a_copy_of_the_metric_adjusts_nothing():
    data = two_arms(10 + symmetric(50), 10.1 + symmetric(50)).assign(x=lambda frame: 2 * frame.y)
    assert effect(data, covariates="x").p_value == approx(effect(data).p_value)


def test_regressions_ignore_a_direction_that_only_rounding_spans():
    rng = np.random.default_rng(0)
    x, noise, dust = rng.normal(size=(3, 100))
    terms, y = np.array([x, x + 1e-7 * dust]), x + noise
    slope = x @ y / (x @ x)
    assert regression_slopes(np.vstack([y, terms]) @ np.vstack([y, terms]).T) == approx(
        [slope / 2] * 2, rel=1e-4
    )
    assert correction(terms @ terms.T, terms @ y, np.eye(2))[0] == approx([slope / 2] * 2, rel=1e-4)


def test_unequal_clusters_widen_the_interval_by_their_leverage():
    sizes = np.array([1, 1, 2, 2, 3, 4, 6, 9, 14, 30.0])
    totals = [sizes * (5 + np.random.default_rng(arm).normal(size=10)) for arm in (0, 1)]
    variances = [
        ((y - sizes * y.sum() / sizes.sum()) ** 2).sum() * 10 / 9 / sizes.sum() ** 2 for y in totals
    ]
    effective = sizes.sum() * (sizes**2).sum() / (sizes**3).sum()
    leverage = 2 / effective - (sizes**2).sum() / sizes.sum() ** 2
    error = np.sqrt(sum(variances) * (1 - 1 / 10) / (1 - leverage))
    critical = stats.t.ppf(0.975, welch_df(variances, [effective + 3 - 1] * 2))
    found = effect(two_arms(*totals, n=np.tile(sizes, 2)), "y/n")
    assert half_width(found) == approx(critical * error)


def drawn(control, treated, sizes, draws):
    return estimate(cells(control, treated, sizes, draws, np.random.default_rng(0)), 0.0, False)


def test_twenty_unequal_clusters_hold_their_level_and_keep_their_power():
    rates = [np.mean(p < 0.05) for p in cluster_p_values(10, 10, 1, (0, 0.95), draws=3000)]
    # A studentized permutation test has about 80% power here.
    assert rates[0] < 0.06
    assert rates[1] > 0.73


def test_the_absolute_interval_covers_a_fall_in_a_few_very_skewed_units():
    values = stats.lognorm(2).ppf((np.arange(5000) + 0.5) / 5000)
    control, new = (Population(values * share, np.ones(5000), 0 * values) for share in (1, 0.5))
    raw = drawn(control, new, (30, 30), 400).raw
    readings = [Inference(0.05).read(raw[draw, 0], raw.estimate[draw, 0]) for draw in range(400)]
    assert np.mean([own.ci[0] < -values.mean() / 2 < own.ci[1] for own in readings]) > 0.92
    assert all((own.ci[0] < 0 < own.ci[1]) == (own.p_value >= 0.05) for own in readings)


@pytest.mark.parametrize(("value", "stretch"), [(1, 1.2), (7, 5)])
def test_one_buyer_an_arm_stretches_the_interval_but_little_for_a_rate(value, stretch):
    arm = value * (np.arange(200) == 0)
    found = effect(two_arms(arm, arm))
    assert half_width(found) == approx(stretch * found.se * stats.t.ppf(0.975, 398))


def test_fitting_theta_on_few_units_costs_two_degrees_of_freedom():
    x = symmetric(10)
    y = 10 + x + x**3
    found = effect(two_arms(y, y + 1, x=np.tile(x, 2)), covariates="x")
    assert half_width(found) == approx(found.se * stats.t.ppf(0.975, 18) * np.sqrt(1 + 2 / 18))


@pytest.mark.parametrize(("small", "large", "is_capped"), [(6, 12, True), (150, 450, False)])
def test_a_small_arm_that_looks_calm_earns_no_degrees_of_freedom(small, large, is_capped):
    found = effect(two_arms(10 + symmetric(large), 10 + symmetric(small, 0.6)))
    variances = [1 / large, (1 if is_capped else 0.36) / small]
    df = welch_df(variances, [large - 1, small - 1])
    assert half_width(found) == approx(found.se * stats.t.ppf(0.975, df))


def test_a_small_arm_far_calmer_than_the_rest_must_convince_the_pooled_test_too():
    control, new = 10 + symmetric(200), 9.6 + symmetric(12, 0.1)
    assert stats.ttest_ind(control, new, equal_var=False).pvalue < 1e-5
    assert effect(two_arms(control, new)).p_value > stats.ttest_ind(control, new).pvalue > 0.05


def test_totals_of_a_slightly_calmer_arm_must_convince_the_pooled_test_too():
    control, new = 10 + symmetric(9000), 9.94 + symmetric(1000, 0.7)
    assert stats.ttest_ind(control, new, equal_var=False).pvalue < 0.05
    totals = [[arm.sum(), (arm**2).sum(), len(arm)] for arm in (control, new)]
    data = pd.DataFrame(totals, columns=["y", "squares", "n"]).assign(arm=["control", "new"])
    found = effect(data, count="n", sum_squares={"y": "squares"})
    assert found.p_value == approx(stats.ttest_ind(control, new).pvalue, rel=0.01)


def test_an_arm_of_zeros_does_not_prove_that_all_buyers_are_lost():
    found = effect(two_arms([1] * 100 + [0] * 900, [0] * 1000))
    g = stats.t.ppf(0.975, 999) ** 2 * (0.09 / 999) / 0.1**2
    assert found.lift_set[0] == approx((-1, g / (1 - g) - 1), rel=1e-4)


def test_a_ratio_that_varies_only_by_rounding_has_no_p_value():
    sizes = np.random.default_rng(0).uniform(1, 9, 600)
    found = effect(two_arms(0.1 * sizes[:300], 0.7 * sizes[300:], n=sizes), "y/n")
    assert (found.estimate, found.p_value) == (approx(0.6), None)


def test_a_small_arm_that_lacks_the_rare_values_does_not_fail_the_balance_check():
    rare = np.r_[np.arange(5000) % 100 == 0, np.zeros(50)]  # 61% of such arms have none
    data = two_arms(symmetric(5000), symmetric(50), x=rare)
    assert check(ab(data, covariates="x"), "covariate_balance").status == "pass"


def test_noise_in_many_hours_is_no_change_of_split():
    rng = np.random.default_rng(0)
    hours = rng.binomial(40, 0.5, (300, 2000))
    assert sum(bool(counts.change_points(np.c_[new, 40 - new])) for new in hours) <= 1


def test_the_delta_method_says_when_fiellers_set_differs():
    noisy, steady = (two_arms(mean + symmetric(100), 2 + symmetric(100)) for mean in (0.6, 2))
    assert "Fieller's set differs" in effect(noisy, interval="delta").note  # g = 0.11
    assert effect(steady, interval="delta").note is None  # g = 0.01


@pytest.mark.parametrize("skew", [-60, -20, 20, 60])
@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_power_rises_with_the_effect_however_skewed_the_metric(skew, alpha):
    trial = Trial(Outcome(10, 1, "shifted", skew=skew), alpha, shares=(0.9, 0.1))
    powers = [trial.power(change, 1000) for change in np.linspace(0.001, 4, 200)]
    assert powers == sorted(powers)
    assert powers[0] < 0.04
    assert powers[-1] > 0.99


def test_a_quantile_among_ties_is_cut_at_their_nearer_side_and_still_has_a_slope():
    curve = QuantileCurve(
        0.5, np.array([1.0, 2, 3]), np.array([0.45, 0.9, 1]), np.r_[0.45, 0.45, 0.1]
    )
    assert 1 < curve.threshold < 2
    assert curve.slope(0.01) == approx(1 / 0.16)  # from 42% to 58% it rises by 1


def test_a_quantile_among_ties_is_not_adjusted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = np.round(5 + x + rng.normal(size=2000))
    found = effect(two_arms(y[:1000], y[1000:], x=x), "median(y)", covariates="x")
    assert (found.method, found.estimate) == ("no adjustment", 0)


@pytest.mark.parametrize(
    ("sizes", "order"), [((5000, 5050), 2), ((5000, 5200), 3), ((900, 900), 3)]
)
def test_cubes_are_summed_for_unequal_or_small_arms(sizes, order):
    assert moment_order(sizes, False, "auto") == order


def test_an_arm_that_is_nearly_one_unit_has_no_p_value():
    sizes = np.tile([1000.0, 1, 1, 1, 1], 2)
    data = two_arms([2000, 1, 3, 2, 4], [3000, 2, 1, 5, 3], n=sizes)
    assert lw.ab(data, arm="arm", metrics="y/n").effects[0].p_value is None


def test_an_index_that_is_the_metric_itself_is_not_used():
    # Subtracting it would leave no effect and no error.
    cov = np.array([[1.0, 0, 1], [0, 1, 0], [1, 0, 1]])
    adjusted, theta = adjust(Estimate(np.array([3.0, 10, 3]), cov), np.array(1.0))
    assert (theta, adjusted.effect, adjusted.se) == (0, 3, 1)
