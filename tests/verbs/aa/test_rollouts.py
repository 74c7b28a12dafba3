import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import check

PANEL = {"unit": "market", "time": "week", "metric": "sales"}


def markets(units=30, weeks=16, seed=0):
    """Levels near 100 with independent noise of 5."""
    rng = np.random.default_rng(seed)
    sales = rng.normal(100, 3, (units, 1)) + rng.normal(0, 5, (units, weeks))
    market, week = np.indices(sales.shape).reshape(2, -1)
    return pd.DataFrame({"market": market, "week": week + 1, "sales": sales.ravel()})


def test_the_detectable_effect_is_that_of_the_known_noise():
    options = {"n_treated": 50, "periods": 4, "draws": 600, "absolute": True}
    data = markets(200, 8)
    found = lw.plan(data, **PANEL, **options).details
    changes = data.sales.to_numpy().reshape(200, 2, 4).mean(axis=2) @ [-1, 1]
    se = changes.std(ddof=1) * np.sqrt(1 / 50 + 1 / 150)
    assert found["mde_absolute"] == approx(2.8 * se, rel=0.08)
    by_length = {row["periods"]: row["mde_absolute"] for row in found["by_length"]}
    assert by_length[1] > by_length[4]


def test_plan_finds_the_shortest_length_and_a_fall():
    options = {"n_treated": 15, "draws": 60, "inference": "collapse", "lower_is_better": True}
    readout = lw.plan(markets(), **PANEL, **options, mde=0.045)
    found = readout.details
    assert (found["mde"], found["solved"], found["days"]) == (-0.045, "size", None)
    assert found["power"] >= 0.8 > found["by_length"][0]["power"]
    assert "-4.5% in sales" in readout.verdict.reason


def test_clustered_errors_with_one_market_are_flagged_and_the_default_is_not():
    options = {**PANEL, "n_treated": 1, "draws": 120}
    clustered = lw.aa(markets(), **options, inference="cluster")
    assert clustered.details["rates"][0]["false_positive_rate"] > 0.5
    assert clustered.verdict.decision == "untrustworthy"
    assert "`inference`" in check(clustered, "false_positives").message
    assert lw.aa(markets(), **options).verdict.decision == "inconclusive"


def test_a_real_launch_is_left_out_however_it_is_given():
    data = markets().eval("group = market < 4\nlive = group and week > 12\nfirst = 13 * group")
    data["sales"] += 50 * data.live
    options = {**PANEL, "draws": 20, "inference": "collapse"}
    expected = lw.aa(data.query("week <= 12"), **options, treated_units=[0, 1, 2, 3]).details
    assert expected["history"] == 12
    for way in (
        {"treated": "live"},
        {"start": "first"},
        {"treated": "group", "launch": 13},
        {"treated_units": [0, 1, 2, 3], "launch": 13},
        {"treated": "group", "end": 12},
    ):
        assert lw.aa(data, **options, **way).details == expected


def test_noisy_candidates_need_a_larger_effect():
    data = markets(40)
    data["sales"] += (data.market < 12) * np.random.default_rng(1).normal(0, 20, len(data))
    noisy, quiet = (
        lw.plan(data, **PANEL, treated_units=units, draws=30).details["mde"]
        for units in ([0, 1, 2], [20, 21, 22])
    )
    assert noisy > 1.5 * quiet


def test_too_few_markets_can_find_nothing():
    readout = lw.plan(markets(6, 4), **PANEL, n_treated=1, draws=20)
    assert readout.details["mde"] is None
    assert "More units are needed" in readout.verdict.reason


def test_promised_power_is_found_on_ebay(reference_data):
    path = reference_data / "did" / "ebay_paidsearch.csv"
    options = {"unit": "dma", "time": "date", "metric": "revenue", "period": "week"}
    options |= {"where": "search_off = 0", "n_treated": 8, "periods": 4, "draws": 100}
    promised = lw.plan(path, **options).details
    found = lw.aa(path, effect=promised["mde"], **options).details["rates"][0]
    assert (promised["days"], promised["recommended_days"]) == (28, 28)
    assert found["power"] == approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "`n_treated`"),
        ({"n_treated": 30}, "need a control"),
        ({"n_treated": 2, "treated_units": [1]}, "only one"),
        ({"treated_units": [99]}, "`treated_units`"),
        ({"n_treated": 2, "periods": 9}, "at most 8"),
        ({"n_treated": 2, "launch": 2}, "before any launch"),
        ({"n_treated": 2, "split": "90/10"}, "`split` is not for a panel"),
        ({"n_treated": 2, "interval": "delta"}, "`inference`"),
    ],
)
def test_bad_panels_are_refused(options, named):
    with pytest.raises(lw.InputError, match=named):
        lw.aa(markets(), **PANEL, **options)


def test_a_dated_panel_is_not_taken_for_an_event_log():
    data = markets()
    data["week"] = np.datetime64("2026-01-05") + 7 * data.week.to_numpy().astype("timedelta64[D]")
    with pytest.raises(lw.InputError, match="looks like a panel"):
        lw.plan(data, **PANEL)
