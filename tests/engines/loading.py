"""Puts the same Arrow table into each engine."""

import io
import json
from itertools import count

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import liftwise as lw

_NUMBERS = count()
#: Arrow's types in standard SQL.
_TYPES = {"bool": "boolean", "int32": "integer", "int64": "bigint", "double": "double precision"}
_TYPES |= {"float": "real", "string": "varchar", "date32[day]": "date"}
_TYPES |= {"timestamp[us]": "timestamp(6)", "timestamp[us, tz=UTC]": "timestamp(6) with time zone"}
_TYPES |= {"decimal128(12, 2)": "decimal(12, 2)"}


def as_arrow(table):
    """With the one type of each sort that every engine has."""
    if hasattr(table, "iloc"):
        table = pa.Table.from_pandas(table, preserve_index=False)
    table = pa.table(table)

    def common(kind):
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz and "UTC")
        if pa.types.is_integer(kind) and kind != pa.int32():
            return pa.int64()
        return kind if str(kind) in _TYPES else pa.string()

    schema = pa.schema([(field.name, common(field.type)) for field in table.schema])
    return table.cast(schema, safe=False)


def new_name():
    return f"table_{next(_NUMBERS)}"


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def into_postgres(server, table):
    import psycopg

    name = new_name()
    columns = ", ".join(f"{_quoted(f.name)} {_TYPES[str(f.type)]}" for f in table.schema)
    with psycopg.connect(server.url) as connection:
        connection.execute(f"create table {name} ({columns})")
        with connection.cursor().copy(f"copy {name} from stdin csv") as copy:
            for batch in table.to_batches(1 << 18):
                text = io.BytesIO()
                pa.csv.write_csv(batch, text, pa.csv.WriteOptions(include_header=False))
                copy.write(text.getvalue())
        connection.execute(f"analyze {name}")
    return lw.table(server.url, name)


def into_clickhouse(connection, folder, table):
    """A column without nulls is not Nullable, as is usual there, so joins would fill in zeros."""
    name = new_name()
    fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
    pa.parquet.write_table(table.cast(pa.schema(fields)), path := folder / f"{name}.parquet")
    connection.query(
        f"create table {name} engine MergeTree order by () as select * from file('{path}') "
        "settings schema_inference_make_columns_nullable = 'auto'"
    )
    return lw.table(connection, name)


def into_trino(server, table):
    """As one JSON text, since it plans a long list of VALUES very slowly."""
    name = new_name()
    cells = [[None if cell is None else _text(cell) for cell in c.to_pylist()] for c in table]
    rows = json.dumps(list(zip(*cells, strict=True))).replace("'", "''")
    columns = ", ".join(
        f"cast(r[{place}] as {_TYPES[str(field.type)]}) as {_quoted(field.name)}"
        for place, field in enumerate(table.schema, 1)
    )
    parsed = f"cast(json_parse('{rows}') as array(array(varchar)))"
    server.run(f"create table {name} as select {columns} from unnest({parsed}) t(r)")
    return lw.table(server.url, name)


def _text(cell):
    return json.dumps(cell) if isinstance(cell, float) else str(cell)


def into_spark(session, folder, table):
    pa.parquet.write_table(table, path := folder / f"{new_name()}.parquet")
    return session.read.parquet(str(path))
