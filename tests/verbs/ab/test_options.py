"""Each option against a hand calculation or a simulation with a known truth."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import LinearRegression

import liftwise as lw
from tests.helpers import ab, check, effect, numbers, two_arms, users


def test_cuped_with_several_covariates_is_the_pooled_regression():
    data = users().assign(z=lambda d: d.x**2, g=lambda d: np.array(list("abc"))[d.user_id % 3])
    design = np.column_stack([data.x, data.z, pd.get_dummies(data.g)])
    residual = data.y - design @ np.linalg.lstsq(design, data.y, rcond=None)[0]
    expected = stats.ttest_ind(
        *(residual[data.arm == a] for a in ("new", "control")), equal_var=False
    )
    options = {"covariates": ["x", "z", "g", "twice"], "adjust": "cuped", "interval": "fieller"}
    assert effect(data.assign(twice=2 * data.x), **options).p_value == approx(expected.pvalue)


def test_auto_is_not_worse_than_nothing_when_slopes_differ_at_90_10():
    data = users(20_000, treated=0.1)
    data["y"] -= np.where(data.arm == "new", 2.4 * data.x, 0)
    assert effect(data, covariates="x", adjust="cuped").variance_reduction < -0.5
    assert effect(data, covariates="x").variance_reduction > -0.005


def test_cupac_learns_what_cuped_cannot_and_shows_both():
    data = users(10_000).assign(y=lambda d: d.y + 4 * d.x**2, noise=lambda d: d.user_id % 11)
    found = effect(data, covariates=["x", "noise"])
    # By hand: the variance is 2.4^2 from x, 2 * 4^2 from its square, and 1.8^2 of noise.
    assert found.variance_reduction == approx(1 - 3.24 / 41, abs=0.03)
    assert found.details["cuped"]["variance_reduction"] == approx(5.76 / 41, abs=0.04)
    assert found.details["equivalent_units"] == round(10_000 / (1 - found.variance_reduction))


@pytest.mark.parametrize("options", [{"model": LinearRegression()}, {"history": users(seed=9)}])
def test_cupac_takes_a_model_or_an_earlier_period(options):
    found = effect(users(lift=0.1), covariates="x", **options)
    assert found.method.startswith("CUPAC")
    assert found.variance_reduction == approx(0.64, abs=0.03)


def test_covariates_can_be_given_for_each_metric():
    found = ab(users().assign(z=lambda d: d.y), ["y", "z"], covariates={"z": ["x"]}).effects
    assert [each.variance_reduction for each in found] == [0, approx(0.64, abs=0.03)]


def test_clusters_of_unequal_size_get_the_reduction_that_their_covariates_alone_allow():
    data = users(6000)
    rows = data.loc[data.index.repeat(np.random.default_rng(1).geometric(0.3, len(data)))]
    # By hand: 0.64 E(rows)^2 / E(rows^2), which for a geometric count is 0.64 / (2 - 0.3).
    found = effect(rows, unit="user_id", covariates="x")
    assert found.variance_reduction == approx(0.64 / 1.7, abs=0.04)


def test_when_treatment_adds_rows_the_adjustment_keeps_their_effect():
    data = users(6000)
    rows = data.loc[data.index.repeat(1 + 3 * ((data.arm == "new") & (data.x > 0)))]
    # By hand: four fifths of the new arm's rows have x > 0, where x averages 0.798.
    assert effect(rows, unit="user_id", covariates="x").estimate == approx(
        2.4 * 0.6 * 0.798, abs=0.2
    )


def test_aggregates_are_taken_for_each_unit():
    rows = pd.DataFrame(
        {"u": list("aabccd"), "arm": ["control"] * 3 + ["new"] * 3, "y": [1, 3, 8, 2, 2, 11]}
    )
    metrics = ["y", "sum(y)", "sum(y)/count(*)", "avg(y)", "max(y) > 4", "y/2*100", "y/y*100"]
    readout = ab(rows, metrics, unit="u")
    assert [each.baseline for each in readout.effects] == approx([4, 6, 4, 5, 0.5, 200, 100])


def test_arms_are_corrected_for_and_the_best_arm_leads():
    data = pd.concat(
        [users(lift=0.03), users(seed=1, lift=0.1).query("arm == 'new'").assign(arm="best")]
    )
    readout = ab(data.drop(columns="user_id"))
    best, new = readout.effects
    assert best.p_adjusted == approx(2 * best.p_value)
    assert new.p_value < new.p_adjusted < 2 * new.p_value  # less strict than Bonferroni
    assert '"best"' in readout.verdict.reason


def test_the_verdict_follows_the_primary_metric_and_its_direction():
    data = users(lift=0.1)
    assert ab(data, ["x", "y"], primary="y").verdict.decision == "ship"
    assert ab(data, lower_is_better="y").verdict.decision == "reject"
    assert "rule out" in ab(data, ["x=x + 10", "y"]).verdict.reason
    assert "harmed cost" in ab(data, ["y", "cost=y"], lower_is_better="cost").verdict.reason


def test_chance_among_many_metrics_is_not_called_harm():
    noise = np.random.default_rng(0).normal(10, 1, (4000, 100))
    data = pd.concat([users(lift=0.1), pd.DataFrame(noise).add_prefix("m")], axis=1)
    readout = ab(data, ["y", *list(data)[4:]])
    assert any(each.p_value < 0.05 and each.estimate < 0 for each in readout.effects)
    assert "harmed" not in readout.verdict.reason


@pytest.mark.parametrize(
    ("loss", "decision"), [(0.01, "reject"), (0.1, "inconclusive"), (0.2, "ship")]
)
def test_guardrails(loss, decision):
    data = two_arms(*(np.tile([9.0, 11], 100) * scale for scale in (1, 1.1)))
    readout = ab(data, ["y", "cost=y"], lower_is_better="cost", guardrails={"cost": loss})
    assert readout.verdict.decision == decision


def test_segments_find_a_difference_but_never_decide():
    data = users(8000).assign(country=lambda d: np.where(d.user_id % 2, "US", "NA"))
    data["y"] += np.where(data.country == "US", 1, -1) * (data.arm == "new")
    readout = ab(data, segments="country")
    assert [each.segment for each in readout.effects] == [None, "country=NA", "country=US"]
    assert [each.estimate for each in readout.effects[1:]] == approx([-1, 1], abs=0.3)
    assert readout.details["segments"][0]["p_value"] < 1e-9
    assert readout.verdict.arms == ab(data).verdict.arms


def test_strata_remove_the_bias_of_a_ramp():
    early, late = users(6000, treated=0.1), users(6000, seed=1).assign(y=lambda d: d.y + 5)
    data = pd.concat([early.assign(phase=1), late.assign(phase=2)]).drop(columns="user_id")
    parts = [effect(part) for part in (early, late)]
    readout = ab(data, strata="phase")
    assert readout.effects[0].estimate == approx(np.mean([each.estimate for each in parts]))
    assert readout.effects[0].se == approx(np.hypot(*(each.se for each in parts)) / 2)
    assert check(readout, "sample_ratio").status == "warn"


def test_paired_days_are_the_paired_t_test_and_fiellers_edge_case():
    control, new = [6.34, 4.02, 2.88], [4.87, 8.30, 11.66]
    found = effect(two_arms(control, new, day=[1, 2, 3] * 2), strata="day")
    assert found.p_value == approx(stats.ttest_rel(new, control).pvalue)
    assert np.add(found.lift_set[0], 1) == approx((-0.018, 497.95), abs=0.005)


def test_a_day_that_loses_its_pair_is_counted():
    found = effect(two_arms([1, 2, 4, np.nan], [2, 5, 5, 9], day=[1, 2, 3, 4] * 2), strata="day")
    assert (found.estimate, found.n_treated) == (approx(5 / 3), 3)
    assert "Left out: 1 unit" in found.note


def totals(data, *by):
    data = data.assign(bought=(data.y > 12) * 1, y_sq=data.y**2, users=1)
    return data, data.groupby(["arm", *by], as_index=False)[["users", "bought", "y", "y_sq"]].sum()


@pytest.mark.parametrize("strata", [(), ("day",)])
def test_totals_give_the_unit_tables_answer(strata):
    data, summed = totals(users(lift=0.02, treated=0.3).assign(day=lambda d: d.user_id % 7), "day")
    for metric, interval in (("bought", "auto"), ("y", "fieller")):
        options = {"strata": strata, "interval": interval}
        readout = ab(summed, ["bought", "y"], count="users", sum_squares={"y": "y_sq"}, **options)
        found = next(each for each in readout.effects if each.metric == metric)
        assert numbers(found) == approx(numbers(effect(data, metric, **options)), rel=1e-8)
        assert found.n_control + found.n_treated == 4000
    assert "distinct units" in str(readout)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"metrics": "y"}, "needs `sum_squares`"),
        ({"metrics": "y", "sum_squares": {"y": "bought"}}, "too small"),
        ({"metrics": "y/bought"}, "pair the days"),
        ({"metrics": "bought", "count": "y"}, "whole number"),
    ],
)
def test_impossible_totals_are_refused(options, hint):
    with pytest.raises(lw.InputError, match=hint):
        ab(totals(users())[1], **{"count": "users", **options})


def test_totals_of_skewed_spend_hold_their_level_at_90_10():
    rng, sizes, p_values = np.random.default_rng(0), [2700, 300], []
    for _ in range(200):
        arms = [rng.lognormal(0, 2, size) for size in sizes]
        sums = {"y": [arm.sum() for arm in arms], "y_sq": [arm @ arm for arm in arms]}
        data = {"arm": ["control", "new"], "users": sizes, **sums}
        p_values.append(effect(data, count="users", sum_squares={"y": "y_sq"}).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.05  # Welch's test gives about 13%


def test_a_quantile_is_the_order_statistic_with_the_textbook_error():
    data = users(20_000, lift=0.1)
    found = effect(data, "quantile(y, 0.9)")
    control, new = (
        np.quantile(data.y[data.arm == a], 0.9, method="inverted_cdf") for a in ("control", "new")
    )
    assert (found.baseline, found.estimate) == approx((control, new - control))
    expected = np.sqrt(0.09 / 10_000) / stats.norm.pdf(stats.norm.ppf(0.9)) * np.hypot(3, 3.3)
    assert found.se == approx(expected, rel=0.2)
    assert effect(data, "quantile(y, 0.9)", covariates="x").variance_reduction > 0.15


def test_a_quantile_of_rows_takes_units_as_clusters():
    data = users()
    clustered = effect(pd.concat([data] * 5), "median(y)", unit="user_id")
    assert numbers(clustered) == approx(numbers(effect(data, "median(y)")))


def test_a_quantile_within_strata_ignores_the_ramp():
    early, late = users(6000, treated=0.1), users(6000, seed=1).assign(y=lambda d: d.y + 5)
    data = pd.concat([early.assign(phase=1), late.assign(phase=2)])
    assert effect(data, "median(y)").estimate > 2
    assert effect(data, "median(y)", strata="phase").estimate == approx(0, abs=0.35)


def test_a_quantile_among_ties_is_exact():
    values = np.repeat([1.0, 2, 3], 1000)
    same, moved = (effect(two_arms(values, values + shift), "median(y)") for shift in (0, 1))
    assert (same.ci, same.p_value) == ((0, 0), approx(1))
    assert (moved.ci, moved.lift_set) == ((1, 1), ((0.5, 0.5),))
    assert moved.p_value < 1e-9
