"""Ordinary input that gives other tools a wrong answer."""

import json
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

import liftwise as lw
from tests.helpers import ab, check, effect, numbers, two_arms, users


def test_null_covariates_keep_every_unit_and_the_error_is_right():
    data = users(20_000)
    data.loc[np.random.default_rng(1).random(len(data)) < 0.3, "x"] = np.nan
    found = effect(data, covariates="x")
    assert found.n_control + found.n_treated == 20_000
    assert found.variance_reduction == approx(0.7 * 0.64, abs=0.02)


def test_a_null_that_the_pilot_misses_is_still_left_out():
    data = users(3000)
    data.loc[2990, "y"], data.loc[2995, "x"] = np.nan, np.nan
    moved_up = pd.concat([data[2900:], data[:2900]])
    late, early = (effect(each, covariates="x") for each in (data, moved_up))
    assert late.n_control + late.n_treated == 2999
    assert numbers(late) == approx(numbers(early), rel=1e-9)


def test_null_outcomes_are_left_out_of_their_own_metric():
    data = users().assign(z=lambda d: d.y.where(d.user_id % 5 > 0))
    readout = ab(data, ["z", "y"], interval="fieller")
    expected = stats.ttest_ind(
        *(data.z[data.arm == a].dropna() for a in ("new", "control")), equal_var=False
    )
    assert readout.effects[0].p_value == approx(expected.pvalue)
    assert [each.n_control + each.n_treated for each in readout.effects] == [3200, 4000]
    assert check(readout, "missing_values").status == "warn"
    assert "coalesce(z, 0)" in check(readout, "missing_values").message


def test_nulls_in_one_arm_void_that_metric_only():
    data = users(lift=0.1).assign(z=lambda d: d.y.where((d.arm == "control") | (d.x > -1)))
    secondary = ab(data, ["y", "z"])
    assert check(secondary, "missing_values").status == "fail"
    assert secondary.verdict.decision == "ship"
    assert "Void" in secondary.effects[1].note
    assert ab(data, ["z", "y"]).verdict.decision == "untrustworthy"


def test_null_rows_within_clusters_are_counted():
    data = users()
    readout = ab(pd.concat([data, data.assign(y=np.nan)[:100]]), unit="user_id")
    assert "100 rows" in check(readout, "missing_values").message


@pytest.mark.parametrize(
    "options", [{}, {"covariates": "x"}, {"covariates": "x", "adjust": "cupac"}]
)
def test_every_row_three_times(options):
    data = users(lift=0.02)
    tripled = effect(pd.concat([data] * 3), unit="user_id", **options)
    assert numbers(tripled) == approx(numbers(effect(data, unit="user_id", **options)), rel=1e-6)


@pytest.mark.parametrize("name", ["user_id", "userid", "Customer ID", "storeId"])
def test_a_repeated_id_without_unit_fails(name):
    readout = ab(pd.concat([users()] * 2).rename(columns={"user_id": name}))
    assert check(readout, "repeated_units").status == "fail"
    assert name in check(readout, "repeated_units").message


def test_ids_of_things_that_were_not_randomized_may_repeat():
    data = users().assign(country_id=lambda d: d.user_id % 40, variant_id=lambda d: d.arm)
    assert check(ab(data), "repeated_units").status == "pass"


@pytest.mark.parametrize(("mixed", "status"), [(20, "warn"), (80, "fail")])
def test_units_in_two_arms_are_left_out(mixed, status):
    data = users()
    swapped = data[:mixed].assign(arm=lambda d: d.arm.map({"new": "control", "control": "new"}))
    readout = ab(pd.concat([data, swapped]), unit="user_id")
    assert check(readout, "mixed_assignment").status == status
    assert f"{mixed} units" in check(readout, "mixed_assignment").message
    assert numbers(readout.effects[0]) == approx(numbers(effect(data[mixed:])))


def test_rows_without_an_arm_or_unit_or_filtered_are_counted():
    data = users().astype({"user_id": "Int64"})
    data.loc[:6, "arm"], data.loc[10:12, "user_id"] = None, None
    readout = ab(data, unit="user_id", where="x < 100 and y <> " + repr(float(data.y[20])))
    notes = " ".join(readout.to_dict()["notes"])
    assert all(text in notes for text in ("7 rows that had no arm", "3 rows", "1 row that failed"))
    assert sum(readout.details["units"].values()) == 3989


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"metrics": "revenu"}, '"revenue"'),
        ({"control": "contrl"}, '"control"'),
        ({"arm": "arms"}, '"arm"'),
        ({"primary": "revenu"}, '"revenue"'),
        ({"covariate": "x"}, '"covariates"'),
        ({"split": {"control": 1, "nwe": 1}}, '"new"'),
        ({"covariates": "arm"}, "is the arm"),
        ({"arm": "user_id"}, "Is it an id"),
        ({"metrics": "arm"}, "must hold numbers"),
        ({"adjust": "cuped"}, "covariates"),
        ({"confidence": 95}, "confidence"),
        ({"where": "x > 100"}, "No rows"),
        ({"where": "arm = 'control'"}, "two are needed"),
        ({"metrics": ["a=x", "a=revenue"]}, "named"),
        ({"metrics": "x = 1"}, "uses no column"),
        ({"segments": "cast(user_id as text)"}, "too many values"),
    ],
)
def test_mistakes_are_named(options, hint):
    with pytest.raises(lw.InputError, match=hint):
        ab(users().rename(columns={"y": "revenue"}), **{"metrics": "revenue", **options})


