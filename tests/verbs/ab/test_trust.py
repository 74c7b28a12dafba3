"""Ordinary input that could give a confident wrong verdict."""

import ast
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from liftwise.stats.counts import same_shares_p
from tests.helpers import ab, check, users
from tests.verbs.ab.spoilt import DAY, END, START, logs, with_exposures


@pytest.fixture(scope="module")
def world():
    return logs(np.random.default_rng(0), n=600)


def read(world, **options):
    return replace(world, options=options).readout()


def names(readout):
    return [each.name for each in readout.checks]


def test_the_ledger_by_hand():
    exposures = pd.DataFrame(
        {
            "user": ["a", "a", "b", "c", "d", "e", None, "f", "g"],
            "arm": ["control"] * 3 + ["new"] * 4 + [None, "new"],
            "day": [0, 1, 0, 0, 0, 8, 0, 0, 0],
            "is_staff": [0] * 8 + [1],
        }
    )
    events = pd.DataFrame({"user": [*"abcdaaz", None], "day": [1, 1, 2, 2, -1, 9, 1, 1]})
    exposures, events = (
        table.assign(ts=START + (table.pop("day") + 0.5) * DAY) for table in (exposures, events)
    )
    options = {"unit": "user", "time": "ts", "window": "5d", "where": "not is_staff"}
    ledger = ab(exposures, "count(*)", events=events, **options).to_dict()["ledger"]
    assert [(line["reason"], line["count"], line["by_arm"]) for line in ledger] == [
        ("used", 4, {"control": 2, "new": 2}),
        ("of units whose window had not finished", 1, {"control": 0, "new": 1}),
        ("a unit's later exposures", 1, {"control": 1, "new": 0}),
        ("failed `where`", 1, {"new": 1}),
        ("had no unit", 1, {"new": 1}),
        ("had no arm", 1, {}),
        ("used", 4, {}),
        ("used as history", 1, {}),
        ("were outside the unit's window", 1, {}),
        ("matched no unit that was analysed", 1, {}),
        ("had no unit or no time", 1, {}),
    ]


def test_the_end_of_the_logs_is_a_presumption_unless_it_is_given(world):
    (guess,) = read(world).to_dict()["presumptions"]
    assert (guess["option"], "2026-03-21 00:00" in guess["value"]) == ("until", True)
    assert "freshness" not in names(read(world))
    assert read(world, until=END).to_dict()["presumptions"] == []
    assert check(read(world, until=END), "freshness").status == "pass"
    late = read(world, until=END + 5 * DAY)
    assert check(late, "freshness").status == "warn"
    assert sum(late.details["units"].values()) == 600


def test_a_sparse_log_that_falls_quiet_has_not_ended(world):
    crashes = world.events[:3].assign(ts=START + np.array([2.3, 4.5, 9.1]) * DAY)
    logs = {"orders": world.events, "crashes": crashes}
    both = read(world, events=logs, metrics=["sum(orders.amount)", "count(crashes.*)"])
    assert both.details["units"] == read(world).details["units"]


def test_duration_measures_the_test_and_not_the_logs(world):
    short = replace(world, exposures=world.exposures[world.exposures.ts < START + 2 * DAY])
    duration = check(read(short, window="1d"), "duration")
    assert (duration.status, "3.0 days" in duration.message) == ("warn", True)


def test_features_stop_at_the_first_exposure_that_where_drops(world, tmp_path):
    later = world.exposures.assign(ts=world.exposures.ts + 3 * DAY, page="cart")
    both = with_exposures(replace(world, exposures=world.exposures.assign(page="home")), later)
    readout = read(both, where="page = 'cart'", adjust="cuped")
    readout.export_units(path := tmp_path / "units.parquet")
    exported = pd.read_parquet(path)
    feature = exported.set_index(exported.columns[0])[readout.details["features"][0]]
    age = world.events.user.map(world.exposures.set_index("user").ts) - world.events.ts
    before = world.events[(age > 0 * DAY) & (age <= 5 * DAY)].groupby("user").amount.sum()
    assert feature.to_numpy() == approx(before.reindex(feature.index, fill_value=0).to_numpy())


def test_where_asks_which_log_and_can_use_both(world):
    both = replace(world, exposures=world.exposures.assign(kind=["app", "web"] * 300))
    with pytest.raises(lw.InputError, match=r"exposures\.kind to choose units"):
        read(both, where="kind = 'app'")
    with pytest.raises(lw.InputError, match='Did you mean "amount"'):
        read(both, where="amuont > 0")
    with pytest.raises(lw.InputError, match="about one table"):
        read(both, where="activity > amount")
    filtered = read(both, where="exposures.kind = 'app' and events.kind = 'order' and amount > 20")
    by_hand = replace(
        world, exposures=world.exposures[::2], events=world.events.query("amount > 20")
    )
    assert filtered.effects[0].estimate == approx(read(by_hand, until=END).effects[0].estimate)


