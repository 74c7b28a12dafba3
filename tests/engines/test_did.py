"""Each way to roll rows up to a panel gives DuckDB's answer in PostgreSQL and in Spark."""

import numpy as np
import pyarrow as pa
import pytest

import liftwise as lw

pytestmark = pytest.mark.engines

CASES = {
    "weeks from a flag": {"time": "ts", "period": "week", "treated": "live", "metric": "sum(paid)"},
    "months from dates": {"time": "ts", "period": "month", "start": "opens", "weights": "store"},
    "text labels": {"time": "week", "treated": "store < 4", "launch": "week 10", "end": "week 15"},
    "daily costs in weeks": {
        "time": "ts",
        "period": "week",
        "treated": "live",
        "metric": "sum(paid)",
        "spend": "paid * live",
    },
    "a backtest": {"time": "week", "treated": "store < 2", "launch": "week 14"},
    "spend, cells and traits": {
        "time": "week",
        "launch": "week 10",
        "end": "week 15",
        "cooldown": 2,
        "metric": ["sum(paid)", "count(*)"],
        "spend": "paid * live",
        "arm": "cell",
        "covariates": "store",
        "strata": "is_odd",
        "cluster": "store",
    },
}


@pytest.fixture(scope="module")
def orders():
    rng, count = np.random.default_rng(3), 1200
    first, store, hour = (
        np.datetime64("2026-01-01"),
        rng.integers(0, 12, count),
        rng.integers(0, 24 * 140, count),
    )
    live = (store < 4) & (hour >= 24 * 70)
    return pa.table(
        {
            "store": store,
            "ts": (first + hour.astype("timedelta64[h]")).astype("datetime64[us]"),
            "week": [f"week {each}" for each in hour // 168],
            "opens": pa.array(np.full(count, first + 70), mask=store >= 4),
            "live": live,
            "cell": np.where(store < 4, np.where(store < 2, "tv", "radio"), "control"),
            "is_odd": store % 2 == 1,
            "paid": rng.gamma(2, 10, count) + 5 * live,
        }
    )


@pytest.fixture(scope="module")
def stored(put, orders):
    return put(orders)


@pytest.mark.parametrize("case", CASES)
def test_the_same_panel(orders, stored, case):
    options = {"unit": "store", "metric": "paid"} | CASES[case]
    here, there = (lw.did(data, **options) for data in (orders, stored))
    assert there.result.notes == here.result.notes
    assert there.effects[0].ci == pytest.approx(here.effects[0].ci)
    assert there.result.verdict == here.result.verdict
