import math
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from liftwise import InputError
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind

COLUMNS = {
    "user": [7.0, 8.0, 9.0],
    "arm": ["a", " b ", ""],
    "x": [1.5, math.nan, math.inf],
    "typed": ["1,5", "NA", "2"],
}


def fetch(data, name, as_label=False):
    with Session() as session:
        table = session.open(data, DataSpec()).load(
            Selection(**{"labels" if as_label else "values": [name]})
        )
        column = (table.labels if as_label else table.values)[name]
        sql = table.label(name) if as_label else column.sql
        if column.kind is Kind.TIMESTAMP:
            sql = table.instant(name)
        return [row[0] for row in table.engine.rows(f"select {sql} from {table.sql} t order by 1")]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"arm": "category", "x": object}),
        lambda columns: (
            pd.DataFrame(columns)
            .astype({"user": "Int64", "arm": "string", "x": "Float64"})
            .set_index("user")
        ),
        pl.DataFrame,
        lambda columns: pl.LazyFrame(columns).cast({"arm": pl.Categorical}),
        pa.table,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
    ],
)
def test_every_frame_reads_alike(make):
    assert fetch(make(COLUMNS), "user", as_label=True) == ["7", "8", "9"]
    assert fetch(make(COLUMNS), "arm", as_label=True) == ["a", "b", None]
    assert fetch(make(COLUMNS), "x") == [1.5, math.inf, None]
    assert fetch(make(COLUMNS), "typed") == [1.5, 2, None]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series([1, "2.5", None, np.nan], dtype=object), [1, 2.5, None, None]),
        (pd.Series([True, None], dtype=object), [True, None]),
        (pd.Series([Decimal("1.25")]), [1.25]),
        (pd.Series([2**63 + 1], dtype="uint64"), [2**63 + 1]),
        (pd.Series([10**25 + 1], dtype=object), [10**25 + 1]),
        (pd.Series([1.5], dtype="float16"), [1.5]),
        (pd.Series([0, 1.5], dtype="Sparse[float]"), [0, 1.5]),
        (pd.Series([None, None]), [None, None]),
        (pd.Series(pd.cut([1], [0, 2])), ["(0, 2]"]),
        (pd.Series(pd.to_timedelta(["90s", None])), [90, None]),
        (pd.Series(pd.to_datetime(["2026-01-02"])), [date(2026, 1, 2)]),
        (pd.Series(pd.period_range("2026-01", periods=1, freq="M")), [date(2026, 1, 1)]),
        (pd.Series(pd.to_datetime(["1970-01-01 02:00:01+02:00"])), [1_000_000]),
    ],
)
def test_pandas_types(series, expected):
    assert fetch(pd.DataFrame({"X": 0, "x": series}), "x") == expected


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("last", [" b", None])
def test_a_long_column_of_few_labels(make, last):
    found = fetch(make({"arm": ["a", "b"] * 60_000 + [last]}), "arm", as_label=True)
    assert found == ["a"] * 60_000 + ["b"] * 60_000 + [last and "b"]


@pytest.mark.parametrize("ids", [np.array([2.0**60]), np.array([2e7], dtype="float32")])
def test_rounded_ids_are_refused(ids):
    with pytest.raises(InputError, match="rounded"):
        fetch({"id": ids}, "id", as_label=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": []}, "no rows"),
        ({"x": 1}, "list of values"),
        (pd.DataFrame(), "no columns"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "Two columns"),
        (pd.Series([1]), "Cannot read a Series"),
        (pl.LazyFrame({"x": ["a"]}).cast(pl.Int64), "Cannot read the data: conversion"),
        ([1, 2], "Cannot read a list"),
    ],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(InputError, match=message):
        fetch(data, "x")


def test_nanoseconds_with_a_zone_are_instants():
    times = pa.array([3_600_000_000_000], pa.timestamp("ns", "Asia/Tokyo"))
    assert fetch(pa.table({"x": times}), "x") == [3_600_000_000]


def test_polars_integers_that_arrow_lacks():
    assert fetch(pl.DataFrame({"x": pl.Series([2**70 + 1], dtype=pl.Int128)}), "x") == [2**70 + 1]
