import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import liftwise as lw
from tests.helpers import check, users


def rows(details):
    return {row["adjust"]: row for row in details["adjustments"]}


def test_baseline_spread_and_reduction_are_measured():
    data = users(20_000)
    found = lw.plan(data, metrics="y", covariates="x", mde=0.1, absolute=True).details
    assert (found["baseline"], found["sd"]) == approx((data.y.mean(), data.y.std()))
    assert rows(found)["cuped"]["correlation"] == approx(data.y.corr(data.x))
    by_hand = lw.plan(baseline=data.y.mean(), sd=data.y.std(), mde=0.1, absolute=True).details
    assert rows(found)["none"]["per_arm"] == by_hand["per_arm"]
    assert (
        found["per_arm"]
        == rows(found)["cuped"]["per_arm"]
        == approx(0.36 * by_hand["per_arm"], rel=0.04)
    )
    assert not found["model"]["earns_its_keep"]


def test_a_measured_rate_gives_the_worked_size():
    data = pd.DataFrame({"bought": np.arange(100_000) < 5000})
    found = lw.plan(data, metrics="bought", mde=0.1, per_week=20_000).details
    assert (found["per_arm"], found["days"]) == (31_234, 22)


def test_a_model_earns_its_keep_on_a_curve():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=4000), "b": rng.normal(size=4000)})
    data["y"] = 5 + 2 * data.a.abs() + 0.5 * rng.normal(size=4000)
    readout = lw.plan(data, metrics="y", covariates=["a", "b"], mde=0.01, per_week=1000)
    found = readout.details
    assert rows(found)["cuped"]["variance_reduction"] < 0.01
    assert 0.7 < found["variance_reduction"] < 0.88  # the truth explains 85%
    assert found["model"]["days_saved"] == rows(found)["cuped"]["days"] - found["days"] > 0
    assert "The model earns its keep" in str(readout)


def test_many_useless_covariates_promise_nothing():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(5, 1, (200, 41)), columns=["y", *(f"x{n}" for n in range(40))])
    found = lw.plan(data, metrics="y", covariates=list(data)[1:], adjust="cuped", mde=0.05).details
    assert found["variance_reduction"] < 0.04  # in sample it is about 20%


def test_ratios_clusters_and_missing_values_count_units():
    data = users(3000).assign(d=lambda frame: 1 + frame.user_id % 3)
    ratio = lw.plan(data, metrics="y/d", mde=0.05).details
    level = data.y.sum() / data.d.sum()
    assert (ratio["baseline"], ratio["sd"]) == approx((level, (data.y - level * data.d).std() / 2))

    def size(frame, **options):
        return lw.plan(frame, metrics="y", mde=0.01, **options).details["per_arm"]

    assert size(pd.concat([data] * 3), unit="user_id") == size(data)
    blanks = data.assign(user_id=data.user_id + 3000, y=np.nan)
    assert size(pd.concat([data, blanks])) == approx(2 * size(data), abs=3)


def test_repeated_ids_make_the_plan_untrustworthy():
    readout = lw.plan(pd.concat([users(500)] * 2), metrics="y", mde=0.05)
    assert readout.verdict.decision == "untrustworthy"
    assert check(readout, "repeated_units").status == "fail"


def test_one_bad_metric_does_not_stop_the_others():
    data = users(500).assign(flat=1e9 + 0.1, common=lambda frame: frame.user_id > 4)
    readout = lw.plan(data, metrics=["y", "flat", "common"], mde=0.05)
    assert [each["note"] is None for each in readout.details["metrics"]] == [True, False, False]
    assert "does not vary" in str(readout)
    with pytest.raises(lw.InputError, match="does not vary"):
        lw.plan(data, metrics="flat", mde=0.05)


@pytest.mark.parametrize(("split", "lower"), [("50/50", False), ("90/10", False), ("90/10", True)])
@pytest.mark.parametrize("metric", ["post_spend", "bought=post_orders>0"])
def test_promised_power_is_found_on_cdnow(reference_data, metric, split, lower):
    options = {"metrics": metric, "covariates": "spend_92d", "adjust": "cuped", "split": split}
    path = reference_data / "ab" / "cdnow_users.csv.gz"
    promised = lw.plan(path, lower_is_better=lower, **options).details
    found = lw.aa(path, effect=promised["mde"], draws=4000, **options).details["rates"][0]
    assert found["power"] == approx(promised["power"], abs=0.03)


