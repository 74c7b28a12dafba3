"""An analysis of logs reads only the days that it needs, and gets the whole log's answer."""

import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import liftwise as lw
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import instant
from liftwise.sql.source import Selection
from tests.engines.conftest import ENGINES

pytestmark = pytest.mark.engines

START, HOUR = np.datetime64("2026-03-01", "us"), np.timedelta64(3_600_000_000, "us")
_rng = np.random.default_rng(4)
EXPOSURES = pa.table(
    {
        "user": np.arange(300),
        "arm": ["control", "new"] * 150,
        "ts": START + HOUR * _rng.integers(0, 24 * 10, 300),
    }
)
EVENTS = pa.table(
    {
        "user": _rng.integers(0, 300, 12_000),
        "ts": pa.array(START + HOUR * _rng.integers(-24 * 600, 24 * 120, 12_000)).cast(
            pa.timestamp("us", "UTC")
        ),
        "amount": _rng.gamma(2, 5, 12_000),
    }
)
OPTIONS = {"arm": "arm", "unit": "user", "time": "ts", "metrics": "sum(amount)"}
OPTIONS |= {"until": "2026-04-20", "by_day": False}


@pytest.mark.parametrize("put", [*ENGINES, "bigquery"], indirect=True, scope="session")
def test_each_kind_of_time_is_bounded_in_utc(put):
    times = [datetime(2026, 3, day, hour) for day in (1, 2, 3) for hour in (0, 23)]
    seconds = [int(time.replace(tzinfo=UTC).timestamp()) for time in times]
    columns = {"clock": times, "zoned": [time.replace(tzinfo=UTC) for time in times]}
    columns |= {"day": [time.date() for time in times], "seconds": seconds}
    columns |= {"micros": [n * 10**6 for n in seconds], "digits": [20260300 + t.day for t in times]}
    with Session() as session:
        source = session.open(put(pa.table(columns | {"n": 2 ** np.arange(6)})), DataSpec())
        for time in columns:
            part = source.within(time, instant("2026-03-02"), instant("2026-03-03"))
            table = part.load(Selection(["n"]))
            assert fetch_totals(table, f"sum({table.numeric('n')})") == (4 + 8,), time


@pytest.mark.parametrize("window", ["40d", None])
def test_the_whole_logs_answer(put, window):
    options = OPTIONS | {"window": window, "adjust": "cuped"}
    expected = lw.ab(EXPOSURES, events=EVENTS, **options)
    found = lw.ab(put(EXPOSURES), events=put(EVENTS), **options)
    assert found.effects[0].ci == pytest.approx(expected.effects[0].ci, rel=1e-9)
    assert any("were not read" in note for note in found.result.notes)


def test_a_log_that_stopped_long_ago_is_diagnosed_as_a_file_is(into_postgres):
    old, options = EVENTS.filter(EVENTS["ts"].to_numpy() < START - 2400 * HOUR), dict(OPTIONS)
    options |= {"window": "7d", "adjust": "none", "until": None}
    for exposures, events in (EXPOSURES, old), (into_postgres(EXPOSURES), into_postgres(old)):
        with pytest.raises(lw.InputError, match="No unit has a finished window by 2025-11"):
            lw.ab(exposures, events=events, **options)


@pytest.mark.parametrize(("adjust", "has_last_year"), [("none", False), ("auto", True)])
def test_postgres_skips_partitions(postgres, into_postgres, adjust, has_last_year):
    import psycopg

    edges = ["2020-01-01", "2025-02-01", "2026-01-01", "2026-05-01", "2030-01-01"]
    flat, name = into_postgres(EVENTS).text, f"parted_{adjust}"
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"create table {name} (like {flat}) partition by range (ts)")
        for place in range(4):
            span = f"from ('{edges[place]}') to ('{edges[place + 1]}')"
            connection.execute(f"create table {name}_{place} partition of {name} for values {span}")
        connection.execute(f"insert into {name} table {flat}")
        options = OPTIONS | {"window": "14d", "adjust": adjust}
        readout = lw.ab(into_postgres(EXPOSURES), events=lw.table(postgres.url, name), **options)
        plans = json.dumps(
            [connection.execute(f"explain {q}").fetchall() for q in readout.result.queries]
        )
    assert [f"{name}_{place}" in plans for place in range(4)] == [False, has_last_year, True, False]


def test_clickhouse_skips_partitions(clickhouse, into_clickhouse):
    clickhouse.query(
        "create table parted engine MergeTree partition by toYYYYMM(ts) order by () "
        f"as select * from {into_clickhouse(EVENTS).text}"
    )
    options = OPTIONS | {"window": "14d", "adjust": "none"}
    readout = lw.ab(into_clickhouse(EXPOSURES), events=lw.table(clickhouse, "parted"), **options)
    read = [
        clickhouse.query(q).storage_rows_read() for q in readout.result.queries if "parted" in q
    ]
    assert 0 < max(read) < len(EVENTS) / 4
