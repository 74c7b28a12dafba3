"""Values that a number's or a time's usual reading would get wrong."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import liftwise as lw
from liftwise import InputError
from tests.io.test_files import column, save  # noqa: F401 (fixtures)
from tests.io.test_frames import fetch

# ruff: noqa: F811

AROUND_A_THOUSAND = [910, 1189, 883, 1150, 874, 12059, 0]


def evidence(readout, option):
    return [
        guess["value"] for guess in readout.to_dict()["presumptions"] if guess["option"] == option
    ]


@pytest.mark.parametrize("form", ["{} €", "{}", "€{}", "R$ {}", "{} kr", "${}"])
@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_mark_that_follows_on_from_hundreds_sets_off_thousands(column, form, mark, separator):
    cells = [form.format(f"{number:,}".replace(",", mark)) for number in AROUND_A_THOUSAND]
    assert column(cells, separator)[1] == AROUND_A_THOUSAND


def test_thousands_are_noticed_below_the_first_rows_and_in_frames(column):
    assert column([*map(str, range(500, 800)), "1.150"])[1][-1] == 1150
    assert fetch({"x": ["910", "883", "874", "1.150"]}, "x") == [874, 883, 910, 1150]
    assert fetch({"x": [910, 883, "874", 1.155]}, "x") == [1.155, 874, 883, 910]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.150 €", "2.300 €"],
        ["5", "1.150"],
        ["950", "951", "952", "1200", "1.150"],
        ["1.150"] * 250 + ["950"],
    ],
)
def test_three_digits_that_nothing_settles_are_refused(column, cells):
    with pytest.raises(InputError, match="`decimal`"):
        column(cells)
    assert 1150 in column(cells, decimal="comma")[1]
    assert 1.15 in column(cells, decimal="point")[1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,150", "$2,300"], [1150, 2300]),
        (["CA$1,150.50", "CA$3"], [1150.5, 3]),
        (["Rs. 1,15,000", "Rs. 20.5"], [115000, 20.5]),
        (["1 150,5 HUF"], [1150.5]),
        (["CA$1 095,541", "CA$738,250"], [1095.541, 738.25]),
        (["950", "951", "952", "1.150", "0.5"], [950, 951, 952, 1.15, 0.5]),
        (["12", " -   ", "7"], [12, 0, 7]),
        (["$ 12.50", " $ -   ", "$ 0.00"], [12.5, 0, 0]),
        (["12,50 €", "- €"], [12.5, 0]),
        (["12", "-", "0"], [12, None, 0]),
    ],
)
def test_amounts(column, cells, expected):
    assert column(cells)[1] == expected


@pytest.mark.parametrize("dash", ["-", "–", "—"])
def test_a_dash_in_a_column_without_zeros_is_asked_about(column, dash):
    with pytest.raises(InputError, match="`dash`"):
        column(["12", dash, "7"])
    assert column(["12", dash], dash="zero")[1] == [12, 0]
    assert column(["12", dash], dash="missing")[1] == [12, None]


def test_one_large_fraction_among_whole_numbers_is_not_thousands(column):
    with pytest.raises(InputError, match="`decimal`"):
        column(["120", "340", "560", "233.333"])


def test_guesses_are_listed(save):
    rows = ["control,910", "control,883", "control, -   ", "new,874", "new,1.150", "new,1.189"]
    readout = lw.ab(save("\n".join(["arm,y", *rows])), arm="arm", metrics="y")
    assert readout.effects[0].estimate == pytest.approx((874 + 1150 + 1189 - 910 - 883) / 3)
    assert "decimal comma" in evidence(readout, "decimal")[0]
    assert "is zero" in evidence(readout, "dash")[0]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-02 10:04:00 America/New_York",
        "3/2/2026 3:04\u202fPM",
        "Monday, March 2nd, 2026 at 3:04 p.m.",
        "Mon, 02 Mar 2026 15:04:00 +0000",
        "Mon Mar 02 2026 16:04:00 GMT+0100 (Central European Standard Time)",
        "Mon Mar  2 15:04:00 UTC 2026",
        "2026-03-02 17:04 GMT+2",
        "2026-03-02 20:34 UTC+5:30",
        "2026-03-02 07:04:00 PST",
        "2026-03-02 16:04:00 +0100 CET",
        "2026-03-02T16:04+01:00[Europe/Paris]",
        "2026年3月2日 15:04",
        "20260302T150400Z",
        "02MAR2026:15:04:00",
        "2026-03-02 15:04:00,000",
    ],
)
def test_spellings_of_a_time(column, cell):
    values = column([cell, "2026-03-02 15:04:00"], date_order="mdy")[1]
    assert values == [datetime(2026, 3, 2, 15, 4)] * 2


def test_a_short_year_may_come_first(column):
    cells = ["26/01/05", "26/01/12", "26/01/19"]
    with pytest.raises(InputError, match="`date_order` to ymd"):
        column(cells)
    with pytest.raises(InputError, match="`date_order` to ymd"):
        column(["26/01/05", "26/01/06"])
    assert column(cells, date_order="ymd")[1] == [date(2026, 1, day) for day in (5, 12, 19)]


def arms(labels, ids=None):
    size = 10 * len(labels)
    return {"arm": labels * 10, "id": ids or list(range(size)), "y": np.arange(size) % 7}


@pytest.mark.parametrize(
    "word", ["NULL", "(not set)", "(unknown)", "Unknown", "\\N", "NA", "nan", "undefined", "#N/A"]
)
def test_words_for_no_value_name_no_arm_and_no_unit(word):
    assert [
        e.arm for e in lw.ab(arms(["control", "new", word]), arm="arm", metrics="y").effects
    ] == ["new"]
    ids = [word if n >= 12 else f"{n}.0" for n in range(20)]
    effect = lw.ab(arms(["control", "new"], ids), arm="arm", unit="id", metrics="y").effects[0]
    assert (effect.n_control, effect.n_treated) == (6, 6)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["control", "none"], {}),
        (["null", "new"], {"control": "null"}),
        (["control", "N/A"], {"split": {"control": 1, "N/A": 1}}),
        (["EU", "NA"], {"control": "EU"}),
    ],
)
def test_words_that_are_arms(labels, options):
    assert lw.ab(arms(labels), arm="arm", metrics="y", **options).effects[0].arm == labels[1]


def logs(days=range(-6, 40)):
    """Exposures at all hours of 26 March in some zone, and an event of each unit on each day."""
    rng = np.random.default_rng(0)
    exposures = pd.DataFrame({"id": range(24), "arm": ["control", "new"] * 12})
    exposures["ts"] = [datetime(2026, 3, 26, hour, 7) for hour in range(24)]
    rows = [(unit, datetime(2026, 3, 26) + timedelta(day)) for unit in range(24) for day in days]
    events = pd.DataFrame(rows, columns=["id", "ts"])
    return exposures, events.assign(y=rng.integers(100, size=len(events)))


def from_logs(exposures, events, **options):
    options = {"arm": "arm", "unit": "id", "time": "ts", "window": "7d", **options}
    return lw.ab(exposures, events=events, metrics="sum(y)", **options)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Asia/Tokyo"])
@pytest.mark.parametrize("form", ["frame", "text", "utc", "parquet"])
def test_events_at_local_midnight_are_dates(zone, form, tmp_path):
    exposures, events = logs()
    week = events[events.ts.between("2026-03-26", "2026-04-01")].groupby(events.id % 2).y.sum() / 12
    exposures["ts"] = exposures.ts.dt.tz_localize(zone)
    events["ts"] = events.ts.dt.tz_localize(zone)
    if form in ("text", "utc"):
        events["ts"] = (events.ts.dt.tz_convert(UTC) if form == "utc" else events.ts).astype(str)
    if form == "parquet":
        events.to_parquet(events := tmp_path / "events.parquet")
    effect = from_logs(exposures, events, adjust="none").effects[0]
    assert effect.estimate == pytest.approx(week[1] - week[0])


def test_the_day_of_exposure_is_no_feature_west_of_greenwich():
    exposures, events = logs(range(-4, 10))
    local = [
        log.assign(ts=log.ts.dt.tz_localize("America/Sao_Paulo")) for log in (exposures, events)
    ]
    expected = from_logs(exposures, events, adjust="cuped").effects[0].estimate
    assert from_logs(*local, adjust="cuped").effects[0].estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    "coded",
    [
        *(
            lambda ts, unit=unit: (ts - datetime(1970, 1, 1)) // pd.Timedelta(1, unit)
            for unit in ("s", "ms", "us", "ns")
        ),
        lambda ts: (ts - datetime(1899, 12, 30)) / timedelta(days=1),
        lambda ts: ts.dt.strftime("%Y%m%d%H%M%S"),
        lambda ts: ts.dt.strftime("%Y%m%d%H").astype(int),
        lambda ts: ts.dt.strftime("%Y%m%d").astype(int),
    ],
)
def test_numbers_that_stand_for_times(coded):
    exposures, events = logs(range(10))
    expected = from_logs(exposures, events, adjust="none").effects[0].estimate
    readout = from_logs(exposures, events.assign(ts=coded(events.ts)), adjust="none")
    assert readout.effects[0].estimate == pytest.approx(expected)
    assert evidence(readout, "time")


@pytest.mark.parametrize(("days", "zone"), [(range(10), None), (range(4), UTC)])
def test_a_nightly_job_is_not_a_local_midnight(days, zone):
    exposures, events = logs(days)
    events["ts"] = (events.ts + timedelta(hours=23)).dt.tz_localize(zone)
    assert not evidence(from_logs(exposures, events, adjust="none", window="2d"), "time")


def test_other_numbers_are_not_times():
    exposures, events = logs(range(10))
    with pytest.raises(InputError, match="must hold dates or times"):
        from_logs(exposures, events.assign(ts=events.ts.dt.day))


def kept(data, where):
    effect = lw.ab(data, arm="arm", metrics="y", where=where).effects[0]
    return effect.n_control + effect.n_treated


@pytest.mark.parametrize(
    ("where", "hours"),
    [
        ("ts >= '2026-03-01T09:00:00-08:00'", 7),
        ("'2026-03-01 09:00 -0800' <= ts", 7),
        ("ts >= timestamptz '2026-03-01 09:00:00-08'", 7),
        ("ts + interval 1 hour >= '2026-03-01T09:00:00-08:00'", 8),
        ("ts between '2026-03-01T09:00+05:00' and '2026-03-01T09:00Z'", 6),
        ("day >= '2026-03-20T00:00-08:00'", 5),
    ],
)
def test_a_literal_keeps_its_zone(where, hours):
    times = [datetime(2026, 3, 1, hour) for hour in range(24)]
    days = [date(2026, 3, day) for day in range(1, 25)]
    data = {"arm": ["control", "new"] * 12, "y": range(24), "ts": times, "day": days}
    assert kept(data, where) == hours


@pytest.mark.parametrize(
    ("where", "rows"),
    [("v = '1.10'", 4), ("v in ('1.1', '2')", 8), ("v like '1.1%'", 10), ("v = 1.1", 10)],
)
def test_quotes_compare_the_text(save, where, rows):
    versions = ["1.10"] * 4 + ["1.1"] * 6 + ["2"] * 2
    lines = [f"{'new' if n % 2 else 'control'},{n},{v}" for n, v in enumerate(versions)]
    assert kept(save("\n".join(["arm,y,v", *lines])), where) == rows


@pytest.mark.parametrize(
    "form",
    ["frame", "csv", "clock", "parquet", "xlsx", "relation", "b - a", "extract(epoch from b - a)"],
)
def test_durations_are_seconds(form, tmp_path):
    spans = pd.to_timedelta([30, 90.5, 100_000, 61], "s")
    data = pd.DataFrame({"arm": ["control", "control", "new", "new"], "y": spans})
    data["a"] = datetime(2026, 3, 1, tzinfo=ZoneInfo("UTC"))
    data["b"] = data.a + spans
    if form == "clock":
        data["y"] = ["0:00:30", "00:01:30.5", "27:46:40", "0:01:01"]
    elif form == "xlsx":
        book = openpyxl.Workbook()
        for row in [("arm", "y"), *zip(data.arm, spans.to_pytimedelta(), strict=True)]:
            book.active.append(row)
        book.save(data := tmp_path / "data.xlsx")
    elif form == "relation":
        data = duckdb.connect().from_df(data)
    elif form in ("csv", "parquet"):
        getattr(data, f"to_{form}")(data := tmp_path / "data")
    effect = lw.ab(data, arm="arm", metrics=form if "-" in form else "y").effects[0]
    assert effect.estimate == pytest.approx((100_061 - 120.5) / 2)


def test_times_among_dates_keep_their_hours():
    mixed = pd.Series([date(1970, 1, 1), datetime(1970, 1, 1, 0, 0, 1)], dtype=object)
    assert fetch(pd.DataFrame({"x": mixed}), "x") == [0, 1_000_000]


def test_series_are_paired_by_their_index():
    arm = pd.Series(["control", "control", "new", "new"])
    y = pd.Series([11, 10, 2, 1], index=[3, 2, 1, 0])
    assert lw.ab({"arm": arm, "y": y}, arm="arm", metrics="y").effects[0].estimate == 9
    with pytest.raises(InputError, match="different indexes"):
        lw.ab({"arm": arm, "y": y.set_axis([0, 0, 1, 2])}, arm="arm", metrics="y")