@pytest.fixture(scope="module")
def visits():
    """4,000 people, each of whom comes on one day in twenty, over 119 days."""
    rng = np.random.default_rng(0)
    user, day = np.nonzero(rng.random((4000, 119)) < 0.05)
    when = np.datetime64("2026-01-05") + day.astype("timedelta64[D]")
    return pd.DataFrame({"user": user, "ts": when, "amount": rng.gamma(2, 10, len(user))})


LOG = {"unit": "user", "time": "ts", "metrics": "spend=sum(amount)", "adjust": "none"}


def test_days_follow_how_distinct_users_accumulate(visits):
    found = lw.plan(visits, **LOG, per_arm=1500).details
    # 4,000 (1 - 0.95^d) reaches 3,000 on day 28, and the last window takes 7 more.
    assert found["days"] == approx(28 + 7, abs=1)
    assert found["baseline"] == approx(20 * (1 + 6 * 0.05), rel=0.04)
    assert lw.plan(visits, **LOG, per_arm=1500, per_week=3000).details["days"] == 14


def test_a_log_cannot_promise_users_that_it_does_not_have(visits):
    readout = lw.plan(visits, **LOG, per_arm=20_000)
    assert readout.details["days"] is None or readout.details["days"] > 1000
    assert check(readout, "duration").status == "warn"


def test_where_filters_a_lone_log_for_outcomes_too(visits):
    refunds = visits.assign(amount=-visits.amount)
    both = lw.plan(pd.concat([visits, refunds]), **LOG, mde=0.1, where="amount > 0")
    assert both.details["sd"] == approx(lw.plan(visits, **LOG, mde=0.1).details["sd"])
    assert f"{len(visits):,} rows that failed" in str(both)


def test_a_log_builds_its_own_covariates(visits):
    habits = visits.assign(amount=visits.amount + 3.0 * (visits.user % 20))
    found = rows(lw.plan(habits, **LOG | {"adjust": "auto"}, mde=0.05).details)
    assert found["cupac"]["variance_reduction"] > 0.2 > found["cuped"]["variance_reduction"] > 0


def test_a_log_that_is_too_short_is_refused(visits):
    with pytest.raises(lw.InputError, match="shorten `window`"):
        lw.plan(visits, **LOG, mde=0.1, window="200d")


def found_by_aa(data, effect, **options):
    return lw.aa(data, effect=effect, draws=2000, **options).details["rates"][0]["power"]


def schools(count):
    sizes = np.ceil(stats.lognorm(1.3, scale=20).ppf((np.arange(count) + 0.5) / count))
    means = np.random.default_rng(0).normal(10, 0.5, count)
    return pd.DataFrame({"pupils": sizes, "y": sizes * means})


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (schools(20), {"metrics": "y/pupils"}),
        (schools(40).assign(half=np.arange(40) % 2), {"metrics": "y/pupils", "strata": "half"}),
        (
            pd.DataFrame({"y": stats.lognorm(2).ppf((np.arange(1500) + 0.5) / 1500)}),
            {"metrics": "y", "split": "90/10"},
        ),
    ],
    ids=["clusters", "in strata", "a heavy tail"],
)
def test_a_plan_keeps_its_promise_where_a_few_units_outweigh_the_rest(data, options):
    plan = lw.plan(data, **options).details
    assert plan["is_simulated"]
    assert found_by_aa(data, plan["mde"], **options) == approx(0.8, abs=0.04)


def test_a_simulated_plan_gives_one_answer_whatever_it_solves_for():
    data = schools(40)
    for total in (24, 100):
        effect = lw.plan(data, metrics="y/pupils", total=total).details["mde"]
        power = lw.plan(data, metrics="y/pupils", total=total, mde=effect).details["power"]
        assert power == approx(0.8, abs=0.02)
        size = lw.plan(data, metrics="y/pupils", mde=effect).details["total"]
        assert size == approx(total, rel=0.15)


def test_ordinary_data_need_no_simulation():
    assert not lw.plan(users(), metrics="y", total=60).details["is_simulated"]
