"""Totals as dashboards and papers give them."""

import pandas as pd
import pytest
from scipy import stats

import liftwise as lw
from liftwise import InputError
from tests.helpers import users

SUMMARY = {"arm": "arm", "count": "count", "metrics": "mean"}


@pytest.mark.parametrize("variance", ["var", "std * std"])
@pytest.mark.parametrize("form", ["long", "by day", "wide"])
def test_means_and_variances_give_welchs_test(form, variance):
    units = users(400, lift=0.05)
    groups = ["arm", units.user_id % 3] if form == "by day" else "arm"
    summary = units.groupby(groups).y.agg(["count", "mean", "var", "std"])
    if form == "wide":
        summary = {f"{name}_{arm}": [value] for (arm, name), value in summary.stack().items()}
    effect = lw.ab(summary, **SUMMARY, variances={"mean": variance}).effects[0]
    new, control = (units.y[units.arm == arm] for arm in ("new", "control"))
    assert effect.estimate == pytest.approx(new.mean() - control.mean())
    welch = stats.ttest_ind(new, control, equal_var=False)
    assert effect.estimate / effect.se == pytest.approx(welch.statistic)


def test_a_variance_must_be_one():
    summary = {"arm": ["control", "new"], "count": [9, 9], "mean": [1, 2], "var": [1, -1]}
    with pytest.raises(InputError, match="below zero"):
        lw.ab(summary, **SUMMARY, variances="mean=var")


def test_the_last_look_at_a_published_test(reference_data):
    path = reference_data / "archives" / "asos.csv.gz"
    row = pd.read_csv(path).query("experiment_id == '036afc' and metric_id == 2").iloc[-1]
    where = f"experiment_id = '036afc' and metric_id = 2 and count_c = {row.count_c}"
    readout = lw.ab(path, **SUMMARY, control="c", variances="mean=variance", where=where)
    error = (row.variance_c / row.count_c + row.variance_t / row.count_t) ** 0.5
    effect = readout.effects[0]
    assert (effect.estimate, effect.se) == pytest.approx((row.mean_t - row.mean_c, error))


def test_rows_that_add_up_the_others_are_left_out():
    days = pd.DataFrame(
        {"arm": ["control", "new"] * 2, "users": [510, 490, 620, 640], "buyers": [50, 61, 66, 70]}
    )
    by_arm = days.groupby("arm", as_index=False).sum()
    overall = pd.DataFrame([{"arm": "Total", "users": 2260, "buyers": 247}])
    readout = lw.ab(pd.concat([days, by_arm, overall]), arm="arm", count="users", metrics="buyers")
    (effect,) = readout.effects
    assert (effect.n_control, effect.n_treated) == (1130, 1130)
    assert effect.estimate == pytest.approx((131 - 116) / 1130)
