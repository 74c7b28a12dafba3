"""Timed metrics match plain pandas in each engine."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import liftwise as lw
from tests.verbs.ab import shop

pytestmark = pytest.mark.engines

FRAMES = shop.logs()


@pytest.fixture(scope="module")
def ab(put):
    exposures, events = (put(pa.Table.from_pandas(frame)) for frame in FRAMES)
    return lambda **options: lw.ab(exposures, events=events, **shop.COLUMNS, **options)


def test_timed_metrics(ab):
    readout = ab(metrics=shop.METRICS, **shop.WINDOWS, adjust="none", by_day=False)
    shop.assert_matches_pandas(readout, *FRAMES)


def test_local_dates_are_found(put):
    local = pd.Timestamp("2026-03-01") + pd.to_timedelta(np.arange(960), unit="h") / 4
    users = {"user": np.arange(960), "arm": ["control", "new"] * 480}
    exposures = pa.table(users | {"ts": (local + pd.Timedelta("8h")).as_unit("us")})
    orders = pa.table({"user": users["user"][::3], "ts": local.date[::3]})
    options = {"unit": "user", "arm": "arm", "time": "ts", "window": "1d", "until": "2026-03-20"}
    readout = lw.ab(
        put(exposures), events=put(orders), **options, metrics="count(*)", adjust="none"
    )
    assert readout.effects[0].baseline == pytest.approx(1 / 3)


def test_a_trigger(ab):
    readout = ab(**shop.TRIGGERED, adjust="none", by_day=False)
    shop.assert_triggered_matches_pandas(readout, *FRAMES)
