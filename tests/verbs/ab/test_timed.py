"""Metrics in time: days since exposure, a window for each metric, and funnels."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import liftwise as lw
from liftwise.cli import main
from liftwise.io.session import Session
from liftwise.specs.ab import AbSpec
from liftwise.verbs.ab import check_only
from tests.helpers import check, numbers
from tests.verbs.ab import shop

EXPOSURES, EVENTS = shop.logs()
NOON, HOUR = pd.Timestamp("2026-03-02 12:00"), pd.Timedelta("1h")
D7 = "d7=count(*) filter (where floor(days_since_exposure) = 7) > 0"


def ab(metrics, events=EVENTS, exposures=EXPOSURES, **options):
    options = {**shop.COLUMNS, "adjust": "none", "by_day": False, **options}
    return lw.ab(exposures, events=events, metrics=metrics, **options)


def exported(readout, tmp_path):
    readout.export_units(tmp_path / "units.parquet")
    return pd.read_parquet(tmp_path / "units.parquet").set_index("unit").sort_index()


@pytest.fixture(scope="module")
def readout():
    return ab(shop.METRICS, **shop.WINDOWS, by_day=True)


def test_timed_metrics_match_pandas(readout):
    shop.assert_matches_pandas(readout, EXPOSURES, EVENTS)


def test_units_still_in_their_window_are_not_missing_values(readout):
    failed = [each.metric for each in readout.checks if each.name == "missing_values"]
    assert failed == ["wait"]  # only those who order have a time to their first order
    waiting = (shop.END - EXPOSURES.ts).dt.days.between(1, 13).sum()
    assert f"{waiting} more units whose window of 14d had not finished" in " ".join(
        readout.result.notes
    )
    assert sum(line.count for line in readout.result.ledger if "events" in line.table) == len(
        EVENTS
    )


def test_a_metric_reads_the_same_whatever_the_windows_beside_it(readout):
    alone = ab({"revenue": shop.METRICS["revenue"]}, window="14d", by_day=True)
    assert numbers(alone.effects[0]) == approx(numbers(readout.effects[0]))
    days = [[day.estimate for day in each.result.by_day] for each in (alone, readout)]
    assert days[0] == approx(days[1])


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        ("floor(days_since_exposure) = 7", 8),
        ("days_since_exposure < 2 and kind = 'cart'", 2),
        ("days_since_exposure between 1 and 3", 4),
    ],
)
def test_without_a_window_a_metric_waits_for_its_own_days(condition, days):
    effect = ab(f"count(*) filter (where {condition})").effects[0]
    finished = (EXPOSURES.ts <= shop.END - pd.Timedelta(days=days)).sum()
    assert effect.n_control + effect.n_treated == finished


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (D7, {"window": "7d"}, "day 7 .* window of 7d has closed.*'d7': '8d'"),
        ("count(*) filter (where days_since_exposure >= 7)", {}, "has no window"),
        ("count(*) filter (where days_since_exposure = 7)", {}, r"floor\(days_since_exposure\)"),
        ("median(count(*) filter (where days_since_exposure > 9))", {"window": "7d"}, "day 9"),
        (D7, {"windows": {"d8": "9d"}}, "not one of the metrics"),
        (D7, {"windows": ["9d", "10d"]}, "one value"),
        (D7, {"where": "days_since_exposure < 3"}, "for a metric of `events`"),
        ("funnel(kind = 'cart')", {}, "2 to 10 steps"),
        ("funnel('cart', 'order')", {}, "kind = 'cart'"),
        ("funnel(count(*) > 1, kind = 'order')", {}, "cannot hold another"),
        ("funnel(true, true) filter (where amount > 0)", {}, "takes no filter"),
    ],
)
def test_what_cannot_be_measured_is_refused(metric, options, message):
    with pytest.raises(lw.InputError, match=message):
        ab(metric, **options)


def test_a_funnel_needs_events():
    with pytest.raises(lw.InputError, match="for a metric of `events`"):
        lw.ab(EXPOSURES, arm="variant", metrics="funnel(user > 1, user > 2)")


def test_a_column_of_that_name_is_read_as_it_is():
    events = EVENTS.assign(days_since_exposure=-1)
    own, count = ab(["sum(-days_since_exposure)", "count(*)"], events).effects
    assert own.baseline == count.baseline


def test_a_funnel_takes_its_steps_in_order_and_no_event_twice(tmp_path):
    paths = ["co", "oc", "oco", "c", "oo", "o"]  # an hour apart
    rows = [
        (user, NOON + hour * HOUR, kind)
        for user, path in enumerate(paths)
        for hour, kind in enumerate(path)
    ]
    rows += [(6, NOON, "o"), (6, NOON, "c"), (7, NOON - HOUR, "c"), (7, NOON, "o")]
    events = pd.DataFrame(rows, columns=["user", "ts", "k"])
    exposures = pd.DataFrame({"user": range(8), "variant": ["control", "new"] * 4, "ts": NOON})
    metrics = ["bought=funnel(k = 'c', k = 'o')", "again=funnel(k = 'o', k = 'o')"]
    units = exported(ab(metrics, events, exposures), tmp_path)
    assert units.bought.tolist() == [1, 0, 1, 0, 0, 0, 1, 0]
    assert units.again.tolist() == [0, 0, 1, 0, 1, 0, 0, 0]


def test_a_funnel_may_cross_logs_and_goes_by_day_if_one_has_only_dates(tmp_path):
    carts, orders = (EVENTS[EVENTS.kind == kind] for kind in ("cart", "order"))
    logs = {"carts": carts, "orders": orders, "dated": orders.assign(ts=orders.ts.dt.floor("D"))}
    metrics = ["timed=funnel(carts.*, orders.amount > 0)", "dated=funnel(carts.*, dated.*)"]
    metrics.append("soon=funnel(carts.*, orders.days_since_exposure < 1)")
    units = exported(ab(metrics, logs, window="1d", adjust="cuped"), tmp_path)
    assert units.soon.equals(units.timed)
    units = exported(ab(metrics[:2], logs), tmp_path)
    exposed = EXPOSURES.set_index("user").ts
    first = carts[carts.ts >= carts.user.map(exposed)].groupby("user").ts.min().reindex(units.index)
    last = orders.groupby("user").ts.max().reindex(units.index)
    assert (units.timed == (first <= last)).all()
    assert (units.dated == (first.dt.floor("D") <= last)).all()


def test_features_are_the_same_things_before_exposure(tmp_path):
    metrics = {name: shop.METRICS[name] for name in ("checkout", "d7", "active")}
    units = exported(ab(metrics, window="14d", adjust="cuped"), tmp_path)
    past = shop.timed(EXPOSURES, EVENTS).query("-14 <= days < 0").groupby("user")
    expected = {
        "checkout": past.kind.agg(shop.walks),
        "d7": past.size() > 0,
        "active": past.days.agg(lambda days: np.floor(-days).nunique()),
    }
    for name, values in expected.items():
        values = values.astype(float).reindex(units.index, fill_value=0)
        assert (units[f"{name}, 14 days before"] == values).all()


def test_cupac_learns_timed_metrics_and_a_window_that_no_unit_has_closed_gives_no_effect():
    metrics = {name: shop.METRICS[name] for name in ("checkout", "d7", "revenue")}
    readout = ab(metrics, window="8d", windows={"revenue": "60d"}, adjust="auto")
    checkout, retention, revenue = readout.effects
    assert min(checkout.variance_reduction, retention.variance_reduction) > 0.05
    assert (revenue.estimate, revenue.note) == (None, "No unit's window for it has finished.")
    assert check(readout, "missing_values").status == "pass"


def test_one_flag_gives_both_kinds_of_window(tmp_path):
    for name, frame in {"exposures": EXPOSURES, "events": EVENTS}.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
    words = f"ab {tmp_path}/exposures.parquet --events {tmp_path}/events.parquet --unit user"
    words += " --time ts --arm variant --metric a=count(*) --metric b=count(*) --adjust none"
    words += f" --window 14d --window b=1d --save {tmp_path}/saved.json"
    assert CliRunner().invoke(main, words.split()).exit_code == 0
    spec = lw.load(tmp_path / "saved.json").result.spec
    assert (spec.window, spec.windows) == ("14d", {"b": "1d"})


def test_a_plan_waits_for_each_metrics_own_window():
    metrics = ["a=count(*)", "b=count(*)", D7]
    options = {"unit": "user", "time": "ts", "adjust": "none", "per_week": 700, "total": 1400}
    plans = lw.plan(EVENTS, metrics=metrics, windows={"b": "1d"}, **options).result.metrics
    assert [each.plan.answer.days for each in plans] == [14 + 7, 14 + 1, 14 + 8]


def test_aa_rehearses_timed_metrics():
    metrics = {name: shop.METRICS[name] for name in ("checkout", "d7")}
    readout = lw.aa(EVENTS, unit="user", time="ts", metrics=metrics, windows={"checkout": "3d"})
    assert [0.02 < rate.false_positive_rate < 0.08 for rate in readout.result.rates] == [True] * 2


def test_before_any_window_has_closed_the_checks_still_run():
    early = {"until": "2026-03-05", "metrics": [D7, "n=count(*)"], "windows": {"n": "5d"}}
    with Session() as session:
        result = check_only(AbSpec(EXPOSURES, events=EVENTS, **shop.COLUMNS, **early), session)
    assert sum(result.units.values()) == (EXPOSURES.ts < "2026-03-05").sum()
