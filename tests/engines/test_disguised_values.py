"""Values that need reading give DuckDB's answer in PostgreSQL and in Spark."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import liftwise as lw
from tests.verbs.did.test_saved_panels import LABELS, LAUNCH, NAMES, by_hand, estimate, long, sales

pytestmark = pytest.mark.engines

WEEKS = [
    datetime(2026, 1, 5, tzinfo=ZoneInfo("Europe/Berlin")) + timedelta(weeks=n) for n in range(12)
]


def stored(put, frame):
    return put(pa.table({name: frame[name].tolist() for name in frame}))


@pytest.mark.parametrize(
    ("labels", "launch"),
    [
        ([int(label) for label in LABELS["%m%Y"]], 32026),
        ([week.astimezone(UTC) for week in WEEKS], "2026-03-02"),
        ([int(f"{week:%Y%m%d}") for week in WEEKS], "2026-03-02"),
    ],
)
def test_periods_totals_and_case(put, labels, launch):
    panel = long(sales().assign(France=sales().sum(axis=1)), labels)
    panel.loc[0, "market"] = NAMES[0].upper()
    assert estimate(stored(put, panel), launch) == by_hand(sales())


def test_a_wide_panel(put):
    assert estimate(stored(put, sales().assign(t=range(12))), LAUNCH) == by_hand(sales())


def test_names_zones_and_differences(put):
    began = [datetime(2026, 3, 1, hour) for hour in range(24)]
    rows = {
        "arm": ["control", "new", "(not set)"] * 8,
        "a": began,
        "b": [time + timedelta(seconds=n * n) for n, time in enumerate(began)],
    }
    where = "a >= '2026-03-01T01:00-08:00'"
    (effect,) = lw.ab(put(pa.table(rows)), arm="arm", metrics="b - a", where=where).effects
    seconds = np.arange(9, 24) ** 2
    assert effect.estimate == pytest.approx(seconds[1::3].mean() - seconds[::3].mean())


def test_an_interval_is_seconds(postgres):
    rows = "select arm, n * interval '1 minute' as y from generate_series(1, 4) n, "
    rows += "lateral (select case when n > 2 then 'new' else 'control' end as arm) a"
    assert lw.ab(lw.table(postgres.url, rows), arm="arm", metrics="y").effects[0].estimate == 120
