"""Choosing markets, and plans for markets that are named."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw

PANEL = {"unit": "market", "time": "week", "metric": "sales", "periods": 4, "draws": 20}


def markets(noise, levels=100):
    """Twelve markets over 36 weeks. The noise is by market, or by market and week."""
    sales = levels + noise * np.random.default_rng(0).normal(size=(12, 36))
    market, week = np.indices(sales.shape).reshape(2, -1)
    names = np.array(list("abcdefghijkl"))[market]
    return pd.DataFrame({"market": names, "week": week, "sales": sales.ravel()})


QUIET = np.array([[1.0]] * 8 + [[10]] * 4)


@pytest.fixture(scope="module")
def chosen():
    return lw.plan(markets(QUIET), **PANEL, choose=[1, 2], cost_per_unit=3)


def test_the_quiet_markets_are_chosen_best_first(chosen):
    designs = chosen.details["designs"]
    assert {len(design["units"]) for design in designs} == {1, 2}
    assert set(designs[0]["units"]) < set("abcdefgh")
    assert [design["mde"] for design in designs] == sorted(design["mde"] for design in designs)
    assert chosen.details["mde"] == designs[0]["mde"]


def test_a_budget_is_the_cost_of_the_detectable_effect(chosen, tmp_path):
    for design in chosen.details["designs"]:
        added = design["mde"] * 100 * len(design["units"]) * 4
        assert design["budget"] == approx(3 * added, rel=0.02)
    chosen.save(tmp_path / "result.json")
    assert repr(lw.load(tmp_path / "result.json")) == repr(chosen)


def test_markets_that_must_and_must_not_be_in():
    readout = lw.plan(markets(QUIET), **PANEL, choose=2, include="K", exclude=["a", "b"])
    designs = [set(design["units"]) for design in readout.details["designs"]]
    assert all("k" in units and not units & {"a", "b"} for units in designs)
    assert designs[0] - {"k"} < set("cdefgh")


def test_a_budget_leads_to_smaller_markets():
    levels = np.array([[5000.0]] * 8 + [[50]] * 4)
    data, options = markets(levels * QUIET / 100, levels), {"choose": 1, "cost_per_unit": 1}
    free = lw.plan(data, **PANEL, **options).details["designs"][0]
    tight = lw.plan(data, **PANEL, **options, budget=free["budget"] / 3).details["designs"]
    assert free["units"][0] in "abcdefgh"
    assert tight
    assert all(design["budget"] <= free["budget"] / 3 for design in tight)
    none = lw.plan(data, **PANEL, **options, budget=0.01)
    assert not none.details["designs"]
    assert "No design fits the budget" in none.verdict.reason


def test_the_promise_comes_from_history_that_the_choice_did_not_see(chosen):
    turning = np.where((QUIET == 1) & (np.arange(36) >= 24), 30, QUIET)
    found = lw.plan(markets(turning), **PANEL, choose=2).details
    assert set(found["designs"][0]["units"]) < set("abcdefgh")
    assert found["mde"] > 2 * chosen.details["mde"]


def test_a_plan_for_named_markets_is_not_that_of_their_look_alikes():
    noise = np.array([[20.0]] + [[2]] * 11)
    readout = lw.plan(markets(noise), **PANEL, treated_units="a", absolute=True)
    assert readout.details["mde_absolute"] == approx(2.9 * 20 * np.sqrt(1 / 4 + 1 / 24), rel=0.4)
    assert "Treating a for 4 periods" in readout.verdict.reason


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"choose": 11}, "two must be controls"),
        ({"choose": 2, "n_treated": 2}, "only one"),
        ({"choose": 2, "budget": 5}, "`cost_per_unit`"),
        ({"n_treated": 2, "include": "a"}, "needs `choose`"),
        ({"choose": 1, "include": ["a", "b"]}, "at most 1"),
        ({"choose": 2, "include": "a", "exclude": "a"}, "both name"),
        ({"choose": 2, "exclude": "z"}, "`exclude` names"),
        ({"choose": 2, "controls": "synthetic"}, "does not go with"),
        ({"choose": 2, "launch": 11}, "needs 12 untreated"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(options, named):
    with pytest.raises(lw.InputError, match=named):
        lw.plan(markets(QUIET), **PANEL, **options)