def test_a_header_in_words_answers_to_its_snake_case():
    readout = ab(users().rename(columns={"user_id": "User Id"}), unit="user_id")
    assert check(readout, "mixed_assignment").status == "pass"


def test_spellings_of_an_arm_are_one_arm():
    data = users()
    messy = data.assign(arm=data.arm.where(data.user_id % 3 > 0, " " + data.arm.str.upper()))
    readout = ab(messy)
    assert numbers(readout.effects[0]) == approx(numbers(effect(data)))
    assert [each.arm for each in readout.effects] == ["new"]
    assert "read as one arm" in str(readout)


def test_a_planned_arm_without_units_fails_the_sample_ratio():
    data = two_arms(np.arange(1000.0), np.arange(1000.0))
    readout = ab(data, split={"control": 1, "new": 1, "other": 1})
    assert check(readout, "sample_ratio").status == "fail"
    assert readout.verdict.decision == "untrustworthy"


def test_unequal_arms_need_a_split():
    data = users(treated=0.1)
    assert check(ab(data), "sample_ratio").status == "fail"
    assert check(ab(data, split="control=90,new=10"), "sample_ratio").status == "pass"


@pytest.mark.parametrize(
    ("labels", "control", "arm"),
    [
        ([0.0, 7.0], 0, "7"),
        ([0, 1], 0.0, "1"),
        (["no", "yes"], "no", "yes"),
        ([False, True], False, "true"),
    ],
)
def test_arms_are_text(labels, control, arm, tmp_path):
    data = users().assign(arm=lambda d: np.array(labels)[(d.arm == "new").astype(int)])
    data.to_csv(tmp_path / "users.csv", index=False)
    for source in (data, tmp_path / "users.csv"):
        assert effect(source, control=control).arm.lower() == arm


@pytest.mark.parametrize(
    ("control", "new", "reason"),
    [
        ([0.1] * 50, [0.1] * 50, "does not vary"),
        ([0.1] * 700, [0.3] * 700, "does not vary"),
        ([0] * 50, [0] * 50, "does not vary"),
        ([1.0], [2.0], "One unit"),
        ([1.0, 2, 3], [2.0], "One unit"),
        ([1.0, 2, 3], [np.nan] * 3, "no unit with a value"),
    ],
)
@pytest.mark.parametrize("interval", ["auto", "bootstrap"])
def test_no_p_value_comes_with_a_reason(control, new, reason, interval):
    readout = ab(two_arms(control, new), interval=interval)
    assert (readout.effects[0].p_value, readout.effects[0].ci) == (None, None)
    assert reason in readout.effects[0].note
    assert readout.verdict.decision == ("untrustworthy" if np.isnan(new[0]) else "inconclusive")
    assert reason.split()[-1] in str(readout)
    json.dumps(readout.to_dict(), allow_nan=False)


def test_a_ratio_with_one_buyer_in_an_arm_has_no_p_value():
    data = two_arms([10, 30, 20, 0], [90, 0, 0, 0], orders=[1, 1, 1, 0, 1, 0, 0, 0])
    assert effect(data, "y/orders").p_value is None


@pytest.mark.parametrize("value", [0.1, np.nan, "same"])
@pytest.mark.parametrize("adjust", ["auto", "cuped", "cupac"])
def test_a_useless_covariate_gives_the_unadjusted_result(value, adjust):
    data = users().assign(x=value)
    assert numbers(effect(data, covariates="x", adjust=adjust)) == approx(numbers(effect(data)))


def test_a_zero_baseline_has_an_effect_but_no_lift():
    readout = ab(two_arms(np.zeros(2000), np.arange(2000) < 30))
    found = readout.effects[0]
    assert (found.estimate, found.lift, found.lift_set) == (approx(0.015), None, None)
    assert found.p_value < 1e-6
    assert readout.verdict.decision == "ship"


def standard(n):
    return stats.zscore(stats.norm.ppf((np.arange(n) + 0.5) / n), ddof=1)


def test_a_baseline_near_zero_gives_an_unbounded_lift():
    readout = ab(two_arms(0.01 + standard(2000), 0.2 + standard(2000)))
    ((low, high),) = readout.effects[0].lift_set
    assert readout.effects[0].p_value < 1e-6
    assert low > 0
    assert high == math.inf
    assert readout.to_dict()["effects"][0]["lift_set"][0][1] is None
    assert "or more" in str(readout)


def test_a_rise_from_a_negative_baseline_is_a_positive_lift():
    found = effect(two_arms(-10 + standard(500), -5 + standard(500)))
    assert found.lift == approx(0.5)
    assert found.lift_set[0][0] < 0.5 < found.lift_set[0][1]


