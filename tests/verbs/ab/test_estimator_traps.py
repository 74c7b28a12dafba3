"""Moved rows, ramps, users' models, covariates that leak together, and small canaries."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import liftwise as lw
from liftwise.stats.distributions import pearson_score
from tests.helpers import ab, check, effect, two_arms, users


def twins_with_more_rows(among):
    """Both arms hold the same users, so their covariates are balanced exactly."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    one = pd.DataFrame({"x": x, "y": 10 + 2 * x, "rows": 1 + rng.poisson(10 * np.exp(x))})
    added = 0.1 * one.rows if among == "all" else 3 * (x < 0)
    both = pd.concat(
        [one.assign(arm="control"), one.assign(arm="new", rows=one.rows + rng.poisson(added))],
        ignore_index=True,
    )
    rows = both.loc[both.index.repeat(both.rows)].reset_index(names="user")
    return rows.assign(y=rows.y + rng.normal(size=len(rows)))


@pytest.mark.parametrize("among", ["all", "light"])
@pytest.mark.parametrize(
    "options", [{}, {"adjust": "cuped"}, {"adjust": "cupac"}, {"model": LinearRegression()}]
)
def test_rows_that_the_change_added_are_not_adjusted_away(among, options):
    rows = twins_with_more_rows(among)
    means = rows.groupby("arm").y.mean()
    # Only the folds' models differ between twins, so several draws of the folds are averaged.
    found = [effect(rows, unit="user", covariates="x", seed=seed, **options) for seed in range(4)]
    estimate, se = np.mean([(own.estimate, own.se) for own in found], axis=0)
    assert estimate == approx(means["new"] - means["control"], abs=0.5 * se)
    assert all(own.variance_reduction > 0.1 for own in found)


def test_nor_are_they_in_a_surrogate():
    rows = twins_with_more_rows("light")
    means = rows.groupby("arm").y.mean()
    readout = lw.surrogate(rows, arm="arm", unit="user", prediction="y", mse=0.01, covariates="x")
    found = readout.effects[0]
    assert found.estimate == approx(means["new"] - means["control"], abs=0.5 * found.se)


def ramp(**options):
    """Three days at 2%, 20% and 50%, in two countries; each cell has its own effect and no noise
    to speak of. Returns the readout and the cells' counts and effects."""
    rng, n = np.random.default_rng(0), 9000
    day, country = np.arange(n) % 3, 1 * (rng.random(n) < 0.3 + 0.2 * (np.arange(n) % 3))
    is_new = rng.random(n) < np.array([0.02, 0.2, 0.5])[day]
    when = pd.Timestamp("2026-03-02") + pd.to_timedelta(day, "D")
    arm, gain = np.where(is_new, "new", "control"), day + 10 * country
    data = pd.DataFrame({"id": range(n), "ts": when, "arm": arm, "country": country})
    events = data[["id", "ts"]].assign(amount=rng.normal(5 + day + gain * is_new, 1e-3))
    defaults = {"unit": "id", "arm": "arm", "time": "ts", "metrics": "y=sum(amount)"}
    readout = lw.ab(data, events=events, **defaults | options)
    return readout, data.assign(day=day, is_new=is_new, y=events.amount)


def by_precision(data):
    days = [(own.y[own.is_new], own.y[~own.is_new]) for _, own in data.groupby("day")]
    precisions = [1 / (1 / len(new) + 1 / len(control)) for new, control in days]
    return np.average([new.mean() - control.mean() for new, control in days], weights=precisions)


@pytest.mark.parametrize("options", [{}, {"interval": "bootstrap", "draws": 200}])
def test_a_ramps_stretches_count_by_their_precision(options):
    readout, data = ramp(**options)
    found = readout.effects[0]
    assert found.estimate == approx(by_precision(data))
    assert np.mean(found.ci) == approx(found.estimate, abs=0.5 * found.se)


def test_named_strata_keep_their_sizes_under_a_ramp():
    readout, data = ramp(strata="country")
    parts = [len(own) * by_precision(own) for _, own in data.groupby("country")]
    assert readout.effects[0].estimate == approx(sum(parts) / len(data))


def test_a_quantile_weighs_a_ramp_in_the_same_way():
    # By hand: the precisions are as 0.02 : 0.16 : 0.25, so the control's median is on the last day.
    assert ramp(metrics="median(sum(amount))")[0].effects[0].baseline == approx(7, abs=0.01)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("model", [LogisticRegression(), PoissonRegressor(alpha=0)])
