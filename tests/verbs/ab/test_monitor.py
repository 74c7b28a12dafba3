"""A test that is read every day: what it says to do, how long it has to go, and its history."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import ab, check
from tests.verbs.ab.test_progress import START, logs


def at(z, share, **options):
    """Totals whose effect is z standard errors, at this share of the plan."""
    size = 50_000
    totals = {"arm": ["control", "new"], "n": [size] * 2, "y": [1, 1 + z * (2 / size) ** 0.5]}
    planned = round(2 * size / share)
    return ab(totals | {"v": [1, 1]}, count="n", variances="y=v", planned_units=planned, **options)


@pytest.mark.parametrize(
    ("z", "share", "options", "lead"),
    [
        (2.5, 0.5, {}, "KEEP RUNNING: 50.0% of the 200,000 planned units are enrolled."),
        (3.4, 0.5, {}, "STOP AND SHIP"),
        (2.4, 1, {}, "STOP AND SHIP"),
        (2.3, 1, {}, "STOP, INCONCLUSIVE"),
        (3.9, 0.1, {}, "KEEP RUNNING"),
        (-3.9, 0.1, {}, "STOP AND REJECT"),
        (3.9, 0.1, {"lower_is_better": "y"}, "STOP AND REJECT"),
        (-3.9, 0.1, {"lower_is_better": "y"}, "KEEP RUNNING"),
        (0, 0.1, {"split": {"control": 2, "new": 1}}, "STOP, UNTRUSTWORTHY"),
    ],
)
def test_the_readout_leads_with_what_to_do(z, share, options, lead):
    readout = at(z, share, **options)
    monitor = readout.details["monitor"]
    assert lead in str(readout)
    assert (" p |" in readout.to_markdown()) == ("STOP" in lead)
    assert monitor["action"] == ("stop" if "STOP" in lead else "continue")
    assert monitor["progress"] == approx(share)


@pytest.mark.parametrize(
    ("z", "share", "options", "is_futile"),
    [
        (0, 0.7, {}, True),
        (0, 0.1, {}, False),
        (1.8, 0.7, {}, False),
        (-1.8, 0.7, {}, False),
        (0, 0.7, {"margin": 0.015}, False),
        (-2.4, 0.7, {"margin": 0.015}, True),
    ],
)
def test_it_says_when_the_planned_size_is_unlikely_to_settle_it(z, share, options, is_futile):
    readout = at(z, share, **options)
    assert readout.details["monitor"]["action"] == "continue"
    assert ("unlikely to settle" in readout.verdict.reason) == is_futile


@pytest.mark.parametrize(
    ("window", "planned", "days"),
    [("3d", 96 * 25, 15 + 3), ("14d", 96 * 25, 15 + 14), ("3d", 96 * 9, 2)],
)
def test_days_left_are_those_of_the_arrivals_and_the_last_window(window, planned, days, tmp_path):
    readout = lw.ab(**logs(), window=window, planned_units=planned)
    monitor = readout.details["monitor"]
    assert (monitor["days_left"], monitor["progress"]) == (days, approx(960 / planned))
    assert bool(readout.effects) == (window == "3d")
    assert "KEEP RUNNING" in str(readout)
    assert "2026-03-02 to 2026-03-11" in str(readout)
    readout.save(tmp_path / "saved.json")
    assert lw.load(tmp_path / "saved.json").result == readout.result


def test_days_left_allow_for_arrivals_that_slow_down_or_stop():
    options = logs(days=16) | {"window": "1d", "until": "2026-03-18"}
    count = len(options["data"])  # the count grows as the root of time, so twice takes four times
    options["data"]["ts"] = START + pd.to_timedelta(16 * (np.arange(count) / count) ** 2, "D")
    slowing = lw.ab(**options, planned_units=2 * count)
    assert slowing.details["monitor"]["days_left"] == approx(3 * 16 + 1, abs=1)
    stopped = lw.ab(**options | {"until": "2026-04-01"}, planned_units=2 * count)
    assert stopped.details["monitor"]["days_left"] is None


@pytest.mark.parametrize("has_only_dates", [False, True])
def test_by_date_is_what_each_days_readout_said(has_only_dates):
    options = logs(lift=0.02) | {"window": "2d", "planned_units": 2000}
    if has_only_dates:
        options["events"]["ts"] = options["events"].ts.dt.date
    readout = lw.ab(**options)
    by_date = {own["date"]: own for own in readout.details["by_date"]}
    for date, earlier in (
        ("2026-03-06", lw.ab(**options, until="2026-03-07")),
        ("2026-03-11", readout),
    ):
        then = earlier.effects[0]
        assert [by_date[date]["estimate"], *by_date[date]["ci"]] == approx(
            [then.estimate, *then.ci]
        )
    assert readout.plot()[0].get_label() == "by_date"


def test_the_dates_pass_over_a_stray_exposure_and_end_with_the_last_window():
    options = logs()
    options["data"].loc[5, "ts"] = pd.Timestamp("1970-01-01")
    result = lw.ab(**options, window="2d", until="2026-06-01", planned_units=2000).result
    assert result.timeline.dates == ("2026-03-02", "2026-03-13")
    assert [own.date for own in result.by_date] == [f"2026-03-{day:02}" for day in range(3, 14)]


def test_each_metric_has_the_bound_of_its_own_window():
    options = logs() | {"planned_units": 960}
    both = options | {"metrics": ["y=sum(amount)", "slow=sum(amount)"]}
    readout = lw.ab(**both, window="1d", windows={"slow": "8d"}, guardrails={"slow": 0.01})
    assert readout.effects[1].ci == approx(lw.ab(**options, window="8d").effects[0].ci)
    assert readout.details["monitor"]["measured"] == approx(0.2, abs=0.002)


def test_values_that_still_grow_get_wider_bounds():
    readout = lw.ab(**logs(), planned_units=960)
    effect = readout.effects[0]
    assert (effect.ci[1] - effect.ci[0]) / 2 / effect.se == approx(3.035, abs=0.02)
    assert check(readout, "window").status == "warn"


def test_a_lopsided_stretch_of_a_ramp_counts_for_what_it_tells():
    options = logs(daily=300, treated=np.repeat([0.05, 0.5], 1500))
    options["events"]["amount"] = 1  # so that no verdict can stop it
    readout = lw.ab(**options, window="2min", planned_units=3000)
    monitor = readout.details["monitor"]
    assert monitor["measured"] == approx((4 * 0.05 * 0.95 + 1) / 2, abs=0.03)
    assert (monitor["action"], monitor["days_left"]) == ("continue", approx(5, abs=1))


@pytest.mark.parametrize(
    ("z", "share", "status"), [(0, 0.5, "warn"), (4, 0.5, "fail"), (0, 1, "fail")]
)
def test_a_check_that_only_just_fails_stops_a_decision_but_not_the_test(z, share, status):
    split = {"control": 0.5055, "new": 0.4945}  # 3.5 standard errors from the even counts
    assert check(at(z, share, split=split), "sample_ratio").status == status


def test_a_split_that_lately_broke_is_seen_before_those_windows_close():
    readout = lw.ab(**logs(treated=np.repeat([0.5, 0.2], 480)), window="5d", planned_units=5000)
    statuses = [check(readout, name).status for name in ("sample_ratio", "recent_split")]
    assert statuses == ["pass", "warn"]


def test_too_few_triggered_units_do_not_stop_a_young_test():
    options = logs() | {"trigger": "kind = 'cart'", "planned_units": 100_000}
    events, exposures = options["events"], options["data"]
    events["kind"] = np.where(events.id == exposures.id[exposures.arm == "new"].iloc[0], "cart", "")
    readout = lw.ab(**options)
    assert check(readout, "trigger_balance").status == "warn"
    assert readout.details["monitor"]["action"] == "continue"
    events["kind"] = "view"
    assert lw.ab(**options | {"window": "90d"}).details["monitor"]["action"] == "continue"


def test_it_says_when_enrolment_has_stalled():
    readout = lw.ab(**logs() | {"until": "2026-06-01", "planned_units": 100_000})
    assert "too few arrived in the last week" in readout.verdict.reason
