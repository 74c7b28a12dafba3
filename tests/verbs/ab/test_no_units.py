"""Rows that add up others, and columns that hold nothing, give no number."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw
from liftwise import InputError


def units(count=60, level=0):
    rng = np.random.default_rng(0)
    spend = (level + rng.gamma(4, 10, count)).round(2)
    arms = ["control", "new"] * (count // 2)
    return pd.DataFrame({"arm": arms, "spend": spend, "visits": rng.integers(1, 9, count)})


@pytest.mark.parametrize("metric", ["spend", "spend / visits"])
@pytest.mark.parametrize(("count", "level"), [(60, 0), (1200, 1e6)])
@pytest.mark.parametrize("arm", ["control", "Total", "All", None])
def test_a_total_is_no_unit(arm, count, level, metric):
    data = units(count, level)
    totals = data.groupby("arm", as_index=False).sum()
    if arm:
        totals = totals.assign(arm=arm).groupby("arm", as_index=False).sum()
    for parts in ([data, totals], [totals, data]):
        with pytest.raises(InputError, match="is a total and not a unit"):
            lw.ab(pd.concat(parts), arm="arm", metrics=metric)


def test_a_few_rows_are_enough_if_every_arm_has_its_total():
    data = units(8)
    data = pd.concat([data, data.groupby("arm", as_index=False).sum()])
    with pytest.raises(InputError, match="its arm's other rows"):
        lw.ab(data, arm="arm", metrics="spend")


@pytest.mark.parametrize("orders", [[1, 1], [1, 1, 1, 3], [9.99] * 4 + [39.96], [1] * 30 + [31]])
def test_values_may_add_up_by_chance(orders):
    data = {"arm": ["control"] * 50 + ["new"] * 50, "y": [1, 1, *[0] * 98]}
    data["y"][-len(orders) :] = orders
    effect = lw.ab(data, arm="arm", metrics="y").effects[0]
    assert effect.estimate == pytest.approx((sum(orders) - 2) / 50)


@pytest.mark.parametrize(
    "metric",
    [
        "sum(amount)",
        "count(amount)",
        "count(distinct amount)",
        "median(amount)",
        "max(amount) > 0",
        "amount",
    ],
)
@pytest.mark.parametrize("blank", ["", "NULL"])
def test_an_event_column_without_any_value_is_refused(metric, blank, tmp_path):
    exposures = {"user": range(40), "arm": ["control", "new"] * 20, "ts": ["2026-03-01"] * 40}
    rows = [f"{user},2026-03-02 10:00,{blank}" for user in range(40)]
    (path := tmp_path / "events.csv").write_text("\n".join(["user,ts,amount", *rows]))
    with pytest.raises(InputError, match=r"Column .amount. of \S*events.csv is blank in every row"):
        lw.ab(exposures, events=path, arm="arm", unit="user", time="ts", metrics=metric)


@pytest.mark.parametrize("metric", ["sum(coalesce(x, 0))", "count(*) filter (where x is not null)"])
def test_blanks_that_a_metric_expects_are_zeros(metric):
    exposures = {"user": range(40), "arm": ["control", "new"] * 20, "ts": ["2026-03-01"] * 40}
    events = pd.DataFrame({"user": range(40), "ts": ["2026-03-02"] * 40, "x": [np.nan] * 40})
    readout = lw.ab(exposures, events=events, arm="arm", unit="user", time="ts", metrics=metric)
    assert readout.effects[0].estimate == 0