def test_a_users_model_is_trained_on_the_outcome(model, rows):
    data, rng = users(3000), np.random.default_rng(1)
    mean = 1 / (1 + np.exp(-2 * data.x)) if hasattr(model, "predict_proba") else np.exp(data.x / 2)
    data = data.assign(mean=mean).loc[data.index.repeat(rows)]
    is_rate = hasattr(model, "predict_proba")
    data["y"] = rng.binomial(1, data["mean"]) if is_rate else rng.poisson(data["mean"])
    found = effect(data, unit="user_id", covariates="x", model=model)
    best = np.corrcoef(data.groupby("user_id").y.mean(), mean)[0, 1] ** 2
    assert found.variance_reduction == approx(best, abs=0.02)


def spend(lift, weeks_before=10):
    rng = np.random.default_rng(0)
    habit, is_new = rng.lognormal(size=2000), np.arange(2000) % 2 == 1
    before, y = habit * rng.gamma([[4 * weeks_before], [4]], size=(2, 2000))
    y *= 1 + lift * is_new
    arm = np.where(is_new, "new", "control")
    return pd.DataFrame({"arm": arm, "y": y, "before": before, "to_date": before + y})


@pytest.mark.parametrize("adjust", ["auto", "cuped"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data,
        lambda data: data.round(2),
        lambda data: data.assign(before=data.before + 1e4 * (data.index % 7 == 0)).eval(
            "to_date = before + y"
        ),
        lambda data: data.assign(
            before=data.before.where(data.index % 5 > 0),
            to_date=data.to_date.where(data.index % 5 > 0, data.y),
        ),
    ],
    ids=["plain", "rounded", "a long past", "new users"],
)
def test_spend_to_date_fails_and_does_not_erase_the_effect(adjust, spoil):
    data = spoil(spend(0.1))
    readout = ab(data, covariates=["before", "to_date"], adjust=adjust)
    assert check(readout, "covariate_balance").status == "fail"
    assert readout.verdict.decision == "untrustworthy"
    assert readout.effects[0].estimate == approx(effect(data).estimate)


@pytest.mark.parametrize("verb", [lw.plan, lw.aa])
def test_spend_to_date_promises_no_saving_in_past_data(verb):
    readout = verb(spend(0).drop(columns="arm"), metrics="y", covariates=["before", "to_date"])
    assert check(readout, "covariate_balance").status == "fail"
    assert readout.verdict.decision == "untrustworthy"
    assert readout.details.get("rates", [readout.details])[0]["variance_reduction"] == 0


def test_a_leak_that_is_no_exact_sum_fails_when_the_index_differs_by_arm():
    data, rng = users(lift=0.1), np.random.default_rng(1)
    before = rng.normal(100, 30, len(data))
    data = data.assign(before=before, to_date=before + data.y + rng.normal(size=len(data)))
    readout = ab(data, covariates=["before", "to_date"], adjust="cuped")
    assert check(readout, "covariate_balance").status == "fail"
    assert "predict" in check(readout, "covariate_balance").message
    assert readout.effects[0].estimate == approx(1, abs=0.3)


def test_useless_covariates_do_not_fail_for_following_a_huge_effect():
    data = users(2000, lift=3)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 30))).add_prefix("z")
    readout = ab(data.join(noise), covariates=list(noise), adjust="cuped")
    assert check(readout, "covariate_balance").status == "pass"


def test_fixed_fees_only_warn_even_if_the_first_rows_are_exact():
    data = users().assign(fee=lambda d: np.array([5.0, 20, 100])[d.user_id % 3])
    data["y"] = data.fee.where(data.user_id < 3990, 0)
    readout = ab(data, covariates=["fee", "x"])
    assert check(readout, "covariate_balance").status == "warn"
    assert readout.effects[0].variance_reduction > 0.98


def canary(lift, sign=1, **options):
    """Both arms are even quantiles of one lognormal, so the lift is all that differs."""
    control, new = (stats.lognorm(1.8).ppf((np.arange(n) + 0.5) / n) for n in (19_800, 200))
    data = two_arms(sign * control, sign * new * (1 + lift))
    readout = ab(data, split={"control": 99, "new": 1}, **options)
    return readout, [each.status for each in readout.checks if each.name == "harm"]


def test_a_canary_warns_of_harm_that_the_verdict_cannot_see():
    readout, statuses = canary(-0.5)
    assert (readout.verdict.decision, statuses) == ("inconclusive", ["warn"])
    assert '"new" may be harming y' in check(readout, "harm").message
    assert canary(-0.5, sign=-1, lower_is_better="y")[1] == ["warn"]


def test_a_canary_is_quiet_without_harm_and_allows_for_repeated_looks():
    assert canary(0)[1] == canary(-0.3)[1] == canary(-0.5, lower_is_better="y")[1] == []
    assert canary(-0.5, planned_units=200_000)[1] == []


def test_pearson_scores_match_scipy():
    x = np.array([-1.9, -1, 0, 2])
    assert pearson_score(x, 0.7) == approx(stats.norm.ppf(stats.pearson3(0.7).cdf(x)))
