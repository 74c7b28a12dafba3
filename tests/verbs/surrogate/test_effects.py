import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.dummy import DummyRegressor

import liftwise as lw
from liftwise.randomized.surrogates import scans as passes
from tests.helpers import check, numbers
from tests.verbs.surrogate.worlds import HISTORY, TEST, gap, given, learned, people


def test_a_stated_error_is_added_to_welchs_variance():
    readout = given(mse=2.0)
    effect, naive = readout.effects[0], readout.effects[0].details["naive"]
    new, control = (TEST.guess[TEST.arm == arm] for arm in ("new", "control"))
    variance = (new.var() + control.var()) / 2000
    assert effect.estimate == approx(new.mean() - control.mean())
    welch = stats.ttest_ind(new, control, equal_var=False)
    assert naive["p_value"] == approx(welch.pvalue, rel=1e-9, abs=0)
    assert effect.se**2 == approx(variance + 2 * 2 / 2000)
    assert readout.details["r2"] == approx(TEST.guess.var(ddof=0) / (TEST.guess.var(ddof=0) + 2))
    for lift in effect.lift_set[0]:  # Fieller: at each end, the t statistic is critical
        spread = (new.var() + 2 + (1 + lift) ** 2 * (control.var() + 2)) / 2000
        t = (new.mean() - (1 + lift) * control.mean()) / np.sqrt(spread)
        assert abs(t) == approx(1.96, abs=0.002)


def at_the_naive_threshold(r2):
    spread = np.tile([-1.0, -1, 1, 1], 5000)
    shift = stats.norm.isf(0.025) * np.sqrt(4 / 20_000) * (np.arange(20_000) % 2)
    data = pd.DataFrame({"arm": ["control", "new"] * 10_000, "guess": 5 + spread + shift})
    return given(data, mse=1 / r2 - 1).effects[0]


@pytest.mark.parametrize(("r2", "p"), [(0.85, 0.071), (0.5, 0.166)])
def test_the_published_relation_between_p_values(r2, p):
    effect = at_the_naive_threshold(r2)
    assert effect.details["naive"]["p_value"] == approx(0.05, abs=1e-4)
    assert effect.p_value == approx(p, abs=5e-4)
    assert effect.details["to_settle"]["traffic"] == approx(1 / r2, rel=1e-3)


def test_the_advice_would_just_settle_it():
    data = people(4000, seed=3).assign(guess=lambda d: d.guess + 0.1 * (d.arm == "new"))
    data["guess"] -= (gap(data, "guess") - 0.1) * (data.arm == "new")
    readout = given(data, mse=4.0)
    needs, direct = (readout.effects[0].details[key] for key in ("to_settle", "sensitivity"))
    assert readout.verdict.decision == "inconclusive"
    better = data.guess.var(ddof=0) * (1 / needs["r2"] - 1)
    assert given(data, mse=better).effects[0].p_value == approx(0.05, abs=1e-3)
    moved = data.assign(guess=data.guess + direct["direct_effect"] * (data.arm == "new"))
    assert given(moved, mse=4.0).effects[0].p_value == approx(0.05, abs=1e-3)


def test_the_direct_effect_that_overturns_a_win():
    direct = given().effects[0].details["sensitivity"]["direct_effect"]
    moved = TEST.assign(guess=TEST.guess + direct * (TEST.arm == "new"))
    assert direct < 0
    assert given(moved).effects[0].p_value == approx(0.05, abs=1e-3)


def test_learning_recovers_the_effect_and_the_error():
    readout = learned()
    effect, parts = readout.effects[0], readout.effects[0].details["variance"]
    assert effect.estimate == approx(gap(TEST, "guess"), abs=3 * parts["model"] ** 0.5)
    assert readout.details["mse"] == approx(1, abs=0.08)
    assert readout.details["r2"] == approx(1.25 / 2.25, abs=0.04)
    assert parts["error"] == approx(readout.details["mse"] * 2 / 2000)
    assert parts["model"] == approx(gap(TEST, "a") ** 2 / 3000, rel=0.5)
    assert effect.se**2 == approx(sum(parts.values()))
    assert readout.verdict.decision == "ship"
    assert learned(lower_is_better="y").verdict.decision == "reject"
    assert check(readout, "surrogacy").status == "warn"
    json.dumps(readout.to_dict(), allow_nan=False)


def test_a_learner_that_shrinks_does_not_shrink_the_effect():
    effect = learned(model=DummyRegressor()).effects[0]
    assert effect.estimate == approx(gap(TEST, "guess"), abs=0.03)


def test_a_prediction_on_the_wrong_scale_is_recalibrated():
    data, history = (each.assign(guess=each.guess / 2 + 40) for each in (TEST, HISTORY))
    readout = given(data, mse=None, history=history, outcome="y")
    assert readout.effects[0].estimate == approx(gap(TEST, "guess"), abs=0.03)
    assert readout.details["mse"] == approx(1, abs=0.08)
    assert readout.details["recalibration"]["slope"] == approx(2, abs=0.1)


def test_covariates_reduce_only_the_first_term():
    plain, adjusted = (given(covariates=names).effects[0] for names in ([], ["before"]))
    before, after = plain.details["variance"], adjusted.details["variance"]
    assert after["sampling"] / before["sampling"] == approx(1 - 0.64 / 1.25, abs=0.04)
    assert after["error"] == before["error"]
    assert adjusted.unadjusted.se == approx(plain.se)
    assert adjusted.variance_reduction == approx(1 - (adjusted.se / plain.se) ** 2)


