import sys
import threading
import traceback
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import liftwise as lw
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind
from tests.engines.servers import PASSWORD, free_port, postgres_server

pytestmark = pytest.mark.engines

SMALL = pa.table({"arm": ["a", "b"] * 20, "y": np.arange(40.0)})
OPTIONS = {"arm": "arm", "control": "a", "metrics": ["y"]}


@pytest.fixture
def session():
    with Session() as opened:
        yield opened


def refusal(data, message, **options):
    """Everything that a traceback of the short error would show."""
    with pytest.raises(lw.InputError, match=message) as caught:
        lw.ab(data, **OPTIONS, **options)
    assert len(str(caught.value)) < 400
    assert caught.value.__context__ is None
    return "".join(traceback.format_exception_only(caught.value))


def test_labels_and_times_read_the_same(put, session):
    moment = datetime(2026, 11, 1, 5, 30, 0, 1)
    columns = {"float": [7.0], "flag": [True], "text": [" B\t"], "id": [2**62 + 1]}
    times = {"naive": [moment], "zoned": [moment.replace(tzinfo=UTC)]}
    times["midnight"] = [datetime(2026, 1, 2, tzinfo=UTC)]
    source = session.open(put(pa.table(columns | times | {"rounded": [2.0**60]})), DataSpec())
    table = source.load(Selection([*times], [*columns, "midnight"]))
    listed = [*map(table.label, table.labels), table.instant("naive"), table.instant("zoned")]
    assert table.engine.rows(f"select {', '.join(listed)} from {table.sql} t") == [
        ("7", "true", "B", str(2**62 + 1), "2026-01-02", *[1_793_511_000_000_001] * 2)
    ]
    assert table.values["midnight"].kind is Kind.DATE
    with pytest.raises(lw.InputError, match="rounded"):
        source.load(Selection(labels=["rounded"]))


def test_large_results_stream_and_keys_are_uniform(put, session):
    rows = 150_000
    table = session.open(put(pa.table({"n": np.arange(rows)})), DataSpec()).load(Selection(["n"]))
    engine, n = table.engine, table.numeric("n")
    sql = f"select {n} as n, {engine.dialect.key([n], 3)} as k from {table.sql} t"
    sizes = [batch.num_rows for batch in engine.batches(sql)]
    assert sum(sizes) == rows > max(sizes)
    totals = sum(engine.map_batches(sql, lambda block: block.sum(axis=0)))
    assert totals[0] == rows * (rows - 1) / 2
    assert totals[1] / rows / 2**52 == pytest.approx(0.5, abs=4 / np.sqrt(12 * rows))
    none = f"{sql} where {n} < 0"
    assert engine.matrix(none).shape == (0, 2)
    assert list(engine.map_batches(none, np.shape)) == [(0, 2)]


def test_postgres_failures_are_short_and_keep_the_password(postgres):
    closed = postgres.url.replace(str(postgres.port), str(free_port()))
    for url, message in [
        (closed, "could not be reached.*refused"),
        (postgres.url.replace(PASSWORD, f"{PASSWORD}-no"), "authentication failed"),
        (postgres.url.replace(PASSWORD, f"{PASSWORD}%zz"), "percent-encoded"),
        (postgres.url, 'relation "absent" does not exist'),
    ]:
        assert PASSWORD not in refusal("absent", message, db=url)


@pytest.mark.parametrize("password", ["se@cret", "se/cret", "12/cret"])
def test_a_password_that_would_pass_for_a_host_goes_nowhere(password, monkeypatch):
    monkeypatch.setattr("psycopg.connect", lambda **_: pytest.fail("it tried to connect"))
    url = f"postgresql://analyst:{password}@127.0.0.1/shop"
    assert "cret" not in refusal("users", "%40 and %2F", db=url)


def test_the_password_may_come_from_the_environment(postgres, into_postgres, monkeypatch):
    name = into_postgres(SMALL).text
    assert PASSWORD not in str(lw.ab(name, db=postgres.url, **OPTIONS).to_dict())
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    url = postgres.url.replace(f":{PASSWORD}", "")
    assert lw.ab(f"select * from {name} where y < 10", db=url, **OPTIONS).effects[0].n_control == 5


def test_a_server_that_stops_in_a_query():
    with postgres_server() as server:
        stopper = threading.Timer(1.5, server.stop)
        stopper.start()
        slow = "select 'a' as arm, 1 as y from pg_sleep(30)"
        assert PASSWORD not in refusal(lw.table(server.url, slow), "PostgreSQL could not")
        stopper.join()


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_connection_only_reads_and_is_left_as_it_was(postgres, in_transaction):
    import psycopg

    with psycopg.connect(postgres.url, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("create sequence if not exists ids")
        connection.commit()
        connection.execute("create temporary table mine as select * from generate_series(1, 40) y")
        if not in_transaction:
            connection.commit()
        before = connection.info.transaction_status
        query = "select case y % 2 when 0 then 'a' else 'b' end as arm, {} as y from mine"
        assert lw.ab(lw.table(connection, query.format("y")), **OPTIONS).effects[0].estimate == -1
        refusal(lw.table(connection, query.format("nextval('ids')")), "read-only")
        assert connection.info.transaction_status == before
        assert connection.execute("show timezone").fetchone() == {"TimeZone": "America/New_York"}
        connection.execute("insert into mine values (0)")


def test_a_spark_session_is_left_as_it_was(spark, into_spark):
    frame = into_spark(SMALL).cache()
    before = spark.conf.getAll, spark.catalog.listTables()
    assert lw.ab(frame, **OPTIONS).effects[0].estimate == pytest.approx(1)
    refusal(lw.table(spark, "absent"), "Spark could not read absent.*cannot be found")
    assert (spark.conf.getAll, spark.catalog.listTables()) == before
    assert frame.storageLevel.useMemory


def test_spark_keeps_nothing_of_one_analysis_for_the_next(spark, into_spark, session):
    table = session.open(into_spark(SMALL), DataSpec()).load(Selection(["y"]))
    held = table.engine.hold(f"select * from {table.sql} t")
    table.engine.begin_analysis()
    assert not spark.catalog.tableExists(held)
    assert table.engine.rows(f"select count(*) from {table.sql} t") == [(40,)]


def test_spark_connect(spark, into_spark, connect_port):
    into_spark(SMALL).createOrReplaceGlobalTempView("small")
    url = f"sc://127.0.0.1:{connect_port}"
    assert lw.ab("global_temp.small", db=url, **OPTIONS).effects[0].estimate == pytest.approx(1)
    with Session() as session:
        table = session.open("global_temp.small", DataSpec(db=url)).load(Selection(["y"]))
        held = table.engine.hold(f"select * from {table.sql} t")
        assert sum(table.engine.map_batches(f"select * from {held}", np.sum)) == 780
        assert table.engine.matrix(f"select * from {held}").sum() == 780
    refusal("absent", "cannot be found", db=url)
    closed = f"sc://127.0.0.1:{free_port()}/;token={PASSWORD}"
    assert PASSWORD not in refusal("absent", "could not be reached", db=closed)


def test_classic_spark_needs_no_grpc(into_spark, monkeypatch):
    for name in list(sys.modules):
        if name.startswith(("grpc", "pyspark.sql.connect", "liftwise.sql.engines.spark")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "grpc", None)
    assert lw.ab(into_spark(SMALL), **OPTIONS).effects[0].estimate == pytest.approx(1)
