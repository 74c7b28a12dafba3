"""The decision, the p-value, the intervals and the sentence come from one confidence set."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import liftwise as lw
from liftwise import wording
from liftwise.stats.dunnett import Dunnett
from tests.helpers import ab


def assert_one_story(readout):
    for effect in readout.effects:
        if effect.p_adjusted is None:
            assert readout.verdict.arms[effect.arm] in ("inconclusive", "untrustworthy")
            continue
        is_significant = effect.p_adjusted < 0.05
        low, high = effect.ci_adjusted
        assert is_significant == (not low <= 0 <= high)
        if pieces := effect.lift_set_adjusted:
            assert is_significant == (not any(low <= 0 <= high for low, high in pieces))
        wanted = "inconclusive" if not is_significant else "ship" if low > 0 else "reject"
        assert readout.verdict.arms[effect.arm] in (wanted, "untrustworthy")
    reason = readout.verdict.reason
    assert "n/a" not in reason
    for ends in re.findall(r"plausibly ([+-])\S+ to ([+-])", reason):
        assert ends[0] == ends[1]
    for ends in re.findall(r"below ([+-])\S+(?: pts)? or above ([+-])", reason):
        assert ends == ("-", "+")


def test_calc_tells_one_story_whatever_the_counts():
    rng = np.random.default_rng(0)
    cases = [((990, 99000), (17, 1000)), ((990, 99000), (5, 1000)), ((0, 20), (20, 20))]
    for _ in range(400):
        sizes = np.ceil(10 ** rng.uniform(0, 6, 2)).astype(int)
        rate = rng.choice([0.001, 0.01, 0.3, 0.99])
        hits = rng.binomial(sizes, np.minimum(rate * rng.choice([0.3, 1, 2], 2), 1))
        cases.append(tuple(zip(hits.tolist(), sizes.tolist(), strict=True)))
    for control, treatment in cases:
        assert_one_story(lw.calc(control, treatment))


@pytest.mark.parametrize("seed", range(60))
def test_ab_tells_one_story_over_counts_arms_splits_and_looks(seed):
    rng = np.random.default_rng(seed)
    names = ["control", "b", "c", "d", "e"][: rng.integers(2, 6)]
    sizes = np.ceil(10 ** rng.uniform(1.5, 4.5, len(names))).astype(int)
    rate = rng.choice([0.003, 0.05, 0.5])
    near_the_limit = rng.choice([-2.3, 0, 2.3], len(names)) * np.sqrt(rate / sizes)
    buyers = rng.binomial(sizes, np.clip(rate + near_the_limit, 0, 1))
    readout = ab(
        {"arm": names, "users": sizes, "y": buyers},
        count="users",
        split=dict(zip(names, sizes.tolist(), strict=True)),
        planned_units=int(sizes.sum() * rng.uniform(0.5, 3)) if seed % 3 == 0 else None,
    )
    assert_one_story(readout)


def test_dunnetts_level_is_the_published_one():
    # Dunnett (1964), table II, infinite degrees of freedom: two, four and nine arms of one size.
    for arms, critical in ((2, 2.21), (4, 2.44), (9, 2.69)):
        level = Dunnett(np.full(arms, 0.5)).level(0.05)
        assert stats.norm.isf(level / 2) == approx(critical, abs=0.005)


def test_corrected_p_values_and_intervals_are_scipys():
    rng = np.random.default_rng(1)
    noise = [stats.zscore(rng.normal(size=n)) for n in (4000, 2000, 3000)]
    arms = [10 + shift + part for shift, part in zip((0, 0.06, 0.02), noise, strict=True)]
    labels = np.repeat(["control", "b", "c"], [len(arm) for arm in arms])
    readout = ab({"arm": labels, "y": np.concatenate(arms)}, interval="fieller")
    theirs = stats.dunnett(*arms[1:], control=arms[0])
    assert [effect.p_adjusted for effect in readout.effects] == approx(theirs.pvalue, abs=2e-3)
    lows = [effect.ci_adjusted[0] for effect in readout.effects]
    assert lows == approx(theirs.confidence_interval().low, abs=5e-4)


def test_an_arm_that_is_significant_only_alone_shows_an_interval_through_zero():
    totals = {"arm": ["control", "b", "c"], "users": [5000] * 3, "y": [500, 565, 505]}
    readout = ab(totals, count="users")
    effect = readout.effects[0]
    assert effect.ci_adjusted[0] < 0 < effect.ci[0]
    assert wording.lifts(effect.lift_set_adjusted) in str(readout)
    assert wording.lifts(effect.lift_set) not in str(readout)


def test_the_headline_names_an_arm_that_lost():
    totals = {"arm": ["control", "b", "c"], "users": [9000] * 3, "y": [1000, 1010, 750]}
    assert '"c" lowered y by 25.0%' in ab(totals, count="users").verdict.reason


def guarded(control_errors, new_errors, limit, sizes=(500, 1000)):
    rows = [
        {"arm": arm, "users": size, "y": round(rate * size), "error": errors}
        for arm, size, rate, errors in zip(
            ("control", "new"), sizes, (0.1, 0.2), (control_errors, new_errors), strict=True
        )
    ]
    return ab(
        pd.DataFrame(rows),
        ["y", "error"],
        count="users",
        split=dict(zip(("control", "new"), sizes, strict=True)),
        lower_is_better="error",
        guardrails={"error": limit},
    )


@pytest.mark.parametrize("control_errors", range(1, 9))
def test_a_rare_event_that_soars_breaks_its_guardrail(control_errors):
    readout = guarded(control_errors, 80, "10%")
    assert readout.verdict.decision == "reject"
    assert readout.effects[1].lift_set[0][0] > 0.1


def test_a_guardrail_says_which_way_it_may_move():
    assert "may rise by 10.0%" in str(guarded(50, 100, "10%"))
    totals = {"arm": ["control", "new"], "users": [900, 900], "y": [90, 90]}
    assert "may fall by 1.0%" in str(ab(totals, count="users", guardrails={"y": 0.01}))


def test_no_crash_at_all_holds_an_absolute_guardrail_once_there_are_enough_units():
    needed = math.log(0.025) / math.log(1 - 0.001)
    for size, decision in ((0.9 * needed, "inconclusive"), (1.1 * needed, "ship")):
        assert guarded(0, 0, "0.001 abs", (1000, round(size))).verdict.decision == decision
    assert '"0.001 abs"' in guarded(0, 0, "10%").verdict.reason


def test_an_absolute_guardrail_is_in_the_metrics_own_units():
    # The rise is 3 points, give or take 0.3.
    sizes = (50_000, 50_000)
    readouts = [guarded(2500, 4000, f"{limit} abs", sizes) for limit in (0.025, 0.03, 0.035)]
    assert [readout.verdict.decision for readout in readouts] == ["reject", "inconclusive", "ship"]
