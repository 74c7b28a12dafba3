"""Three CUPED metrics inside PostgreSQL and Spark, by liftwise or by one hand-written query."""

import io
from functools import partial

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

    import liftwise as lw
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
            table = lw.table(server.url, "users")
            yield partial(lw.ab, table, adjust="cuped", **cuped_options(METRICS))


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
