"""Totals, spend and cooldown, several metrics, and several treatment cells."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw

QUICK = {"draws": 199}


@pytest.fixture(scope="module")
def campaign():
    """In weeks 7 to 9, six markets spend 40 a week more for 120 more; 30 more comes in week 10."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"unit": np.repeat(range(24), 12), "time": np.tile(range(1, 13), 24)})
    frame["day"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * (frame.time - 1), "D")
    frame["live"] = ((frame.unit < 6) & frame.time.between(7, 9)).astype(int)
    frame["cell"] = np.select([frame.unit < 3, frame.unit < 6], ["tv", "radio"], "control")
    frame["cost"] = 40 * frame.live
    frame["usual"] = 1000 + 10 * frame.time + rng.normal(0, 5, len(frame))
    frame["y"] = frame.usual + 3 * frame.cost + 30 * ((frame.unit < 6) & (frame.time == 10))
    return frame


def holds(ratio, truth):
    ((low, high),) = ratio["set"]
    return low < truth < high and high - low < 0.3 * abs(truth)


def test_a_known_spend_divides_the_total(campaign, did):
    details = did(campaign, end=9, spend="cost", **QUICK).details
    total, returned = details["cumulative"], details["return_on_spend"]
    assert details["added_spend"] == {"estimate": 720, "ci": [720, 720]}
    assert returned["set"] == [pytest.approx(np.divide(total["ci"], 720))]
    assert holds(returned, 3)
    assert holds(details["cost_per_added"], 1 / 3)
    assert did(campaign, end=9, spend=720, **QUICK).details["return_on_spend"] == returned


@pytest.mark.parametrize(
    "when",
    [
        {"end": 9, "cooldown": 2},
        {"time": "day", "end": "2026-03-02", "cooldown": "14d"},
        {"time": "day", "end": "2026-03-08", "cooldown": 2, "period": "week"},
    ],
)
def test_a_cooldown_counts_late_sales(campaign, did, when):
    readout = did(campaign, spend="cost", **when, **QUICK)
    assert readout.details["cumulative"]["over"] == 6 * 5
    assert holds(readout.details["return_on_spend"], 3.25)
    assert sum(line.count for line in readout.result.ledger) == len(campaign)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_spend_beyond_the_usual_counts(campaign, did, sign):
    usual = 100 + 2 * campaign.time + np.random.default_rng(0).normal(0, 2, len(campaign))
    cost = usual + sign * campaign.cost
    frame = campaign.assign(cost=cost, y=campaign.usual + 3 * cost)
    details = did(frame, end=9, spend="cost", **QUICK).details
    low, high = details["added_spend"]["ci"]
    assert low < sign * 720 < high < low + 100
    assert holds(details["return_on_spend"], 3)


def test_spend_that_did_not_change_has_no_return(campaign, did):
    cost = 100 + np.random.default_rng(0).normal(0, 2, len(campaign))
    readout = did(campaign.assign(cost=cost), end=9, spend="cost", **QUICK)
    assert readout.result.return_on_spend.set == ((-np.inf, np.inf),)
    assert "did not clearly change" in " ".join(str(readout).split())


def test_a_cost_has_no_ceiling_unless_something_was_added(campaign, did):
    result = did(campaign, metric="usual", end=9, spend="cost", **QUICK).result
    assert result.cost_per_added.set == ((pytest.approx(720 / result.cumulative.ci[1]), np.inf),)


def test_a_cost_that_is_repeated_on_each_order_is_not_added_up(campaign, did):
    orders = campaign.loc[campaign.index.repeat(2 + campaign.unit % 3)]
    options = {"end": 9, "metric": "max(y)", **QUICK}
    with pytest.raises(lw.InputError, match=r"give `spend` as max\(cost\)"):
        did(orders, spend="cost", **options)
    assert did(orders, spend="max(cost)", **options).result.added_spend.estimate == 720
    with pytest.raises(lw.InputError, match=r"Give sum\(y\)"):
        did(orders, end=9, spend=720)
    days = campaign.loc[campaign.index.repeat(7)]
    assert did(days, spend="cost", **options).result.added_spend.estimate == 7 * 720


def test_spend_that_moves_with_sales_narrows_the_return(campaign, did):
    cost = 100 + campaign.cost + np.random.default_rng(0).normal(0, 10, len(campaign))
    frame = campaign.assign(cost=cost, y=campaign.usual + 3 * cost)
    result = did(frame, end=9, spend="cost", **QUICK).result
    ((low, high),) = result.return_on_spend.set
    assert low < 3 < high < low + np.ptp(result.cumulative.ci) / 720 / 2


def test_weights_do_not_change_a_total(make_panel, did):
    frame = make_panel(effect=0, noise=0.01).assign(people=np.repeat([900, *range(1, 20)], 8))
    frame["y"] += frame.live * frame.people / 10
    total = did(frame, weights="people", scale="level", **QUICK).details["cumulative"]
    assert total["estimate"] == pytest.approx(4 * 90.6, abs=0.5)


def test_every_metric_is_measured_and_the_first_decides(campaign, did):
    frame = campaign.assign(returns=campaign.y.where(campaign.unit > 0) / 10)
    options = {"end": 9, **QUICK}
    both = did(frame, metric=["y", "returns"], lower_is_better="returns", **options)
    first = did(frame, **options)
    second = did(frame, metric="returns", lower_is_better=True, **options)
    assert both.effects == first.effects + second.effects
    assert both.verdict.decision == "ship"
    assert "harmed returns" in both.verdict.reason


def test_each_cell_is_compared_with_the_controls_alone(campaign, did, tmp_path):
    frame = campaign.assign(y=campaign.y + 80 * campaign.live * (campaign.cell == "tv"))
    options = {"end": 9, "spend": "cost", "draws": 999}
    readout = did(frame, arm="cell", **options)
    assert [effect.arm for effect in readout.effects] == ["tv", "radio"]
    for effect, other, truth in zip(readout.effects, ("radio", "tv"), (5, 3), strict=True):
        alone = did(frame, where=f"cell <> '{other}'", confidence=0.975, **options).effects[0]
        assert effect.ci_adjusted == pytest.approx(alone.ci)
        assert effect.p_adjusted == pytest.approx(2 * alone.p_value)
        assert holds(effect.details["return_on_spend"], truth)
    by_name = did(frame, arm="cell", treated=None, launch=7, **options)
    assert by_name.effects == readout.effects
    readout.save(tmp_path / "cells.json")
    assert lw.load(tmp_path / "cells.json").to_dict() == readout.to_dict()


def test_treated_units_that_drop_out_void_the_result(make_panel, did):
    frame = make_panel((5,) * 12 + (0,) * 20).query("not (unit < 'u07' and time > 5)")
    assert "exclusions check failed" in did(frame, **QUICK).verdict.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": None, "cooldown": 2}, "needs `end`"),
        ({"cooldown": "14d"}, "holds no dates"),
        ({"cooldown": "soon"}, "or a number of periods"),
        ({"spend": "cost / y"}, "column of costs"),
        ({"spend": "cost", "metric": "ln(y)"}, "logarithm"),
        ({"spend": 720, "arm": "cell"}, "must be a column"),
        ({"arm": "time"}, "several values"),
        ({"arm": "cell", "treated": None, "launch": 7, "where": "unit < 6"}, "Say who was"),
    ],
)
def test_what_cannot_be_totalled_is_refused(campaign, did, options, message):
    with pytest.raises(lw.InputError, match=message):
        did(campaign, **{"end": 9, **QUICK, **options})
