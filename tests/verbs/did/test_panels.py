"""Panels as they really come, and the ways to say who was treated when."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw

STAGGERED = (3,) * 4 + (6,) * 4 + (0,) * 10


def figures(readout):
    effect = readout.effects[0]
    return pytest.approx((effect.estimate, effect.se, effect.p_value, *effect.ci))


def notes(readout):
    return " ".join(readout.result.notes)


def dated(frame, step=7):
    return frame.assign(
        time=pd.Timestamp("2026-01-06") + pd.to_timedelta((frame.time - 1) * step, "D")
    )


def test_every_way_to_state_the_launch_agrees(make_panel, did):
    frame = make_panel().assign(group=lambda each: each.start > 0)
    expected = figures(did(frame)).expected
    assert figures(did(frame, start="start")) == expected
    assert figures(did(frame, treated="group", launch=5)) == expected
    assert figures(did(frame, treated_units=["u00", "U01", "u02 ", "u03"], launch=5)) == expected


@pytest.mark.parametrize(
    "labels",
    [
        [201001, 201002, 201003, 201004, 201101, 201102, 201103, 201104],
        [f"2026-0{month}-01" for month in range(1, 9)],
        [f"week {number}" for number in range(6, 14)],
        [f"Q{quarter} {year}" for year in (2025, 2026) for quarter in range(1, 5)],
        ["2025-W50", "2025-W51", "2025-W52", *(f"2026-W0{week}" for week in range(1, 6))],
    ],
)
def test_period_labels_are_put_in_order(make_panel, did, labels):
    frame = make_panel()
    expected = figures(did(frame)).expected
    frame["time"] = [labels[time - 1] for time in frame.time]
    frame["start"] = [str(labels[4]) if start else "0" for start in frame.start]
    frame = frame.sample(frac=1, random_state=0)
    assert figures(did(frame, start="start")) == expected
    assert figures(did(frame, treated="live", launch=labels[4])) == expected


def test_labels_without_an_order_are_refused(make_panel, did):
    frame = make_panel().assign(time=lambda each: [chr(96 + time) for time in each.time])
    with pytest.raises(lw.InputError, match='"time" cannot be put in order'):
        did(frame)


def test_names_units_and_offsets_do_not_matter(make_panel, did):
    frame = make_panel(STAGGERED)
    expected = did(frame).effects[0]
    renamed = frame.assign(unit=[name[::-1] for name in frame.unit], y=frame.y * 1000)
    assert did(renamed).effects[0].p_value == pytest.approx(expected.p_value)
    shifted = did(frame.assign(y=frame.y + 1e9)).effects[0]
    assert (shifted.estimate, shifted.se) == pytest.approx((expected.estimate, expected.se), 1e-3)


def test_several_rows_in_a_cell_are_combined(make_panel, did):
    frame = make_panel()
    twice = pd.concat([frame.assign(y=frame.y - 1), frame.assign(y=frame.y + 1)])
    readout = did(twice)
    assert figures(readout) == figures(did(frame)).expected
    assert "320 rows were combined into 160 cells" in notes(readout)
    total = did(twice, metric="sum(y)").effects[0].estimate
    assert total == pytest.approx(2 * readout.effects[0].estimate)


def test_a_repeated_row_is_found_in_a_panel_with_gaps(make_panel, did):
    frame = make_panel().drop([70, 90])
    split = pd.concat([frame.drop(6), frame.loc[[6, 6]].assign(y=frame.y[6] + np.array([-9, 9]))])
    assert did(split).effects[0].estimate == pytest.approx(did(frame).effects[0].estimate)


def test_a_week_without_orders_is_zero(make_panel, did):
    frame = make_panel(noise=0, effect=0)
    orders = pd.concat([frame, frame]).query("not (unit == 'u00' and time == 6)")
    readout = did(orders, metric="count(*)", start="start")
    assert readout.effects[0].estimate == pytest.approx(-2 / 16)
    assert "counts as 0 in 1 cell" in notes(readout)


@pytest.mark.parametrize("how", [{}, {"treated": "live", "launch": "2026-02-03"}, {"start": "day"}])
def test_weeks_are_anchored_on_a_tuesday_launch(make_panel, did, how):
    daily = make_panel((29,) * 4 + (0,) * 16, periods=60)
    daily = daily[daily.time > 2]
    whole = daily[daily.time.between(8, 56)].assign(time=lambda each: (each.time - 1) // 7)
    weekly = whole.groupby(["unit", "time"], as_index=False)[["y", "live"]].mean()
    daily = dated(daily, 1).assign(day=np.where(daily.start > 0, "2026-02-03", None))
    readout = did(daily, period="week", **how)
    assert figures(readout) == figures(did(weekly)).expected
    assert readout.details["series"]["periods"][0] == "2026-01-13"
    assert "180 rows from 9 days that fill only a partial week" in notes(readout)


def test_weekly_rows_are_whole_weeks(make_panel, did):
    frame = dated(make_panel())
    assert figures(did(frame, period="week")) == figures(did(frame)).expected


def test_a_partly_treated_month_is_left_out(make_panel, did):
    frame = dated(make_panel((70,) * 4 + (0,) * 16, periods=150, noise=0), 1)
    readout = did(frame, period="month")
    assert readout.details["series"]["periods"] == [f"2026-0{month}-01" for month in range(2, 6)]
    assert readout.effects[0].estimate == pytest.approx(2)
    assert "launch period of 4 units" in notes(readout)


@pytest.mark.parametrize("never", [None, 99])
def test_never_treated_may_be_empty_or_after_the_end(make_panel, did, never):
    frame = make_panel(STAGGERED)
    coded = frame.assign(start=frame.start.where(frame.start > 0, never))
    assert figures(did(coded, start="start")) == figures(did(frame, start="start")).expected


def test_units_and_periods_without_a_comparison_are_named(make_panel, did):
    readout = did(make_panel((1, 1, 2, 2, 4, 4, 7, 7), noise=0))
    assert readout.effects[0].estimate == pytest.approx(2)
    assert [each["launch"] for each in readout.details["cohorts"]] == [2, 4]
    assert '2 units ("u00" and "u01") treated from the start' in notes(readout)
    assert '2 periods ("7" and "8")' in notes(readout)
    assert "later vs always treated" in {
        each["kind"] for each in readout.details["bacon"]["by_kind"]
    }


@pytest.mark.parametrize("baseline", ["average", "last"])
def test_units_that_join_and_leave_do_no_harm_in_a_falling_market(make_panel, did, baseline):
    frame = make_panel(STAGGERED, noise=0)
    late, gone = frame.unit.isin(["u04", "u05"]), frame.unit.isin(["u00", "u10", "u11"])
    readout = did(frame[~(late & (frame.time < 5)) & ~(gone & (frame.time > 4))], baseline=baseline)
    assert readout.effects[0].estimate == pytest.approx(2)
    assert readout.details["bacon"] is None
    assert "Bacon decomposition is left out: the panel is unbalanced" in notes(readout)
    assert readout.verdict.decision != "untrustworthy"


def test_a_cell_without_visitors_is_missing(make_panel, did):
    frame = make_panel(noise=0).assign(n=100.0)
    frame.loc[[2, 77], "n"] = 0
    readout = did(frame.assign(y=frame.y * frame.n), metric="y/n")
    assert readout.effects[0].estimate == pytest.approx(2)
    assert "2 of 160 unit-periods have no value" in notes(readout)


def test_a_campaign_that_ends(make_panel, did):
    frame = make_panel()
    expected = figures(did(frame[frame.time <= 6])).expected
    frame.loc[frame.time > 6, "live"] = 0
    with pytest.raises(lw.InputError, match=r'off for 4 units \("u00".*`end`, such as 6'):
        did(frame)
    assert figures(did(frame, end=6)) == expected
    assert figures(did(frame, end=7)) == expected
    assert "40 rows after the end" in notes(did(frame, start="start", end=6))


def test_named_controls(make_panel, did):
    frame, named = make_panel(), [f"u{place}" for place in range(10, 20)]
    readout = did(frame, control_units=named)
    assert (
        figures(readout) == figures(did(frame[(frame.start > 0) | frame.unit.isin(named)])).expected
    )
    assert "6 units" in notes(readout)


def test_rows_that_cannot_be_used_are_counted(make_panel, did):
    frame = make_panel().astype({"time": float})
    frame.loc[50, "unit"], frame.loc[[60, 61], "time"], frame.loc[70, "y"] = None, np.nan, np.nan
    fit = notes(did(frame, where="unit is null or unit <> 'u19'"))
    for part in (
        "8 rows that do not",
        '1 row without a "unit"',
        '2 rows without a "time"',
        "y: 1 row",
    ):
        assert part in fit


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"treated": None}, "Say who was treated when"),
        ({}, {"treated": "live", "start": "start"}, "Give only one"),
        ({}, {"treated_units": ["u00"]}, "needs `launch`"),
        ({}, {"treated_units": ["u0O"], "launch": 5}, "not in the data.*Did you mean"),
        ({}, {"treated_units": ["u00"], "launch": 1}, "periods run from 1 to 8"),
        ({}, {"treated_units": ["u00"], "launch": "March"}, "needs a number"),
        ({}, {"treated": "start"}, "give it as `start`"),
        ({}, {"treated": "start > 0"}, "first treated period as `launch`"),
        ({}, {"treated": "lvie"}, "lvie"),
        ({}, {"start": "time"}, "several launches"),
        ({}, {"control_units": ["u00"]}, "1 treated unit"),
        ({}, {"period": "week"}, "rolls up dates"),
        ({}, {"where": "start > 0"}, "no controls"),
        ({}, {"where": "start > 9"}, "no rows"),
        ({}, {"metric": "quantile(y, 0.9)"}, "is a quantile"),
        ({}, {"metric": "y - 50", "scale": "proportional"}, "below zero"),
        ({}, {"controls": "synthetic", "inference": "cluster"}, "tested by placebo"),
        ({}, {"lower_is_better": "z"}, "not one of the metrics"),
        ({"live": 0}, {}, "marks no unit"),
        ({"y": np.inf}, {}, '"y" gives infinite'),
        ({"y": np.nan}, {}, "has no values"),
        ({"w": -1}, {"weights": "w"}, "below zero"),
    ],
)
def test_bad_input_names_its_cause(make_panel, did, change, options, message):
    with pytest.raises(lw.InputError, match=message):
        did(make_panel().assign(**change), **options)


def test_panels_past_the_limits_are_refused(did):
    rows = np.arange(30_000)
    frame = pd.DataFrame({"unit": rows, "time": rows, "live": 0, "y": 1.0})
    with pytest.raises(lw.InputError, match="over 2,000 periods"):
        did(frame)
    with pytest.raises(lw.InputError, match="limit of 50,000,000 cells"):
        did(frame.assign(time=rows % 2000))
