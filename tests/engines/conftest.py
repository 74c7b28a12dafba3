"""Puts the same Arrow table into each engine."""

import io
import os
import sys
from itertools import count

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import liftwise as lw
from tests.engines.servers import free_port, postgres_server

_NUMBERS = count()
_TYPES = {"bool": "boolean", "int32": "integer", "int64": "bigint", "double": "float8"}
_TYPES |= {"float": "real", "string": "text", "date32[day]": "date"}
_TYPES |= {"timestamp[us]": "timestamp", "timestamp[us, tz=UTC]": "timestamptz"}


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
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
        # Short runs are over before the optimising compiler pays for itself. Without it the JVM
        # keeps only 48 MB for compiled code, which Spark's generated classes fill, and then exits.
        "spark.driver.extraJavaOptions": (
            "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC"
        ),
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
    import psycopg

    def put(table):
        name = f"table_{next(_NUMBERS)}"
        columns = ", ".join(
            f"{psycopg.sql.Identifier(each.name).as_string()} {_TYPES[str(each.type)]}"
            for each in table.schema
        )
        text = io.BytesIO()
        pa.csv.write_csv(table, text)
        with psycopg.connect(postgres.url) as connection:
            connection.execute(f"create table {name} ({columns})")
            with connection.cursor().copy(f"copy {name} from stdin csv header") as copy:
                copy.write(text.getvalue())
            connection.execute(f"analyze {name}")
        return lw.table(postgres.url, name)

    return put


@pytest.fixture(scope="session")
def into_spark(spark, tmp_path_factory):
    def put(table):
        path = tmp_path_factory.mktemp("table") / "data.parquet"
        pa.parquet.write_table(table, path)
        return spark.read.parquet(str(path))

    return put


@pytest.fixture(scope="session", params=["postgres", "spark"])
def put(request):
    """Stores a table in an engine, and returns what a user would pass as the data."""
    return request.getfixturevalue(f"into_{request.param}")
