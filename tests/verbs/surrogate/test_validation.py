import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

import liftwise as lw
from liftwise.demos import make_demo
from liftwise.demos.surrogate import BOOST, TRUE_LIFT, simulate_seekers
from liftwise.readout import execute
from tests.helpers import check
from tests.verbs.surrogate.worlds import gap, given, learned, people


def test_a_valid_surrogate_passes_and_its_buckets_are_level():
    past = people(10_000, seed=3, shift=0.3)
    readout = learned(validation=past)
    row, buckets = readout.details["validation"][0], readout.details["calibration"]
    assert check(readout, "surrogacy").status == "pass"
    assert row["true"]["estimate"] == approx(gap(past, "y"))
    assert row["bias"]["estimate"] == approx(row["naive"]["estimate"] - gap(past, "y"))
    assert sum(each["n"] for each in buckets) == 10_000
    assert [each["ratio"] for each in buckets] == approx([1] * 20, abs=0.02)
    assert "Bucket" in repr(readout)


def test_a_direct_effect_fails_and_is_the_bias():
    readout = learned(validation=people(10_000, seed=3, shift=0.3, direct=-0.2))
    low, high = readout.details["validation"][0]["bias"]["ci"]
    assert low < 0.2 < high
    assert check(readout, "surrogacy").status == "fail"
    assert readout.verdict.decision == "untrustworthy"
    assert readout.effects[0].estimate > 0


def test_direct_effects_that_cancel_fail_by_bucket():
    past = people(10_000, seed=3)
    past["y"] += 0.4 * np.sign(past.guess - 10) * (past.arm == "new")
    found = check(learned(validation=past), "surrogacy")
    assert found.status == "fail"
    assert "same prediction" in found.message


def test_an_outcome_that_never_moves_fails_though_no_bucket_can_be_tested():
    found = check(given(outcome="y", validation=people(1000, 3, 0.5).assign(y=0)), "surrogacy")
    assert found.status == "fail"
    assert "a true one of 0" in found.message


@pytest.mark.parametrize(("size", "shift"), [(2, 0.3), (10, 0.3), (150, 0.3), (10_000, 0.0)])
def test_a_past_test_that_cannot_tell_warns(size, shift):
    readout = given(outcome="y", validation=people(size, seed=3, shift=shift))
    assert check(readout, "surrogacy").status == "warn"
    assert "too little to tell" in " ".join(repr(readout).split())


def biased_by(z, seed):
    """A past test whose bias is z standard errors, which by hand are each sqrt(2 / 1000)."""
    past = people(2000, seed, shift=0.3)
    error = past.y - past.guess
    by_arm = error.groupby(past.arm)
    error = (error - by_arm.transform("mean")) / by_arm.transform("std")
    return past.assign(y=past.guess + error - z * np.sqrt(2 / 1000) * (past.arm == "new"))


@pytest.mark.parametrize(
    ("biases", "words"),
    [((2.4, 2.4, 2.4), "together"), ((2.4, -2.4, 2.4, -2.4), "differs between")],
)
def test_biases_too_slight_alone_fail_together(biases, words):
    past = [biased_by(z, seed) for seed, z in enumerate(biases)]
    assert check(given(outcome="y", validation=past[0]), "surrogacy").status != "fail"
    found = check(given(outcome="y", validation=past), "surrogacy")
    assert found.status == "fail"
    assert words in found.message


def test_the_validated_reading_takes_off_the_pooled_bias_and_adds_its_error():
    readout = given(outcome="y", validation=[biased_by(1, seed) for seed in range(4)])
    effect, se = readout.effects[0], np.sqrt(2 / 1000)
    assert effect.validated.estimate == approx(effect.naive.estimate - se)
    assert effect.validated.se == approx(np.hypot(effect.naive.se, se / 2), rel=0.002)
    assert readout.details["pooled_bias"]["se"] == approx(se / 2, rel=0.002)
    assert "validated" in repr(readout)
    assert given().effects[0].validated is None


def test_arms_that_share_a_control_are_not_independent_evidence():
    past = biased_by(1, seed=0)
    again = past[past.arm == "new"].assign(arm="other", id=lambda d: d.id + 5000)
    pooled = given(outcome="y", validation=pd.concat([past, again])).details["pooled_bias"]
    assert pooled["se"] == approx(np.sqrt(1 / 1000 + 1 / 2000), rel=0.003)