def test_an_unknown_test_is_refused_with_the_choices():
    with pytest.raises(lw.InputError, match='Did you mean "checkout"'):
        ab(users(100).assign(flag="checkout"), experiment_column="flag", experiment="chekout")


@pytest.mark.parametrize("respell", [str.upper, lambda id: id.replace("-", "")])
def test_uuids_in_another_spelling_are_refused(world, respell):
    def uuid(id):
        return f"{int(id):08x}-abcd-4000-8000-{int(id):012x}"

    exposures = world.exposures.assign(user=world.exposures.user.map(uuid))
    events = world.events.assign(user=world.events.user.map(uuid))
    events.loc[::3, "user"] = events.user[::3].map(respell)
    with pytest.raises(lw.InputError, match="spelt another way"):
        read(replace(world, exposures=exposures, events=events))


def test_a_filter_that_follows_strata_with_their_own_splits_is_not_uneven():
    data = pd.concat([users(treated=0.1).assign(site="a"), users(seed=1).assign(site="b")])
    where = "x > (case when site = 'a' then 1 else -1 end)"
    data = data.drop(columns="user_id")
    assert check(ab(data, where=where, strata="site"), "exclusions").status == "pass"
    assert check(ab(data, where=where), "exclusions").status == "fail"


def test_a_few_lost_units_in_a_tiny_arm_are_no_alarm():
    # Binomial: at least one of five is from an arm of 0.2% with a chance of 1%.
    assert same_shares_p(np.array([[4.0, 1]]), np.array([[49_896.0, 99]])) == approx(0.02, rel=0.01)


def test_even_mixing_only_warns():
    data = users()
    rows = pd.concat([data] * 3)
    stray = data.nlargest(30, "y").assign(
        arm=lambda own: own.arm.map({"new": "control", "control": "new"})
    )
    assert check(ab(pd.concat([rows, stray]), unit="user_id"), "mixed_assignment").status == "warn"
    one_way = data.query("arm == 'control'")[:30].assign(arm="new")
    mixing = check(ab(pd.concat([rows, one_way]), unit="user_id"), "mixed_assignment")
    assert (mixing.status, 'mostly from "control"' in mixing.message) == ("fail", True)


def test_clusters_are_found_in_a_file_sorted_by_arm_and_only_if_they_matter(tmp_path):
    rng, place = np.random.default_rng(0), np.repeat(np.arange(400), 110)
    data = pd.DataFrame({"arm": np.where(place < 200, "control", "new"), "place": place})
    data["os"], data["y"] = rng.choice(list("abc"), len(data)), rng.normal(size=len(data))
    assert check(ab(data), "repeated_units").status == "pass"
    data.assign(y=data.y + rng.normal(0, 0.2, 400)[place]).to_csv(path := tmp_path / "a.csv")
    assert "`unit='place'`" in check(ab(path), "repeated_units").message


