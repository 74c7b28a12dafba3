"""Panels as reports save them give the answer of the clean panel."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw
from liftwise import InputError

NAMES = ["Lyon", "Lille", "Nice", "Metz", "Brest", "Nancy", "Le Mans", "Dijon"]
LAUNCH = 8


def sales(periods=12, seed=0, names=NAMES):
    """Periods x markets. The first two gain 10 from the launch on."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(80, 300, len(names)) + rng.normal(0, 3, (periods, len(names)))
    values[LAUNCH:, :2] += 10
    return pd.DataFrame(values.round(2), columns=names)


def by_hand(wide):
    change = wide[LAUNCH:].mean() - wide[:LAUNCH].mean()
    return pytest.approx(change.iloc[:2].mean() - change.iloc[2:].mean())


def long(wide, labels=None):
    labels = range(101, 101 + len(wide)) if labels is None else labels
    return wide.assign(t=list(labels)).melt("t", var_name="market", value_name="sales")


def did(data, launch=101 + LAUNCH, **options):
    who = {"treated_units": NAMES[:2], "launch": launch} if launch is not None else {}
    fixed = {"unit": "market", "time": "t", "metric": "sales", "scale": "level"}
    return lw.did(data, **fixed, **who, inference="collapse", **options)


def estimate(*arguments, **options):
    return did(*arguments, **options).effects[0].estimate


MONTHS = pd.date_range("2025-07-01", periods=12, freq="MS")
WEEKS = pd.date_range("2025-11-17", periods=12, freq="7D")
LABELS = {
    **{form: MONTHS.strftime(form) for form in ("%m%Y", "%m%y", "%Y%m", "%m.%Y", "%Y.%m", "M%m%Y")},
    **{form: MONTHS.strftime(form) for form in ("%b-%y", "%b%y", "%B %Y")},
    **{form: WEEKS.strftime(form) for form in ("%d%m%Y", "%m%d%Y", "%d%m%y", "%Y%m%d", "%V%G")},
    **{form: WEEKS.strftime(form) for form in ("%V", "W%V", "%G-W%V")},
    "2025.10": [f"{month.year}.{month.month}" for month in MONTHS],
    "Q42010": [f"Q{n % 4 + 1}{2010 + n // 4}" for n in range(12)],
    "Q4 10": [f"Q{n % 4 + 1} {10 + n // 4}" for n in range(12)],
    "2010.25": [str(2010 + n / 4) for n in range(12)],
    "count": [str(n) for n in range(110, 122)],
}


@pytest.mark.parametrize("form", LABELS)
def test_periods_are_in_calendar_order(form, tmp_path):
    labels, wide = list(LABELS[form]), sales()
    long(wide, labels).to_csv(path := tmp_path / "panel.csv", index=False)
    assert estimate(path, labels[LAUNCH]) == by_hand(wide)
    if form != "2025.10":  # as pandas reads it, with numbers for what looks like them
        assert estimate(pd.read_csv(path), labels[LAUNCH]) == by_hand(wide)


def test_the_readout_shows_the_order():
    text = " ".join(str(did(long(sales(), LABELS["%m%Y"]), "032026")).split())
    assert "from 072025 to 062026, and the launch is in 032026" in text
    assert "Presumed that column" in text


def test_launches_are_in_the_same_order():
    panel = long(sales(), map(int, LABELS["%m%Y"]))
    panel["start"] = np.where(panel.market.isin(NAMES[:2]), 32026, 12027)
    assert estimate(panel, None, start="start") == by_hand(sales())


def test_months_that_numbers_have_merged_are_refused():
    with pytest.raises(InputError, match="tenth of a year"):
        did(long(sales(), map(float, LABELS["2025.10"])), 2026.3)


def test_days_are_not_taken_for_years():
    with pytest.raises(InputError, match="cannot be put in order"):
        did(long(sales(), WEEKS.strftime("%b-%d")), "Jan-12")