def test_historys_error_is_shared_by_past_tests_and_cancels_in_the_validated_reading():
    history = people(100, seed=1).drop(columns=["arm", "before"])
    past = [people(2000, seed, shift=2) for seed in range(3, 6)]
    readout = learned(people(4000, 2, shift=2), history=history, validation=past)
    effect = readout.effects[0]
    # Were history's error independent between the three tests, a third of it would be left.
    assert readout.details["pooled_bias"]["se"] ** 2 > 2 / 3 * effect.variance.model
    assert effect.validated.se**2 < 0.5 * effect.variance.model
    assert effect.validated.ci[0] < 2 < effect.validated.ci[1]


def test_several_past_tests_give_t_values_and_agreement():
    past = {f"test{seed}": people(2000, seed, shift) for seed, shift in enumerate((0.5, 0, -0.5))}
    readout = given(outcome="y", validation=past)
    for row, table in zip(readout.details["validation"], past.values(), strict=True):
        new, control = table[table.arm == "new"], table[table.arm == "control"]
        for key, column in (("true", "y"), ("naive", "guess")):
            t = stats.ttest_ind(new[column], control[column], equal_var=False).statistic
            assert row["t"][key] == approx(t)
        assert abs(row["t"]["corrected"]) < abs(row["t"]["naive"])
    decisions = [row["decisions"]["true"] for row in readout.details["validation"]]
    assert decisions == ["ship", "inconclusive", "reject"]
    assert readout.details["agreement"]["corrected"] == 3
    assert "in 3 of 3" in " ".join(repr(readout).split())


@pytest.mark.parametrize(("unit", "ids_in_history"), [(None, True), ("id", True), ("id", False)])
def test_units_in_both_tables_are_scored_out_of_fold(unit, ids_in_history):
    """A tree that memorises its rows would otherwise predict the direct effect too."""
    past = people(4000, seed=3, direct=0.5)
    history = past if ids_in_history else past.drop(columns="id")
    readout = learned(history=history, validation=past, unit=unit, model=DecisionTreeRegressor())
    assert readout.details["validation"][0]["bias"]["estimate"] == approx(-0.5, abs=0.15)
    assert readout.details["mse"] > 1.5


def test_repeated_people_in_history_stay_in_one_fold():
    past = people(4000, seed=3, direct=0.5).rename(columns={"id": "user_id"})
    history = past.loc[past.index.repeat(2)]
    readout = learned(history=history, validation=past, model=DecisionTreeRegressor())
    assert readout.details["mse"] > 1.5
    assert readout.details["validation"][0]["bias"]["estimate"] == approx(-0.5, abs=0.15)


def public(path, **options):
    return lw.surrogate(path, history=path, validation=path, **options)


@pytest.mark.parametrize(("strata", "true"), [([], 16.1), (["female"], 21.0)])
def test_job_corps_fails(reference_data, strata, true):
    path, signals = reference_data / "ab/jobcorps.csv.gz", ["earnq4", "pworky1"]
    readout = public(
        path, arm="assignment", control=0, outcome="earny4", surrogates=signals, strata=strata
    )
    assert check(readout, "surrogacy").status == "fail"
    assert readout.details["validation"][0]["true"]["estimate"] == approx(true, abs=0.06)
    assert readout.effects[0].estimate < 0


def test_star_does_not_fail(reference_data):
    path, signals = reference_data / "ab/star.csv", ["math_k", "read_k"]
    readout = public(
        path, arm="class_type", control="regular", outcome="math_3", surrogates=signals
    )
    assert check(readout, "surrogacy").status != "fail"
    assert readout.details["validation"][1]["naive"]["estimate"] == approx(4.4, abs=0.5)


def test_the_demo_finds_its_own_truth(tmp_path):
    demo = make_demo("surrogate", tmp_path)
    readout = execute(demo.spec)
    low, high = readout.effects[0].lift_set[0]
    everyone = simulate_seekers(1_000_000, BOOST, seed=0)
    new, control = (everyone["chance"][everyone["variant"] == arm] for arm in ("new", "control"))
    assert new.mean() / control.mean() - 1 == approx(TRUE_LIFT, abs=0.01)
    assert low < TRUE_LIFT < high
    assert {each.status for each in readout.checks} == {"pass"}