def test_a_few_clusters_are_found_under_the_name_of_an_id():
    school = np.repeat(np.arange(8), 50)
    y = np.random.default_rng(0).normal(school // 2)
    data = {"arm": np.where(school % 2, "new", "control"), "school_id": school, "y": y}
    assert check(ab(data), "repeated_units").status == "fail"


def test_a_column_that_describes_the_arm_is_no_cluster():
    data = users()
    assert (
        check(ab(data.assign(page=data.arm + (data.x > 0).astype(str))), "repeated_units").status
        == "pass"
    )


def test_a_check_with_nothing_to_test_is_left_out():
    readout = ab(users()[["arm", "y"]])
    assert "repeated_units" not in names(readout)
    assert [guess["option"] for guess in readout.to_dict()["presumptions"]] == ["unit"]


def test_what_the_change_moved_is_not_offered_as_a_stratum():
    data = users(treated=0.4)
    data["used"] = data.x + (data.arm == "new") > 0
    assert "=" not in check(ab(data), "sample_ratio").message.replace("p =", "")


def test_a_ramp_whose_totals_are_even_is_found():
    data = days([[9000] * 7 + [1000] * 7, [1000] * 7 + [9000] * 7], [0.05] * 7 + [0.1] * 7)
    assert "strata=['day']" in check(ab(data, count="visitors"), "sample_ratio").message


def test_a_test_that_follows_old_history_is_no_straggler(world):
    history = world.events[:2000].assign(ts=world.events.ts[:2000] - 400 * DAY)
    both = replace(world, events=pd.concat([history, world.events]))
    assert read(both).details["units"] == read(world).details["units"]


def test_a_burst_of_events_with_one_stray_date(world):
    burst = world.events[: len(world.events) // 15].assign(ts=END + 900 * DAY)
    both = replace(world, events=pd.concat([world.events, burst]))
    assert read(both).details["units"] == read(world).details["units"]


def days(visitors, rate):
    rng, visitors = np.random.default_rng(0), np.array(visitors)
    visitors = rng.poisson(visitors)
    return pd.DataFrame(
        {
            "arm": np.repeat(["control", "new"], visitors.shape[1]),
            "day": np.tile(np.arange(visitors.shape[1]), 2),
            "visitors": visitors.ravel(),
            "y": rng.binomial(visitors, rate).ravel(),
        }
    )


def test_daily_rows_are_split_by_their_visitors():
    data = days([[1000] * 14, [800] * 14], 0.05)
    assert check(ab(data, "y/visitors", strata="day"), "sample_ratio").status == "fail"
    planned = ab(data, "y/visitors", strata="day", split="control=5,new=4")
    assert check(planned, "sample_ratio").status == "pass"


@pytest.mark.parametrize("split", [(), "control=70,new=30"])
def test_advice_on_the_totals_of_a_ramp_holds(split):
    data = days([[9000] * 7 + [5000] * 7, [1000] * 7 + [5000] * 7], [0.05] * 7 + [0.1] * 7)
    readout = ab(data, count="visitors", split=split)
    assert readout.verdict.decision == "untrustworthy"
    (setting,) = [
        part for part in check(readout, "sample_ratio").message.split("`")[1::2] if "=" in part
    ]
    option, value = setting.split("=")
    effect = ab(data, count="visitors", **{option: ast.literal_eval(value)}).effects[0]
    assert abs(effect.estimate) < 3 * effect.se


def test_a_stray_label_is_named_and_no_split_is_offered():
    totals = {"arm": ["control", "new", "qa"], "users": [5000, 5000, 2], "y": [500, 590, 0]}
    message = check(ab(totals, count="users"), "sample_ratio").message
    assert '"qa" is a stray label' in message
    assert "split=" not in message


@pytest.mark.parametrize("answers", [["yes", "no"], [True, False], [1, 0]])
def test_a_frequency_table(answers):
    table = {"arm": ["control"] * 2 + ["new"] * 2, "y": answers * 2, "n": [400, 3600, 520, 3480]}
    effect = ab(table, count="n").effects[0]
    assert (effect.baseline, effect.estimate) == approx((0.1, 0.03))


def test_daily_totals_of_zero_or_one_stay_totals():
    table = {"arm": ["control"] * 4 + ["new"] * 4, "y": [0, 1] * 4, "n": [100] * 8}
    assert ab(table, count="n").effects[0].baseline == approx(2 / 400)


def test_a_segment_that_the_change_moved_is_void():
    data = users()
    data["tier"] = np.where(data.x + 0.5 * (data.arm == "new") > 0, "paid", "free")
    data["side"] = np.where(data.x > 0, "right", "left")
    readout = ab(data, segments=["tier", "side"])
    has_effect = {each.value: each.estimate is not None for each in readout.effects[1:]}
    assert has_effect == {"free": False, "paid": False, "left": True, "right": True}
    paid = data[data.tier == "paid"].arm.value_counts()
    assert f"{paid['control']:,} / {paid['new']:,}" in str(readout)


def test_a_time_that_never_came_is_not_to_be_filled_with_zero():
    data = users()
    data["y"] = data.y.where(data.x + (data.arm == "new") > 0)
    message = check(ab(data, lower_is_better="y"), "missing_values").message
    assert "coalesce" not in message
    assert "(y) is not null" in message


def test_blanks_inside_the_sums_of_clustered_rows():
    rng, data = np.random.default_rng(0), pd.concat([users(1000)] * 6, ignore_index=True)
    chance, is_new = rng.random(len(data)), data.arm == "new"
    lost = data.assign(y=data.y.mask(is_new & (chance < 0.1)))
    assert check(ab(lost, "sum(y)", unit="user_id"), "missing_values").status == "fail"
    # Here a blank is a visit without a purchase, and the change made more of them buy.
    bought = data.assign(y=data.y.where((chance < 0.2 + 0.2 * is_new) | (data.index < 1000)))
    assert check(ab(bought, "sum(y)", unit="user_id"), "missing_values").status == "pass"