def test_a_covariate_from_during_the_test_fails_and_is_not_used():
    readout = given(covariates=["a"])
    assert check(readout, "covariate_balance").status == "fail"
    assert readout.effects[0].estimate == approx(gap(TEST, "guess"))


def test_a_binary_outcome_in_several_arms():
    history = HISTORY.assign(y=HISTORY.y > 11)
    data = TEST.assign(arm=np.where(np.arange(4000) % 4 == 0, "same", TEST.arm))
    readout = learned(data, history=history, split={"control": 1, "same": 1, "new": 2})
    new = readout.effects[0]
    truth = stats.norm.sf(1, 0.3, 1.5) - stats.norm.sf(1, 0, 1.5)
    assert new.is_rate
    assert new.ci[0] < truth < new.ci[1]
    assert new.p_adjusted == approx(2 * new.p_value)
    assert readout.verdict.arms == {"new": "ship", "same": "inconclusive"}
    assert "Bonferroni" in repr(readout)
    for effect in readout.effects:
        assert effect.ci_adjusted[0] < effect.ci[0] < effect.ci[1] < effect.ci_adjusted[1]


@pytest.mark.parametrize("unit", [None, "id"])
def test_row_order_does_not_matter(unit):
    options = {"unit": unit, "covariates": ["before"]}
    data, history = (each.sample(frac=1, random_state=0) for each in (TEST, HISTORY))
    shuffled = learned(data, history=history, **options).effects[0]
    assert numbers(shuffled) == approx(numbers(learned(**options).effects[0]), rel=1e-7)


def test_the_outcomes_units_do_not_matter():
    moved = learned(history=HISTORY.assign(y=1e9 + 1000 * HISTORY.y), unit="id").effects[0]
    plain = learned(unit="id").effects[0]
    assert (moved.estimate, moved.se) == approx((1000 * plain.estimate, 1000 * plain.se), rel=1e-4)


def test_every_row_three_times_changes_nothing(monkeypatch):
    monkeypatch.setattr(passes, "_ROWS_AT_ONCE", 1000)  # so that units straddle batches
    tripled = given(pd.concat([TEST] * 3), unit="id").effects[0]
    assert numbers(tripled) == approx(numbers(given().effects[0]))
    assert tripled.n_control == 2000


def test_history_measures_how_errors_go_together_within_a_unit():
    history = people(6000, seed=4, noise=0.8).assign(id=np.arange(6000) // 4)
    history["y"] += np.repeat(np.random.default_rng(0).normal(0, 0.6, 1500), 4)
    data = TEST.assign(id=np.arange(4000) // 8 * 2 + np.arange(4000) % 2)
    readout = learned(data, history=history, unit="id")
    assert readout.details["error_correlation"] == approx(0.36, abs=0.05)
    assert readout.effects[0].details["variance"]["error"] == approx(
        2 * (0.36 + 0.64 / 4) / 500, rel=0.1
    )


def test_strata_agree_with_ab():
    data = TEST.assign(group=np.arange(4000) // 2 % 7)[np.arange(4000) % 14 != 1]
    expected = lw.ab(data, arm="arm", metrics=["guess"], strata=["group"], where="b < 1")
    found = given(data, mse=0, strata=["group"], where="b < 1")
    assert numbers(found.effects[0]) == approx(numbers(expected.effects[0]))
    assert any("lack it or the control" in note for note in found.result.notes)


def applications(seekers, seed, boost=0.0):
    rng = np.random.default_rng(seed)
    roster = people(seekers, seed)[["id", "arm", "before"]]
    counts = rng.poisson(1.5 * np.exp(roster.before / 2) * (1 + boost * (roster.arm == "new")))
    events = pd.DataFrame({"id": np.repeat(roster.id.to_numpy(), counts)})
    events["fit"] = rng.random(len(events))
    events["chance"] = 0.4 * events.fit
    return roster, events.assign(hired=rng.random(len(events)) < events.chance)


def test_chances_are_summed_and_a_unit_without_events_is_zero():
    roster, events = applications(3000, seed=5, boost=0.3)
    sums = roster.assign(total=roster.id.map(events.groupby("id").chance.sum()).fillna(0))
    events = pd.concat([events, events.head(3).assign(id=-1)])
    readout = given(roster, events=events, unit="id", prediction="chance", mse=0)
    expected = lw.ab(sums, arm="arm", metrics=["total"]).effects[0]
    assert numbers(readout.effects[0]) == approx(numbers(expected), rel=1e-3)
    notes = " ".join(readout.result.notes)
    assert f"{(sums.total == 0).sum():,} units had no event" in notes
    assert "3 events of units not in the test" in notes


def test_chances_for_each_event_are_learned_and_validated():
    roster, events = applications(4000, seed=6, boost=0.3)
    past, past_events = applications(8000, seed=7, boost=0.5)
    readout = learned(
        roster,
        events=events.drop(columns="hired"),
        unit="id",
        outcome="hired",
        surrogates=["fit"],
        covariates=["before"],
        history=applications(4000, seed=8)[1],
        validation=past,
        validation_events=past_events,
    )
    effect, hires = readout.effects[0], past.id.map(past_events.groupby("id").hired.sum())
    assert effect.lift_set[0][0] < 0.3 < effect.lift_set[0][1]
    assert effect.variance_reduction > 0.05
    # Each application's error has the variance E[p (1 - p)], and they are independent.
    variance = (0.2 - 0.16 / 3) * len(events) / 2000**2
    assert effect.details["variance"]["error"] == approx(variance, rel=0.15)
    true = readout.details["validation"][0]["true"]["estimate"]
    assert true == approx(gap(past.assign(hires=hires.fillna(0)), "hires"))
    assert check(readout, "surrogacy").status == "pass"
