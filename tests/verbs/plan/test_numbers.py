import subprocess
import sys

import pytest
from pytest import approx

import liftwise as lw


def plan(**options):
    return lw.plan(**{"baseline": 0.05, **options}).details


@pytest.mark.parametrize(
    ("reduction", "per_arm", "days", "quicker"),
    [(0, 31_234, 22, 15), (0.2685, 22_848, 16, 11), (0.517, 15_086, 11, 8)],
)
def test_worked_sizes_and_days(reduction, per_arm, days, quicker):
    found = plan(mde=0.1, variance_reduction=reduction, per_week=20_000)
    assert (found["per_arm"], found["total"], found["days"]) == (per_arm, 2 * per_arm, days)
    assert plan(mde=0.1, variance_reduction=reduction, per_week=30_000)["days"] == quicker


def test_worked_power_and_detectable_effect():
    assert plan(mde=0.08, per_arm=18_000)["power"] == approx(0.4010, abs=5e-5)
    assert plan(mde=0.08, per_arm=37_267)["power"] == approx(0.6912, abs=5e-5)
    assert plan(per_arm=18_000)["mde"] == approx(0.1327, abs=5e-5)


def test_a_correlation_of_a_fifth_buys_four_percent():
    assert plan(mde=0.1, variance_reduction=0.2**2)["per_arm"] == approx(0.96 * 31_234, abs=1)


@pytest.mark.parametrize(("per_week", "days"), [(20_000, 28), (62_468, 7), (10**7, 7)])
def test_whole_weeks_and_never_less_than_one(per_week, days):
    assert plan(mde=0.1, per_week=per_week)["recommended_days"] == days


def test_spellings_of_one_question_agree():
    assert plan(mde=0.005, absolute=True)["per_arm"] == 31_234
    assert plan(total=36_000)["mde"] == plan(per_arm=18_000)["mde"]
    assert plan(days=14, per_week=18_000)["mde"] == approx(plan(per_arm=18_000)["mde"])
    assert plan(mde=0.1, lower_is_better=True)["per_arm"] == plan(mde=-0.1)["per_arm"] < 31_234
    assert plan(per_arm=18_000, lower_is_better=True)["mde"] < 0
    assert plan(mde=0.1, split="90/10")["total"] == plan(mde=0.1, split={"a": 9, "b": 1})["total"]
    assert (
        plan(mde=0.1, split={"new": 1, "control": 9})["total"]
        == plan(mde=0.1, split=[9, 1])["total"]
    )


def test_sides_and_arms_share_the_level():
    assert plan(mde=0.1, sides=1)["per_arm"] == plan(mde=0.1, confidence=0.9)["per_arm"]
    three = plan(mde=0.1, arms=3)
    assert three["per_arm"] == plan(mde=0.1, confidence=0.975)["per_arm"] == three["total"] / 3


def test_means_match_cohens_table():
    assert plan(baseline=10, sd=2, mde=0.1)["per_arm"] == 64
    assert plan(baseline=0, sd=1, mde=0.8, absolute=True)["per_arm"] == 26


def test_a_ninety_ten_split_costs_what_its_variance_says():
    even, uneven = (plan(baseline=10, sd=30, mde=0.01, split=each) for each in ("1/1", "90/10"))
    assert uneven["total"] / even["total"] == approx(0.25 / 0.09, rel=1e-4)
    assert uneven["per_arm"] == uneven["units"]["treatment"] == approx(uneven["total"] / 10, abs=1)


def test_curves_rise_with_size_and_pass_through_the_answer():
    found = plan(mde=0.1, per_week=20_000, variance_reduction=0.5)
    raw, reduced = ([point["power"] for point in each["points"]] for each in found["curves"])
    assert raw == sorted(raw)
    assert all(a < b for a, b in zip(raw, reduced, strict=True))
    at_answer = next(each for each in found["curves"][0]["points"] if each["total"] == 62_468)
    assert (at_answer["power"], at_answer["mde"]) == approx((0.8, 0.1), abs=1e-4)


def test_what_cannot_be_reached_is_null_and_said():
    readout = lw.plan(baseline=0.9, per_arm=5)
    assert readout.details["mde"] is None
    assert "cannot find" in str(readout)
    slow = lw.plan(baseline=0.05, mde=0.001, per_week=10)
    assert slow.details["days"] is None
    assert "ten years" in slow.checks[0].message


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"baseline": 5, "mde": 0.1}, "`baseline`"),
        ({"baseline": None, "mde": 0.1}, "`baseline`"),
        ({"baseline": "last", "mde": 0.1}, "`baseline`"),
        ({"baseline": 0.95, "mde": 0.1}, "`mde`"),
        ({"mde": -1.5}, "`mde`"),
        ({"mde": 0}, "`mde`"),
        ({"mde": 1e-90}, "`mde`"),
        ({"mde": 0.1, "per_week": 1e308}, "`per_week`"),
        ({}, "`mde`"),
        ({"mde": 0.1, "power": 0.04}, "`power`"),
        ({"mde": 0.1, "power": 80}, "`power`"),
        ({"mde": 0.1, "power": 0.8, "per_arm": 100}, "nothing to solve"),
        ({"per_arm": 100, "total": 200}, "`total`"),
        ({"days": 14}, "`per_week`"),
        ({"days": 1, "per_week": 3}, "`days`"),
        ({"mde": 0.1, "variance_reduction": 1}, "`variance_reduction`"),
        ({"mde": 0.1, "sd": 0}, "`sd`"),
        ({"mde": 0.1, "split": "100"}, "`split`"),
        ({"mde": 0.1, "split": "50/50", "arms": 3}, "`arms`"),
        ({"mde": 0.1, "metrics": "revenue"}, "`metrics` needs data"),
        ({"baseline": 0, "sd": 1, "mde": 0.1}, "`absolute`"),
    ],
)
def test_impossible_input_names_its_option(options, named):
    with pytest.raises(lw.InputError, match=named):
        plan(**options)


def test_the_calculator_loads_no_engine():
    script = (
        "import sys, liftwise as lw; assert 'numpy' not in sys.modules;"
        "str(lw.plan(baseline=0.05, mde=0.1, per_week=9000));"
        "assert not {'duckdb', 'scipy', 'sqlglot'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
