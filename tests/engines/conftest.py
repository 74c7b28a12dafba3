"""The engines. A test that takes `put` runs on each of them.

`-k trino` picks the tests that need that engine. They run one engine after another.
"""

import os
import sys
from functools import partial

import pytest

from tests.engines import loading, stand_ins
from tests.engines.servers import QUICK_JVM, free_port, postgres_server, trino_server

ENGINES = ["postgres", "clickhouse", "trino", "spark"]


def _engine_of(item):
    chosen = getattr(item, "callspec", None) and item.callspec.params.get("put")
    used = [chosen] if chosen else getattr(item, "fixturenames", ())
    return max((place for place, name in enumerate(ENGINES) if name in used), default=-1)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (place := _engine_of(item)) >= 0:
            item.extra_keyword_matches.add(ENGINES[place])
    yield
    items.sort(key=_engine_of)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse():
    """A connection to chDB, which is ClickHouse in this process."""
    import chdb

    with chdb.connect() as connection:
        connection.query("set session_timezone = 'America/New_York'")
        yield connection


@pytest.fixture(scope="session")
def trino():
    with trino_server() as server:
        yield server


@pytest.fixture(scope="session")
def connect_port():
    return free_port()


@pytest.fixture(scope="session")
def spark(tmp_path_factory, connect_port):
    """A classic session, which also serves Spark Connect."""
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM),
        # Spark keeps the plans of past queries for its web page even when that is off.
        "spark.sql.ui.retainedExecutions": "1",
        "spark.ui.retainedJobs": "10",
        "spark.ui.retainedStages": "10",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(connect_port),
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def into_postgres(postgres):
    return partial(loading.into_postgres, postgres)


@pytest.fixture(scope="session")
def into_clickhouse(clickhouse, tmp_path_factory):
    return partial(loading.into_clickhouse, clickhouse, tmp_path_factory.mktemp("clickhouse"))


@pytest.fixture(scope="session")
def into_bigquery():
    return stand_ins.Client().store


@pytest.fixture(scope="session")
def into_trino(trino):
    return partial(loading.into_trino, trino)


@pytest.fixture(scope="session")
def into_spark(spark, tmp_path_factory):
    return partial(loading.into_spark, spark, tmp_path_factory.mktemp("spark"))


@pytest.fixture(scope="session", params=ENGINES)
def put(request):
    """Stores an Arrow table or a frame in an engine, and returns what to pass as the data.

    A test of few rows may also ask for "bigquery", whose stand-in is slow.
    """
    store = request.getfixturevalue(f"into_{request.param}")
    return lambda table: store(loading.as_arrow(table))
