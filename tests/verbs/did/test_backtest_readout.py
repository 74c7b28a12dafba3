"""The default estimator as users meet it."""

import pytest
from pytest import approx

import liftwise as lw


@pytest.fixture
def long_panel(make_panel):
    return make_panel(starts=(19,) * 3 + (0,) * 17, periods=24)


def test_the_readout_shows_the_backtest_and_the_weights(long_panel, did, tmp_path):
    readout = did(long_panel, draws=99)
    assert readout.verdict.decision == "ship"
    assert readout.effects[0].estimate == approx(2, abs=0.3)
    assert readout.details["backtest"]["periods"] == 6
    # Noise of 0.3, in a mean of 6 periods less one of 9 to 12, against 19 other units.
    assert readout.details["backtest"]["errors"]["plain"] == approx(0.157, rel=0.25)
    assert sum(unit["weight"] for unit in readout.details["synthetic"]["units"]) == approx(1)
    assert "Backtest" in repr(readout)
    readout.save(tmp_path / "result.json")
    assert repr(lw.load(tmp_path / "result.json")) == repr(readout)


def test_the_naive_reading_is_against_the_controls_as_they_are(long_panel, did):
    means = long_panel.query("time >= 19").groupby("live").y.mean()
    naive = did(long_panel, draws=99, scale="proportional").details["naive"]
    assert naive["treated_vs_control"] == approx(means[1] - means[0])


def test_names_do_not_change_the_result(long_panel, did):
    renamed = long_panel.assign(unit=long_panel.unit.str[::-1])
    first, second = (did(frame, draws=99).effects[0] for frame in (long_panel, renamed))
    assert first.ci == approx(second.ci)


@pytest.mark.parametrize(
    "option", [{"baseline": "average"}, {"inference": "collapse"}, {"controls": "not-yet"}]
)
def test_an_option_of_the_plain_estimator_keeps_it(long_panel, did, option):
    readout = did(long_panel, draws=99, **option)
    cells = long_panel.groupby([long_panel.start > 0, long_panel.time >= 19]).y.mean()
    assert readout.effects[0].estimate == approx(cells.to_numpy() @ [1, -1, -1, 1])
    assert readout.details["backtest"] is None
    reason = None if "controls" in option else f"{next(iter(option))} is given"
    assert readout.details["no_backtest_reason"] == reason


def test_the_interval_for_california_holds_synthetic_dids_estimate(reference_data):
    columns = {"unit": "state", "time": "year", "metric": "packs", "start": "first_treated"}
    effect = lw.did(reference_data / "did" / "prop99.csv", **columns).effects[0]
    assert effect.ci[0] < -15.6 < effect.ci[1]
    assert effect.estimate == approx(-15.6, abs=5)
