"""Seeded tables, written once to the folder that BENCH_DATA names."""

import os
from functools import wraps
from pathlib import Path

import numpy as np

CHUNK = 2_000_000
DAY = 86_400


def stored(make):
    """Turn a generator of chunks into a function that returns the path of their Parquet file."""

    @wraps(make)
    def path_of(*arguments):
        path = Path(
            os.environ["BENCH_DATA"], "_".join(map(str, [make.__name__, *arguments])) + ".parquet"
        )
        if not path.exists():
            import pyarrow as pa
            from pyarrow import parquet

            chunks = map(pa.table, make(np.random.default_rng(0), *arguments))
            first = next(chunks)
            with parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
                writer.write_table(first, 1 << 18)
                for chunk in chunks:
                    writer.write_table(chunk, 1 << 18)
        return str(path)

    return path_of


def ranges(count):
    return (np.arange(start, min(count, start + CHUNK)) for start in range(0, count, CHUNK))


def as_csv(path):
    import polars as pl

    target = Path(path).with_suffix(".csv")
    if not target.exists():
        pl.scan_parquet(path).sink_csv(target)
    return str(target)


def loaded(path, kind):
    """The table as a user of that kind of input would hold it."""
    if kind == "pandas":
        import pandas as pd

        return pd.read_parquet(path)
    if kind == "Polars":
        import polars as pl

        return pl.read_parquet(path)
    if kind == "Arrow":
        from pyarrow import parquet

        return parquet.read_table(path)
    return as_csv(path) if kind == "CSV" else path


@stored
def users(rng, count, metrics=10, arms=2):
    for ids in ranges(count):
        columns = {"user_id": ids, "variant": rng.integers(arms, size=len(ids))}
        for place in range(metrics):
            before = rng.gamma(2, 10, len(ids))
            columns[f"x{place}"] = before.round(2)
            columns[f"y{place}"] = (0.7 * before + rng.gamma(2, 5, len(ids))).round(2)
        yield columns


@stored
def sessions(rng, count):
    """Five rows a user, with text ids and a category of 1,000 values."""
    user = rng.integers(count // 5, size=count)
    city = user % 1000
    yield {
        "user_id": np.char.add("user-", user.astype(str)),
        "variant": np.where(user // 1000 % 2, "new", "control"),
        "city": np.char.add("city ", city.astype(str)),
        "y": rng.gamma(2, 5 + city % 17),
    }


@stored
def checkout(rng, count):
    from liftwise.demos.ab import simulate_checkout

    columns = simulate_checkout(count, lift=0.0, seed=1)
    yield columns | {"device": np.unique(columns["device"], return_inverse=True)[1]}


@stored
def exposures(rng, count):
    when = np.datetime64("2026-03-01T00:00:00", "us") + rng.integers(14 * DAY * 10**6, size=count)
    yield {
        "user_id": np.arange(count),
        "variant": rng.choice(["control", "new"], count),
        "ts": when,
    }


@stored
def events(rng, count, people):
    for ids in ranges(count):
        user = (people * rng.random(len(ids)) ** 2).astype(int)
        when = np.datetime64("2026-02-01T00:00:00", "us") + rng.integers(
            58 * DAY * 10**6, size=len(ids)
        )
        yield {"user_id": user, "ts": when, "amount": rng.gamma(2, 15, len(ids)).round(2)}


@stored
def panel(rng, units, periods, cohorts):
    """A fifth of the units is treated at one time, or three fifths at several."""
    starts = np.linspace(periods // 2 + 1, periods, cohorts, endpoint=False).astype(int)
    is_treated = np.arange(units) % 5 < (1 if cohorts == 1 else 3)
    first = np.repeat(rng.choice(starts, units) * is_treated, periods)
    period = np.tile(np.arange(1, periods + 1), units)
    live = (first > 0) & (period >= first)
    yield {
        "market": np.repeat(np.arange(units), periods),
        "period": period,
        "first": first,
        "group": (first > 0).astype(int),
        "post": (period >= starts[0]).astype(int),
        "live": live.astype(int),
        "y": np.repeat(rng.normal(10, 1, units), periods)
        + rng.normal(0, 1, len(live))
        + 0.1 * live,
    }


@stored
def signals(rng, count, part):
    rng = rng.spawn(part + 1)[part]
    x = rng.normal(size=(10, count))
    outcome = x[:4].sum(0) + np.maximum(x[4], 0) * x[5] + np.sin(2 * x[6]) + rng.normal(0, 2, count)
    yield {f"s{place}": row for place, row in enumerate(x)} | {
        "outcome": outcome,
        "variant": rng.integers(2, size=count),
    }