@pytest.mark.parametrize(
    "panel",
    [
        long(sales(), WEEKS.isocalendar().week).sort_values("t"),
        long(sales(), MONTHS.month),
        long(sales(), MONTHS.strftime("%b")),
    ],
)
def test_a_new_year_that_is_in_doubt_is_asked_about(panel):
    first, launch = panel.t[0], panel.t[LAUNCH]
    with pytest.raises(InputError, match=f'`first_period` to "{first}"'):
        did(panel, launch)
    assert estimate(panel, launch, first_period=first) == by_hand(sales())


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("form", ["frame", "text", "utc"])
def test_local_midnights_are_dates(zone, form):
    weeks = pd.date_range("2026-02-02", periods=12, freq="7D", tz=zone)
    labels = {"frame": weeks, "text": weeks.astype(str), "utc": weeks.tz_convert(None)}[form]
    for launch in ("2026-03-30", weeks[LAUNCH]):
        assert estimate(long(sales(), labels), launch) == by_hand(sales())


def test_an_epoch_is_read_when_the_launch_is_a_date():
    seconds = [int(week.timestamp()) for week in WEEKS]
    assert estimate(long(sales(), seconds), str(WEEKS[LAUNCH].date())) == by_hand(sales())


@pytest.mark.parametrize(
    "totals",
    [
        {"Total": NAMES},
        {"France": NAMES},
        {"North": NAMES[:3], "South": NAMES[3:], "France": NAMES},
        {"North total": NAMES[:3], "South total": NAMES[3:], "Grand Total": NAMES},
    ],
)
def test_totals_are_not_markets(totals):
    wide = sales(20)
    added = wide.assign(
        **{name: wide[parts].sum(axis=1).round(1) for name, parts in totals.items()}
    )
    readout = did(long(added))
    assert readout.effects[0].estimate == by_hand(wide)
    assert len(readout.to_dict()["presumptions"]) == len(totals)


def test_markets_that_move_in_step_are_not_totals():
    season = np.random.default_rng(0).uniform(50, 150, 20)
    wide = pd.DataFrame(np.outer(season, [1, 2, 3, 4, 5, 6, 7, 28]).round(1), columns=NAMES)
    assert did(long(wide)).effects[0].n_control == 6


def test_rows_of_totals_over_time_are_left_out():
    panel = long(sales(), WEEKS.astype(str))
    totals = panel.groupby("market", as_index=False).sales.sum().assign(t="Total")
    assert estimate(pd.concat([panel, totals]), WEEKS[LAUNCH]) == by_hand(sales())


def test_case_makes_no_second_market():
    panel = long(sales())
    panel["market"] = panel.market.where(panel.t < 110, panel.market.str.upper())
    panel.loc[[0, 1], "market"] = ["Lyon.", "Ｌｙｏｎ"]
    readout = did(panel)
    assert (readout.effects[0].estimate, readout.effects[0].n_control) == (by_hand(sales()), 6)
    assert "only in case" in " ".join(readout.result.notes)


def test_odd_names_are_still_markets():
    wide = sales(names=[*NAMES, "ab", "AB", "NA", "Total Lyon", "Total Nice", "All Saints"])
    assert estimate(long(wide)) == by_hand(wide)


def test_a_column_for_each_market():
    wide = sales().assign(Total=sales().sum(axis=1), t=WEEKS, remark="none")
    assert estimate(wide, WEEKS[LAUNCH]) == by_hand(sales())


@pytest.mark.parametrize(
    ("labels", "launch"), [(WEEKS.strftime("%d/%m/%Y"), "2026-01-12"), (LABELS["Q42010"], "Q12012")]
)
def test_a_column_for_each_period(labels, launch):
    wide = sales().set_axis(labels).T.rename_axis("market").reset_index()
    assert estimate(wide.assign(Total=1), launch) == by_hand(sales())
