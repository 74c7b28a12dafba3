"""Segments from amounts and expressions, and the sentence that says where effects differ."""

import numpy as np
import pytest

import liftwise as lw
from tests.helpers import ab, users

RNG = np.random.default_rng(0)
DATA = users().assign(
    age=RNG.integers(20, 60, 4000),
    month=RNG.integers(1, 13, 4000),
    spend=np.where(RNG.random(4000) < 0.7, 0, RNG.uniform(0, 3000, 4000).round(2)),
    country=RNG.choice(["US", "FR"], 4000),
    zip=[f"{code:05}" for code in RNG.integers(990, 1010, 4000)],
)


def sizes(readout, column):
    return {
        own.value: own.n_control + own.n_treated for own in readout.effects if own.column == column
    }


def test_amounts_are_cut_at_round_numbers_and_few_numbers_are_sorted():
    data = DATA.assign(age=DATA["age"].where(DATA.index >= 100))
    readout = ab(data, segments=["age", "month", "spend"])
    ages = np.histogram(data["age"][100:], [0, 30.5, 40.5, 50.5, 99])[0]
    labels = ["30 or less", "31 to 40", "41 to 50", "over 50", "(missing)"]
    assert list(sizes(readout, "age").items()) == list(zip(labels, [*ages, 100], strict=True))
    assert list(sizes(readout, "month")) == [str(month) for month in range(1, 13)]
    assert list(sizes(readout, "spend")) == [
        "0",
        "over 0 to 1000",
        "over 1000 to 2000",
        "over 2000",
    ]


def test_a_saved_file_gives_the_same_ranges_and_codes_stay_codes(tmp_path):
    saved = DATA.assign(spend=[f"${amount:,.2f}" for amount in DATA["spend"]])
    saved["version"] = "1." + (DATA["age"] - 20).astype(str)
    saved.to_csv(tmp_path / "users.csv", index=False)
    readout = ab(tmp_path / "users.csv", segments=["spend", "zip", "version"])
    assert list(sizes(readout, "version")) == [f"1.{minor}" for minor in range(40)]
    assert sizes(readout, "spend") == sizes(ab(DATA, segments="spend"), "spend")
    assert sizes(readout, "zip") == DATA["zip"].value_counts().to_dict()


def test_expressions_are_segments():
    segments = ["country = 'US'", "old=age >= 50", "decade=10 * floor(age / 10)", "lower(country)"]
    readout = ab(DATA, segments=segments)
    assert sizes(readout, "country = 'US'")["true"] == (DATA["country"] == "US").sum()
    assert sizes(readout, "old")["true"] == (DATA["age"] >= 50).sum()
    assert list(sizes(readout, "decade")) == ["20", "30", "40", "50"]
    assert list(sizes(readout, "lower(country)")) == ["fr", "us"]
    with pytest.raises(lw.InputError, match="no aggregate"):
        ab(DATA, segments="sum(spend) > 0")


def test_the_headline_says_where_but_not_by_way_of_a_tiny_segment():
    is_new, data = DATA["arm"] == "new", DATA.copy()
    data["y"] += 2 * (is_new & (data["country"] == "US"))
    data.loc[:11, "country"], noise = "MC", DATA["x"][:12]
    data.loc[:11, "y"] = (
        10 + 6 * is_new[:12] + 9 * (noise - noise.groupby(is_new).transform("mean"))
    )
    reason = ab(data, segments=["country", "month"]).verdict.reason
    assert "differs by country (p < 0.0001)" in reason
    assert reason.index('for "US"') < reason.index('for "FR"')


def test_the_headline_is_corrected_for_the_columns_that_were_tried():
    rng = np.random.default_rng(1)
    columns = {f"s{place}": rng.integers(2, size=len(DATA)) for place in range(20)}
    data = DATA.assign(**columns)
    data["y"] += 0.4 * ((data["arm"] == "new") & (data["s0"] == 1))
    readout = ab(data, segments=list(columns))
    smallest = min(test.lift_p_value for test in readout.result.segments)
    assert 0.05 / 20 < smallest < 0.05
    assert "differs" not in readout.verdict.reason


def test_under_a_monitor_a_difference_must_survive_repeated_looks():
    data = DATA.assign(y=DATA["y"] + 0.7 * ((DATA["arm"] == "new") & (DATA["country"] == "US")))
    once, monitored = (ab(data, segments="country", planned_units=size) for size in (None, 40_000))
    assert "differs" in once.verdict.reason
    assert "differs" not in monitored.verdict.reason


def test_an_infinite_amount_is_in_the_last_range():
    data = DATA.assign(age=DATA["age"].where(DATA["age"] < 59, np.inf))
    assert sizes(ab(data, segments="age"), "age") == sizes(ab(DATA, segments="age"), "age")
