"""Three CUPED metrics inside each server, by liftwise or by one hand-written query."""

import io
from contextlib import closing
from functools import partial
from pathlib import Path

from studies.benchmarks.ours import cuped_options

METRICS = 3
_MOMENTS = ", ".join(
    f"avg(y{i}), avg(x{i}), var_samp(y{i}), var_samp(x{i}), covar_samp(x{i}, y{i})"
    for i in range(METRICS)
)
BY_HAND = f"select variant, count(*), {_MOMENTS} from users group by variant"


def in_postgres(path, by_hand):
    import psycopg
    from pyarrow import csv, parquet

    from tests.engines.servers import postgres_server

    with postgres_server() as server, psycopg.connect(server.url, autocommit=True) as connection:
        file = parquet.ParquetFile(path)
        columns = [
            f"{each.name} {'bigint' if each.type == 'int64' else 'float8'}"
            for each in file.schema_arrow
        ]
        connection.execute(f"create table users ({', '.join(columns)})")
        with connection.cursor().copy("copy users from stdin csv") as copy:
            for group in range(file.num_row_groups):
                text = io.BytesIO()
                csv.write_csv(
                    file.read_row_group(group), text, csv.WriteOptions(include_header=False)
                )
                copy.write(text.getvalue())
        connection.execute("vacuum analyze users")
        if by_hand:
            yield lambda: connection.execute(BY_HAND).fetchall()
        else:
            yield _analysis(server.url)


def _analysis(url):
    import liftwise as lw

    return partial(lw.ab, "users", db=url, adjust="cuped", **cuped_options(METRICS))


def in_clickhouse(path, by_hand):
    """chDB in a process of its own, reached by HTTP."""
    from tests.engines.servers import clickhouse_server

    with clickhouse_server() as server, closing(server.connect()) as client:
        client.command(
            "create table users engine MergeTree order by user_id as select * from "
            f"file('{Path(path).resolve()}') settings schema_inference_make_columns_nullable = 0"
        )
        client.command("optimize table users final")
        yield partial(client.raw_query, BY_HAND) if by_hand else _analysis(server.url)


def in_trino(path, by_hand):
    """Its memory connector reads no files, so it draws a table of the same shape itself."""
    from pyarrow import parquet

    from tests.engines.servers import trino_server

    thousands = parquet.read_metadata(path).num_rows // 1000
    before = ", ".join(f"round(-10 * ln(rand() * rand()), 2) as x{i}" for i in range(METRICS))
    after = ", ".join(
        f"round(0.7 * x{i} - 5 * ln(rand() * rand()), 2) as y{i}" for i in range(METRICS)
    )
    ids = f"unnest(sequence(0, {thousands - 1})) a(high), unnest(sequence(0, 999)) b(low)"
    drawn = f"select 1000 * high + low as user_id, cast(rand(2) as bigint) as variant, {before}"
    with trino_server(jvm=(), heap_gb=6) as server:
        server.run(f"create table users as select *, {after} from ({drawn} from {ids})")
        work = partial(server.run, BY_HAND) if by_hand else _analysis(server.url)
        for _ in range(3):  # the JVM compiles what it has run a few times
            work()
        yield work


def in_spark(path, by_hand):
    from pyspark.sql import SparkSession

    import liftwise as lw

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
    }
    settings |= {"spark.master": "local[*]", "spark.sql.shuffle.partitions": "4"}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    try:
        users = spark.read.parquet(path)
        users.createOrReplaceTempView("users")
        work = partial(lw.ab, users, adjust="cuped", **cuped_options(METRICS))
        work = (lambda: spark.sql(BY_HAND).collect()) if by_hand else work
        work()  # the JVM compiles on first use
        yield work
    finally:
        spark.stop()
