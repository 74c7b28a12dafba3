"""Factorial tests, against contrasts of cell means done by hand."""

import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import liftwise as lw
from liftwise.cli import main
from tests.helpers import check

DESIGN = {"arm": ["price", "banner"], "control": {"price": "low", "banner": "off"}, "metrics": "y"}


def crossed(price=0.0, banner=0.0, both=0.0, size=4000, banners=("off", "on"), shares=None):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "price": rng.choice(["low", "high"], size, p=shares),
            "banner": rng.choice(banners, size),
            "x": rng.normal(size=size),
            "views": rng.integers(1, 9, size),
        }
    )
    high, on = data["price"] == "high", data["banner"] == "on"
    mean = 10 + data["x"] + price * high + banner * on + both * (high & on)
    return data.assign(y=mean + rng.normal(size=size))


def by_hand(units, d, weights):
    """A contrast of the cells' ratios, and its error."""
    value = variance = 0.0
    for (price, banner), cell in units.groupby(["price", "banner"]):
        ratio, weight = cell["y"].sum() / cell[d].sum(), weights(price, banner)
        value += weight * ratio
        variance += weight**2 * ((cell["y"] - ratio * cell[d]) / cell[d].mean()).var() / len(cell)
    return pytest.approx([value, variance**0.5])


@pytest.mark.parametrize(
    ("metric", "d", "unit"), [("y", "one", None), ("y/views", "views", "home")]
)
def test_effects_and_interactions_are_contrasts_of_the_cells(metric, d, unit):
    data = crossed(0.3, 0.2, 0.4, banners=("off", "on", "wide"), shares=[0.7, 0.3]).assign(one=1)
    data["home"] = data["price"] + data["banner"] + (data.index // 20).astype(str)
    units = data.groupby(["home", "price", "banner"], as_index=False).sum() if unit else data
    options = {"metrics": metric, "unit": unit, "split": {"price": {"low": 7, "high": 3}}}
    readout = lw.ab(data if unit else data.drop(columns="home"), **DESIGN | options)
    sign, on = {"low": -1, "high": 1}, {"off": -1, "on": 1, "wide": 0}
    high, banner, _ = readout.effects
    assert [own.arm for own in readout.effects] == ["price=high", "banner=on", "banner=wide"]
    assert [high.estimate, high.se] == by_hand(units, d, lambda p, _: sign[p] / 3)
    assert [banner.estimate, banner.se] == by_hand(units, d, lambda _, b: on[b] / 2)
    first = readout.details["interactions"][0]
    assert first["between"] == ["price=high", "banner=on"]
    assert [first["estimate"], first["se"]] == by_hand(units, d, lambda p, b: sign[p] * on[b])
    assert high.p_adjusted == pytest.approx(1 - (1 - high.p_value) ** 3, rel=1e-4, abs=1e-12)
    assert unit or check(readout, "sample_ratio").status == "pass"


def test_covariates_and_segments_serve_main_effects_and_interactions():
    data = crossed(0.5)
    plain, adjusted = (lw.ab(data, **DESIGN, covariates=x, segments="views > 4") for x in ([], "x"))
    errors = [[own.effects[0].se, own.result.interactions[0].se] for own in (plain, adjusted)]
    assert np.divide(*errors) == pytest.approx([2**0.5] * 2, rel=0.04)
    alone = lw.ab(data[data["views"] > 4], **DESIGN).effects[0]
    within = next(own for own in plain.effects if own.value == "true")
    assert [within.estimate, within.se] == pytest.approx([alone.estimate, alone.se])


@pytest.mark.parametrize(
    ("truth", "decision", "arms", "words"),
    [
        ((0.5, -0.5, 0), "ship", ["ship", "reject"], '"price=high" raised'),
        # On average a high price gains, but only beside a banner that does more harm.
        ((-0.3, -3, 2), "inconclusive", ["inconclusive", "reject"], "as it would ship"),
        ((0, -3, 2), "inconclusive", ["inconclusive", "reject"], "as it would ship"),
        # On average both lose, but only because they clash.
        ((0.8, 0, -3), "ship", ["ship", "reject"], '"price=high, banner=off" raised'),
    ],
)
def test_the_verdict_is_of_what_would_ship(truth, decision, arms, words):
    verdict = lw.ab(crossed(*truth), **DESIGN).verdict
    assert (verdict.decision, list(verdict.arms.values())) == (decision, arms)
    assert words in verdict.reason


def test_a_change_that_does_nothing_does_not_ship_with_a_good_one():
    data = crossed(0.8, 0, -3, banners=("off", "on", "wide"))
    readout = lw.ab(data, **DESIGN)
    assert max(readout.result.cells, key=lambda cell: cell.lift).arm == "price=high, banner=wide"
    assert [arm for arm, own in readout.verdict.arms.items() if own == "ship"] == ["price=high"]


def test_losses_that_a_guardrail_allows_one_by_one_do_not_ship_together():
    data = crossed(0.5, 0.5).assign(speed=crossed(-0.35, -0.35)["y"])
    readout = lw.ab(data, **DESIGN | {"metrics": ["y", "speed"]}, guardrails={"speed": 0.06})
    assert [own.guardrail.state for own in readout.effects[2:]] == ["held", "held"]
    assert readout.verdict.decision == "inconclusive"


def test_a_split_may_be_given_cell_by_cell():
    totals = {
        "a": [0, 0, 1, 1],
        "b": [0, 1, 0, 1],
        "n": [7000, *[1000] * 3],
        "y": [700, *[100] * 3],
    }
    split = ["a=0, b=0=70", "a=0, b=1=10", "a=1, b=0=10", "a=1, b=1=10"]
    readout = lw.ab(totals, arm=["a", "b"], control=0, metrics="y", count="n", split=split)
    assert check(readout, "sample_ratio").p_value == pytest.approx(1)


def test_a_factor_that_was_given_to_whole_clusters_is_noticed():
    rng, data = np.random.default_rng(1), crossed()
    data["shop"] = rng.integers(40, size=len(data))
    data["banner"] = np.where(data["shop"] % 2, "on", "off")
    data["y"] += rng.normal(size=40)[data["shop"]]
    assert check(lw.ab(data, **DESIGN), "repeated_units").status == "fail"


def test_it_survives_the_command_line_a_plan_and_storage(tmp_path):
    data = crossed(0.5, both=0.5)
    data.loc[:9, "banner"] = None
    data.loc[10:99, "price"] = data["price"].str.upper()
    data.to_csv(path := tmp_path / "test.csv", index=False)
    readout = lw.ab(path, **DESIGN)
    assert {line.reason: line.count for line in readout.result.ledger} == {
        "used": 3990,
        "had no arm": 10,
    }
    readout.save(tmp_path / "result.json")
    readout.save_plan(tmp_path / "plan.toml")
    assert lw.load(tmp_path / "result.json").result == readout.result
    assert lw.run(tmp_path / "plan.toml").verdict == readout.verdict
    printed = CliRunner().invoke(main, shlex.split(readout.to_dict()["command"])[1:]).output
    assert "price=high and banner=on" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "price = 'low' or banner = 'off'"}, 'No row has "price=high, banner=on"'),
        ({"control": {"price": "low"}}, 'no arm "control" in column "banner"'),
        ({"control": {"prize": "low"}}, 'Did you mean "price"'),
        ({"split": {"price=low": 9}}, 'no share for "price=high"'),
        ({"segments": "banner = 'on'"}, "is the arm"),
        ({"metrics": "median(y)"}, "is a quantile"),
    ],
)
def test_what_makes_no_factorial_test_is_refused(options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.ab(crossed(size=200), **DESIGN | options)
