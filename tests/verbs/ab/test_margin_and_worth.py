"""Do-no-harm tests, the chance of being better, and what a change is worth in a year."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import liftwise as lw
from tests.helpers import ab, check, two_arms, users
from tests.verbs.ab.test_progress import logs


def rates(control, new, size=1_000_000, **options):
    totals = {"arm": ["control", "new"], "n": [size] * 2, "y": [control, new]}
    return ab(totals, count="n", **options)


@pytest.mark.parametrize(
    ("new", "options", "decision", "words"),
    [  # the lift is known to within 0.8 points
        (100_000, {}, "ship", "rules out a fall of over 3.0%"),
        (98_500, {}, "ship", "by -1.5%"),
        (97_500, {}, "inconclusive", "a fall of over 3.0% cannot be ruled out"),
        (95_000, {}, "reject", "past the margin of 3.0%"),
        (95_000, {"lower_is_better": "y"}, "ship", "rules out a rise"),
        (105_000, {"lower_is_better": "y"}, "reject", "past the margin"),
        (98_500, {"margin": "0.003 abs"}, "ship", "-0.150 pts"),
        (98_500, {"margin": "0.002 abs"}, "inconclusive", "cannot be ruled out"),
        (98_500, {"planned_units": 20_000_000}, "inconclusive", "cannot be ruled out"),
    ],
)
def test_a_margin_ships_when_a_larger_loss_is_ruled_out(new, options, decision, words):
    verdict = rates(100_000, new, **{"margin": 0.03, **options}).verdict
    assert verdict.decision == decision
    assert words in verdict.reason


def test_a_relative_margin_needs_a_baseline():
    noise = stats.zscore(np.random.default_rng(0).normal(size=500))
    for readout in (ab(two_arms(noise, noise + 1), margin=0.03), rates(0, 0, margin=0.03)):
        assert readout.verdict.decision == "untrustworthy"
        assert "0.001 abs" in check(readout, "margin").message
    assert rates(0, 0, margin="0.001 abs").verdict.decision == "ship"
    early = rates(0, 0, size=50, margin=0.03, planned_units=10_000)
    assert early.details["monitor"]["action"] == "continue"


def test_two_losses_within_the_margin_do_not_ship_if_together_they_may_pass_it():
    totals = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [10**6] * 4}
    totals["y"] = [100_000, 98_500, 98_500, 97_000]
    readout = ab(totals, arm=["a", "b"], control=0, count="n", margin=0.03)
    assert readout.verdict.decision == "inconclusive"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": 0.03, "guardrails": {"y": 0.01}}, "both limit"),
        ({"margin": 3}, "such as 0.03"),
        ({"margin": -0.03}, "above zero"),
        ({"per_year": 0}, "above zero"),
        ({"per_year": 1e6, "metrics": "y/x"}, "adds up over units"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    with pytest.raises(lw.InputError, match=message):
        ab(users(100), **options)


def test_the_chance_of_being_better_is_near_the_flat_priors_posterior():
    rng = np.random.default_rng(0)
    control, new = (rng.beta(hits + 1, 18_001 - hits, 200_000) for hits in (900, 972))
    posterior = approx(np.mean(new > control), abs=0.002)
    assert rates(900, 972, 18_000).effects[0].chance_better == posterior
    assert lw.calc("900/18000", "972/18000").effects[0].chance_better == posterior
    assert 1 - rates(900, 972, 18_000, lower_is_better="y").effects[0].chance_better == posterior


def test_a_years_total_is_the_effect_times_its_units():
    readout = rates(900, 972, 18_000, per_year=2_000_000)
    effect = readout.to_dict()["effects"][0]
    assert effect["yearly"]["estimate"] == approx(8000)
    assert effect["yearly"]["ci"] == approx([2e6 * end for end in effect["ci"]])
    assert effect["treated_value"] == approx(0.054)
    assert all(text in str(readout) for text in ("5.400%", "95.6%", "+8,000"))


def test_blanks_and_segments_have_their_share_of_the_year_and_a_ratio_none():
    data = users(lift=0.1).assign(half=lambda own: own.user_id % 2, n=2)
    data["y"] = data.y.where(data.user_id % 8 < 2)
    whole, ratio, *parts = ab(data, ["y", "y/n"], segments="half", per_year=1000).effects
    assert (whole.yearly.estimate, ratio.yearly) == (approx(250 * whole.estimate), None)
    assert parts[0].yearly.estimate == approx(125 * parts[0].estimate)


def test_averages_and_extremes_of_events_have_no_yearly_total():
    metrics = ["sum(amount)", "max(amount) > 0", "avg(amount)", "max(amount)"]
    effects = lw.ab(**logs() | {"metrics": metrics, "per_year": 1000}).effects
    assert [bool(own.yearly) for own in effects] == [True, True, False, False]


def test_under_a_trigger_the_year_counts_every_exposed_unit():
    options = logs()
    events, is_new = options["events"], options["data"].arm == "new"
    events["kind"] = np.where(events.id % 4, "view", "cart")
    events["amount"] += 5 * (is_new & (events.kind == "cart"))
    effect = lw.ab(**options, trigger="kind = 'cart'", per_year=1000).effects[0]
    assert effect.yearly.estimate == approx(250 * effect.estimate, rel=0.01)


def test_a_report_carries_the_tests_name_and_dates(tmp_path):
    options = logs(days=2)
    options["data"] = pd.concat([options["data"].assign(flag=name) for name in ("a<b", "other")])
    readout = lw.ab(**options, experiment_column="flag", experiment="a<b")
    readout.report(tmp_path / "report.html")
    title = (tmp_path / "report.html").read_text().split("<title>")[1].split("</title>")[0]
    assert "a&lt;b" in title
    assert "2026-03-02 to 2026-03-03" in title


def test_a_plan_file_names_its_report(tmp_path):
    users(200).to_csv(tmp_path / "users.csv", index=False)
    ab(tmp_path / "users.csv", margin="0.5 abs", per_year=1000).save_plan(tmp_path / "banner.toml")
    result = lw.run(tmp_path / "banner.toml").result
    assert (result.name, result.spec.margin, result.spec.per_year) == ("banner", "0.5 abs", 1000)