@pytest.mark.parametrize("options", [{}, {"unit": "household"}])
def test_a_huge_offset_loses_no_precision(options):
    data = users(treated=0.3).assign(household=lambda d: d.arm + (d.user_id // 7).astype(str))
    plain = effect(data, covariates="x", **options)
    far = effect(data.assign(y=data.y + 1e9, x=data.x + 1e9), covariates="x", **options)
    assert [far.estimate, far.se, far.p_value] == approx(
        [plain.estimate, plain.se, plain.p_value], rel=1e-4
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: pa.array(y + 100_000, pa.int32()),
        lambda y: pa.array(y + 10**10, pa.int64()),
        lambda y: pa.array([Decimal(int(each)) for each in y], pa.decimal128(9, 2)),
        lambda y: pa.array(y == 1),
        lambda y: pa.array(np.where(y, "TRUE", "FALSE")),
        lambda y: pa.array(np.where(y, "yes", "no")),
    ],
)
def test_every_numeric_type_reads_as_floats(convert):
    data = users().assign(y=lambda d: (d.y > 11).astype(int))
    found, expected = (
        effect(pa.table({"arm": data.arm, "y": convert(data.y.to_numpy())})),
        effect(data),
    )
    assert [found.estimate, found.se] == approx([expected.estimate, expected.se], rel=1e-9)


@pytest.mark.parametrize("column", ["y", "x"])
@pytest.mark.parametrize("options", [{}, {"cap": 0.99}, {"metrics": "quantile(y, 0.5)"}])
def test_infinite_values_name_the_column(column, options):
    data = users()
    data.loc[3000, column] = np.inf
    with pytest.raises(lw.InputError, match=f'"{column}" gives infinite'):
        ab(data, covariates="x", **options)


def test_nan_is_missing_in_polars():
    data = users()
    data.loc[:99, "y"] = np.nan
    frame = pl.DataFrame({name: data[name].tolist() for name in data})
    assert numbers(effect(frame)) == approx(numbers(effect(data)))
    assert effect(frame).se == approx(effect(data[100:]).se)


@pytest.mark.parametrize("adjust", ["auto", "cuped", "cupac"])
@pytest.mark.parametrize("leak", ["number", "text", "missing"])
def test_a_leaked_covariate_is_caught_and_does_not_erase_the_effect(adjust, leak):
    data = users(lift=0.3)
    during = {
        "number": data.y + data.x,
        "text": np.where(data.y > 11, "high", "low"),
        "missing": data.x.where(data.y < 13),
    }
    readout = ab(data.assign(during=during[leak]), covariates=["x", "during"], adjust=adjust)
    assert check(readout, "covariate_balance").status == "fail"
    assert all(word in check(readout, "covariate_balance").message for word in ("during", "strata"))
    assert readout.effects[0].estimate == approx(3, abs=0.25)
    assert readout.effects[0].variance_reduction > 0.5


def test_a_metric_is_not_its_own_covariate():
    assert numbers(effect(users(), covariates="y")) == approx(numbers(effect(users())))


@pytest.mark.parametrize("adjust", ["auto", "cuped", "cupac"])
def test_a_ratio_with_a_covariate_keeps_its_lift(adjust):
    data, rng = users(20_000), np.random.default_rng(2)
    orders = rng.poisson(2, len(data))
    data = data.assign(orders=orders, y=data.y * orders * np.where(data.arm == "new", 1.1, 1))
    found = effect(data, "y/orders", covariates="x", adjust=adjust)
    assert found.lift == approx(0.1, abs=0.012)
    assert found.variance_reduction > 0.35


def test_a_cap_with_rare_buyers_is_taken_over_buyers():
    spend = np.zeros(20_000)
    spend[:100] = np.arange(1, 101)
    spend[99] = 10_000
    found = effect(two_arms(spend, np.zeros(20_000)), cap=0.99)
    assert found.baseline == approx((99 * 100 / 2 + 99) / 20_000)


def test_a_capped_ratio_keeps_the_order_value():
    orders = np.tile(np.r_[np.ones(499), 400], 2)
    found = effect(
        two_arms(20 * orders[:500], 20 * orders[500:], orders=orders), "y/orders", cap="p99"
    )
    assert (found.baseline, found.estimate) == approx((20, 0))
    assert found.p_value is None


def test_an_arm_without_conversions_does_not_get_a_lift_of_exactly_minus_100_percent():
    found = effect(two_arms(np.arange(2000) < 30, np.zeros(2000)))
    # By hand: g = q^2 (0.985 / 30) = 0.126, and a share g / (1 - g) of the rate may be left.
    assert found.lift_set[0] == approx((-1, -0.856), abs=0.002)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("repeats", "status"), [(0, "pass"), (3000, "fail")])
def test_repeats_are_found_in_a_large_table(repeats, status, as_text):
    ids = pl.Series(np.r_[np.arange(600_000), np.arange(repeats)])
    data = pl.DataFrame({"user_id": ids.cast(str) if as_text else ids, "arm": ids % 2, "y": ids})
    assert check(ab(data, control=0), "repeated_units").status == status
