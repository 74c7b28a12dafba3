import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import check, numbers
from tests.verbs.surrogate.worlds import HISTORY, TEST, gap, given, learned

EVERY_TENTH = np.arange(4000) // 2 % 10 == 0


def test_outcomes_not_yet_known_are_counted_and_left_out():
    recent = HISTORY.head(500).assign(y=np.nan, id=np.arange(500))
    readout = learned(history=pd.concat([HISTORY, recent]), unit="id")
    assert numbers(readout.effects[0]) == approx(numbers(learned(unit="id").effects[0]))
    assert readout.details["history"] == {"rows": 3000, "without_outcome": 500}
    assert any("500 rows whose outcome is not known" in note for note in readout.result.notes)


def test_missing_signals_are_kept_and_counted():
    history = HISTORY.assign(b=HISTORY.b.mask(np.arange(3000) < 300))
    readout = learned(TEST.assign(b=TEST.b.mask(EVERY_TENTH)), history=history)
    described = readout.details["signals"][1]
    assert (described["missing_in_history"], described["missing_in_test"]) == (300, 400)
    assert readout.effects[0].n_control == 2000
    assert check(readout, "missing_values").status == "warn"


def test_gaps_in_one_arm_that_history_never_had_fail():
    data = TEST.assign(a=TEST.a.mask(EVERY_TENTH & (TEST.arm == "new")))
    assert check(learned(data), "missing_values").status == "fail"


def test_rows_without_their_prediction_are_left_out():
    readout = given(TEST.assign(guess=TEST.guess.mask(EVERY_TENTH)))
    assert numbers(readout.effects[0]) == approx(numbers(given(TEST[~EVERY_TENTH]).effects[0]))
    assert readout.effects[0].n_control == 1800
    assert "400" in check(readout, "missing_values").message


def test_an_arm_without_any_prediction_has_no_effect():
    readout = given(TEST.assign(guess=TEST.guess.mask(TEST.arm == "new")))
    assert readout.effects[0].estimate is None
    assert "no unit with a value" in " ".join(repr(readout).split())


def test_signals_beyond_history_warn():
    assert check(learned(), "signal_range").status == "pass"
    found = check(learned(TEST.assign(a=TEST.a + 2 * (TEST.arm == "new"))), "signal_range")
    assert found.status == "warn"
    assert '"a"' in found.message


def test_one_wild_signal_is_counted_and_does_not_decide():
    readout = learned(TEST.assign(a=TEST.a.mask(np.arange(4000) == 0, 1e12)))
    assert readout.effects[0].estimate == approx(gap(TEST, "guess"), abs=0.03)
    assert readout.details["signals"][0]["outside_history"] >= 1


def test_text_signals_match_whatever_their_case_and_new_values_warn():
    def plans(table):
        return table.assign(plan=np.where(table.a > 0, "it's Pro", "free"))

    options = {"surrogates": ["plan"], "history": plans(HISTORY), "unit": "id"}
    data = plans(TEST)
    effect = learned(data.assign(plan=data.plan.str.upper()), **options).effects[0]
    step = HISTORY.y[HISTORY.a > 0].mean() - HISTORY.y[HISTORY.a <= 0].mean()
    assert effect.estimate == approx(step * gap(data.assign(pro=data.a > 0), "pro"), rel=0.01)
    unseen = learned(data.assign(plan=data.plan.mask(EVERY_TENTH, "team")), **options)
    assert check(unseen, "signal_range").status == "warn"


def test_the_checks_of_any_randomized_test():
    assert check(given(TEST[(TEST.arm == "new") | EVERY_TENTH]), "sample_ratio").status == "fail"
    twice = pd.concat([TEST] * 2).rename(columns={"id": "user_id"})
    assert check(given(twice), "repeated_units").status == "fail"
    mixed = given(pd.concat([TEST, TEST.head(200).assign(arm="new")]), unit="id")
    assert check(mixed, "mixed_assignment").status == "fail"
    assert mixed.effects[0].n_control == 1900


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": TEST.drop(columns="b")}, '"b" in the data, as `surrogates` needs'),
        ({"history": HISTORY.drop(columns="b")}, '"b" in the history, as `surrogates` needs'),
        ({"validation": TEST}, '"y" in the past test, as `outcome` needs'),
        ({"surrogates": ["a", "Y"]}, '"y" is the outcome'),
        ({"surrogates": ["a", "id"], "unit": "id"}, '"id" is the unit'),
        ({"outcome": "y/a"}, "a ratio or an aggregate"),
        ({"outcome": None}, "`outcome` is needed"),
        ({"history": None}, "`history` is needed"),
        ({"history": HISTORY.head(20)}, "too small: the history has 20 rows"),
        ({"history": HISTORY.assign(y=np.nan)}, "No row of the history has a value"),
        ({"history": HISTORY.assign(y=0)}, "always 0"),
        ({"history": HISTORY.assign(a=np.inf)}, "nfinite"),
        ({"data": TEST.assign(a=np.nan)}, '"a" of the data is empty'),
        ({"data": TEST.assign(a="high")}, '"a" of the data holds text'),
        ({"prediction": "guess"}, "not both"),
        ({"mse": 1}, "`mse` is for `prediction`"),
        ({"surrogates": [], "prediction": "guess", "mse": 1}, "either `history`"),
        ({"events": TEST}, "`events` needs `unit`"),
        ({"events": TEST.assign(id=-TEST.id), "unit": "id"}, "Only 0 of"),
        ({"events": TEST, "unit": "id", "validation": TEST}, "`validation_events`"),
        ({"lower_is_better": ["z"]}, "not one of the metrics"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(lw.InputError, match=message):
        learned(**options)
