"""Bounds for broken trends, and a drift before launch that would undo the result."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw


def test_bounds_agree_with_diff_diff(reference_data):
    """From diff-diff 3.13: HonestDiD(method="relative_magnitude") on Callaway and Sant'Anna."""
    counties = pd.read_csv(reference_data / "did" / "mpdta.csv").query("first_treated in (0, 2006)")
    columns = {"unit": "county", "time": "year", "metric": "lemp", "start": "first_treated"}
    readout = lw.did(counties, **columns, baseline="last", inference="cluster", scale="level")
    bounds = {bound["m"]: bound["ci"] for bound in readout.details["sensitivity"]["bounds"]}
    expected = {0.5: (-0.060538, 0.014718), 1: (-0.065428, 0.019609), 2: (-0.075208, 0.029389)}
    for m, ci in expected.items():
        assert bounds[m] == approx(ci, abs=2e-4)  # Student's t here, and the normal there
    assert readout.details["sensitivity"]["breakdown"] == 0


def test_the_breakdown_value_is_as_by_hand(make_panel, did):
    frame = make_panel()
    readout = did(frame)
    means = frame.groupby([frame.start > 0, "time"]).y.mean()
    largest_move = (means[True] - means[False])[:4].diff().abs().max()
    expected = readout.effects[0].ci[0] / (largest_move * np.mean([1, 2, 3, 4]))
    assert readout.details["sensitivity"]["breakdown"] == approx(expected)
    assert "Times the largest move" in repr(readout)


def test_one_earlier_period_gives_no_bounds(make_panel, did):
    assert did(make_panel(starts=(2,) * 4 + (0,) * 16)).details["sensitivity"] is None


def drifting(effect, standard_errors):
    """Ten of 40 units drift by this many errors of the slope; the noise has no slope of its own."""
    time, is_treated = np.arange(12), np.arange(40)[:, None] < 10
    noise = np.random.default_rng(0).normal(size=(40, 12))
    noise -= np.where(is_treated, noise[:10].mean(axis=0), noise[10:].mean(axis=0))
    slope = standard_errors * np.sqrt((1 / 10 + 1 / 30) / (8 * time[:8].var()))
    y = 50 + noise + is_treated * (slope * time + effect * (time >= 8))
    unit, period = np.indices(y.shape).reshape(2, -1)
    return {"unit": unit, "time": period, "y": y.ravel(), "start": 8 * (unit < 10)}, slope


@pytest.mark.parametrize("sign", [1, -1])
def test_a_result_that_the_earlier_drift_explains_is_inconclusive(did, sign):
    data, slope = drifting(0, sign * 2.4)
    readout = did(data, start="start")
    effect = readout.effects[0]
    assert effect.estimate == approx(6 * slope)
    assert abs(effect.estimate) > 3 * effect.se
    assert readout.verdict.decision == "inconclusive"
    assert "drift before launch" in readout.verdict.reason
    assert effect.p_value > 0.9
    assert effect.ci[0] < 0 < effect.ci[1]
    assert effect.lift_set[0][0] < 0 < effect.lift_set[0][1]


@pytest.mark.parametrize(("effect", "standard_errors"), [(2, 2.4), (2, -2.4), (0.3, 1.2)])
def test_a_drift_that_is_small_or_within_chance_leaves_the_result(did, effect, standard_errors):
    readout = did(drifting(effect, standard_errors)[0], start="start")
    assert readout.verdict.decision == "ship"
    assert readout.effects[0].note is None
