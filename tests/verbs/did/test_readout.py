"""The effect, the checks, the verdict and how they are shown."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from liftwise.cli import main

PILOT = (5,) * 8 + (0,) * 32


def statuses(readout):
    return {check.name: check.status for check in readout.checks}


def test_the_four_cells_with_one_unit_on_each_side(did):
    frame = pd.DataFrame(
        {
            "unit": ["a", "a", "b", "b"],
            "time": ["before", "after"] * 2,
            "live": [0, 1, 0, 0],
            "orders": [310, 295, 360, 320],
            "visits": 10_000,
        }
    )
    for inference in ("auto", "permutation", "cluster", "collapse"):
        readout = did(frame, metric="orders/visits", inference=inference)
        effect = readout.effects[0]
        assert (effect.estimate, effect.lift) == pytest.approx((0.0025, 0.25 / 2.7))
        assert (effect.p_value, effect.ci) == (None, None)
        assert readout.verdict.decision == "inconclusive"
    naive = {"before_after": -0.0015, "treated_vs_control": -0.0025}
    assert readout.details["naive"] == pytest.approx(naive)
    assert readout.details["cumulative"]["estimate"] == pytest.approx(25)
    assert "no valid p-value" in repr(readout)


def test_a_rate_is_weighted_by_its_denominator_before_launch(did):
    frame = pd.DataFrame(
        {
            "unit": np.repeat(["a", "b", "c"], 2),
            "time": [1, 2] * 3,
            "live": [0, 1, 0, 1, 0, 0],
            "orders": [30, 20, 10, 450, 10, 10],
            "visits": [300, 100, 100, 900, 100, 100],
        }
    )
    assert did(frame, metric="orders/visits").effects[0].estimate == pytest.approx(
        0.75 * 0.1 + 0.25 * 0.4
    )


def test_one_treated_unit_gets_a_permutation_p_value(make_panel, did):
    frame = make_panel((5,) + (0,) * 9, effect=50)
    readout = did(frame)
    assert readout.effects[0].p_value == pytest.approx(0.1, abs=0.015)
    assert readout.to_dict()["effects"][0]["ci"] == [None, None]
    assert "cannot fall below" in readout.effects[0].note
    assert statuses(readout)["pre_trends"] == "warn"
    assert statuses(did(frame, inference="cluster"))["few_units"] == "warn"


def test_a_constant_metric_has_no_p_value(make_panel, did):
    for value in (0.0, 0.1):
        readout = did(make_panel(PILOT).assign(y=value))
        assert (readout.effects[0].estimate, readout.effects[0].p_value) == (0, None)
        assert readout.verdict.decision == "inconclusive"


@pytest.mark.parametrize(
    ("lower", "decision"), [(False, "ship"), (True, "reject"), (["Y"], "reject")]
)
def test_the_verdict_follows_the_goal(make_panel, did, lower, decision):
    readout = did(make_panel(PILOT), lower_is_better=lower)
    assert readout.verdict.decision == decision
    assert set(statuses(readout).values()) == {"pass"}


def test_an_earlier_trend_is_caught(make_panel, did):
    frame = make_panel(PILOT, effect=0)
    readout = did(frame.assign(y=frame.y + 0.5 * frame.time * (frame.start > 0)))
    assert statuses(readout)["pre_trends"] == statuses(readout)["placebo_period"] == "fail"
    assert readout.verdict.decision == "untrustworthy"
    assert readout.details["pre_trend"]["slope"] == pytest.approx(0.5, abs=0.15)
    assert readout.details["explaining_trend"]["whole"] == pytest.approx(0.5, abs=0.1)


def test_a_placebo_metric_that_moved_is_caught(make_panel, did):
    frame = make_panel(PILOT).assign(
        still=make_panel(PILOT, effect=0, seed=2).y, moved=make_panel(PILOT, seed=3).y
    )
    checks = did(frame, placebo_metrics=["still", "moved"]).checks
    assert [each.status for each in checks if each.name == "placebo_metric"] == ["pass", "fail"]


@pytest.mark.parametrize("noise", [0, 1])
def test_a_shift_in_the_denominator_is_caught(make_panel, did, noise):
    frame = make_panel(PILOT)
    visitors = 1000 + 300 * frame.live + noise * 20 * make_panel(PILOT, effect=0, seed=2).y
    readout = did(frame.assign(n=visitors, y=frame.y * visitors), metric="y/n")
    assert statuses(readout)["composition"] == "fail"


def test_markets_that_move_by_percentages(make_panel, did):
    frame = make_panel(PILOT, effect=0, noise=0.1)
    size = np.repeat(np.geomspace(1000, 1, 40), 8)
    level = frame.groupby("unit").y.transform("mean")
    frame["y"] = size * (frame.y - level + 40) * (1 + 0.05 * frame.live)
    readout = did(frame)
    assert readout.details["scale"] == "proportional"
    assert readout.effects[0].lift == pytest.approx(0.05, abs=0.005)
    other = readout.details["other_scale"]["estimate"]
    assert other == pytest.approx(did(frame, scale="level").effects[0].estimate)
    assert other < 0
    assert did(frame, metric="ln(y)").details["scale"] == "level"


def test_growing_effects_mislead_two_way_fixed_effects_only(make_panel, did):
    frame = make_panel((3,) * 10 + (6,) * 10 + (0,) * 3, periods=10, effect=0, noise=0.1)
    frame["y"] += frame.live * (frame.time - frame.start + 1)
    readout = did(frame)
    truth = (sum(range(1, 9)) + sum(range(1, 6))) / 13
    low, high = readout.effects[0].ci
    assert truth - 0.2 < low < truth < high < truth + 0.2
    assert readout.details["bacon"]["twfe"] < truth - 1
    for point in readout.details["event_study"]:
        band, ci = point["band"], point["ci"]
        assert band[0] <= ci[0] < point["estimate"] < ci[1] <= band[1]
        assert band[0] < max(point["period"] + 1, 0) < band[1]
    text = repr(readout)
    assert text.index("time since launch") < text.index("Overall")
    assert "cohort launched in 3 carries" in text
    assert max(map(len, text.splitlines())) <= 80


def test_synthetic_controls_follow_the_treated_trend(make_panel, did):
    frame = make_panel((16,) * 2 + (0,) * 28, periods=20, noise=0.05)
    rising = frame.unit < "u10"
    readout = did(
        frame.assign(y=frame.y + 0.5 * frame.time * rising), controls="synthetic", draws=40
    )
    assert readout.effects[0].estimate == pytest.approx(2, abs=0.3)
    weights = readout.details["synthetic"]["units"]
    assert sum(each["weight"] for each in weights if each["unit"] < "u10") > 0.95
    assert weights[0]["unit"] in repr(readout)


def test_details_do_not_grow_with_the_units(make_panel, did):
    sizes = [len(json.dumps(did(make_panel(PILOT * times)).to_dict())) for times in (1, 60)]
    assert sizes[1] < 1.2 * sizes[0]


def test_the_demo_finds_its_planted_effect(tmp_path):
    run = CliRunner().invoke(main, ["demo", "did", "--folder", str(tmp_path), "--json"])
    fit = json.loads(run.stdout)
    effect, details = fit["effects"][0], fit["details"]
    assert run.exit_code == 0
    assert effect["ci"][0] < 0.0025 < effect["ci"][1]
    assert (effect["n_treated"], effect["n_control"]) == (8, 32)
    assert max(details["naive"].values()) < 0
    assert sum(details["permutation"]["counts"]) == details["permutation"]["draws"]
    gaps = np.subtract(details["series"]["treated"], details["series"]["counterfactual"])
    assert gaps[4:].mean() == pytest.approx(effect["estimate"])
