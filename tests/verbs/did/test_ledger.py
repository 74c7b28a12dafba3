"""Each row of a panel is in exactly one line of the ledger."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw

OPTIONS = {"unit": "market", "time": "day", "metric": "sales", "draws": 20}


def panel(days=12, markets="abcdefgh"):
    rows = pd.MultiIndex.from_product([list(markets), range(1, days + 1)], names=["market", "day"])
    sales = np.random.default_rng(0).normal(100, 5, len(rows))
    return rows.to_frame(index=False).assign(sales=sales)


def lines(readout, rows):
    counts = {line["reason"]: line["count"] for line in readout.to_dict()["ledger"]}
    assert sum(counts.values()) == rows
    return counts


@pytest.mark.parametrize("copies", [1, 3])
def test_the_ledger_by_hand(copies):
    data = panel()
    data = data[(data.market != "g") | (data.day > 8)].copy()  # seen only after the launch
    data.loc[(data.market == "c") & (data.day == 2), "sales"] = np.nan
    totals = data.groupby("day", as_index=False).sales.sum().assign(market="Total")
    strays = pd.DataFrame({"market": [None, "a"], "day": [3, None], "sales": 1.0})
    data = pd.concat([data, totals, strays] * copies)
    readout = lw.did(
        data,
        **OPTIONS,
        treated_units="a",
        control_units=list("bcdefg"),
        launch=7,
        end=11,
        where="day is null or day > 1",
    )
    expected = {
        "used": 6 * 10 - 1,
        "did not meet `where`": 8,
        "had no unit": 1,
        "had no time": 1,
        "came after `end`": 9,
        "had no value of the metric": 1,
        "were totals of other units": 10,
        "were of units not named as controls": 10,
        "were of units that could not be compared": 3,
    }
    assert list(lines(readout, len(data)).values()) == [copies * n for n in expected.values()]


@pytest.mark.parametrize("metric", ["sales", "sum(sales)", "sum(sales) / count(*)"])
def test_periods_that_are_left_out(metric):
    data = panel(days=44, markets="abcd")
    first = pd.Timestamp("2026-01-01")
    data["start"] = first + pd.to_timedelta(
        data.market.map({"a": 14, "b": 17, "c": 35, "d": 35}), "D"
    )
    data["day"] = first + pd.to_timedelta(data.day - 1, "D")
    options = OPTIONS | {"metric": metric, "start": "start", "period": "week"}
    assert lines(lw.did(data, **options, controls="not-yet"), len(data)) == {
        "used": 4 * 35 - 7,
        "fell in a period that the data only partly fill": 4 * 2,
        "fell in periods when every unit was treated": 4 * 7,
        "fell in a period that was only partly treated": 7,
    }


@pytest.mark.parametrize("verb", [lw.aa, lw.plan])
def test_placebos_use_the_rows_before_the_launch(verb):
    data = panel()
    data = data[(data.market != "h") | (data.day > 8)]
    readout = verb(data, **OPTIONS | {"draws": 100}, treated_units="a", launch=9)
    assert lines(readout, len(data)) == {"used": 7 * 8, "came from the launch on": 8 * 4}


def test_a_wide_panel_is_counted_in_long_form():
    wide = panel().pivot(index="day", columns="market", values="sales").reset_index()
    readout = lw.did(wide, **OPTIONS, treated_units="a", launch=7)
    assert lines(readout, 96) == {"used": 96}
    assert "all 96 rows of the data in long form" in " ".join(str(readout).split())
