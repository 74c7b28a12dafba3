"""Parts of liftwise's work, each done alone.

Where a peer is not outrun, these show how much of the time goes on what cannot be left out.
"""

import numpy as np

from studies.benchmarks.data import loaded

_PRODUCTS = ["x{0}", "y{0}", "x{0} * x{0}", "y{0} * y{0}", "x{0} * y{0}"]
_SUMS = [f"sum({product.format(place)})" for place in range(10) for product in _PRODUCTS]
_CHECKED = ["count(x{0})", "count(y{0})", "min(y{0})", "max(y{0})"]


def sums_by_hand(path, kind):
    """The 50 sums that CUPED needs, in the embedded engine, with no check at all."""
    import duckdb

    data = loaded(path, kind)
    readers = {"Parquet": duckdb.read_parquet, "CSV": duckdb.read_csv}
    opened = readers.get(kind, lambda frame: duckdb.from_arrow(frame.to_arrow()))
    return lambda: opened(data).aggregate(", ".join(["variant", *_SUMS])).fetchall()


def checked_sums_by_hand(path):
    """From Parquet: the arms, a sample of the ids, then the sums with blanks and extremes."""
    import duckdb

    checked = [aggregate.format(place) for place in range(10) for aggregate in _CHECKED]
    queries = [
        "select variant, count(*) from read_parquet($1) group by 1",
        "select count(*), count(distinct user_id) from read_parquet($1) where user_id % 101 = 0",
        f"select variant, {', '.join(_SUMS + checked)} from read_parquet($1) group by 1",
    ]
    return lambda: [duckdb.execute(query, [path]).fetchall() for query in queries]


def parser(path):
    """Arrow reads the CSV, and nothing is summed."""
    from pyarrow import csv

    path, options = loaded(path, "CSV"), csv.ParseOptions(quote_char=False)
    return lambda: csv.read_csv(path, parse_options=options)


def ids(path):
    """Polars counts the different ids, which are in memory already."""
    column = loaded(path, "Polars")["user_id"]
    return column.n_unique


def checked_plan(path):
    """Polars takes a plan's moments, with the extremes and whether the ids rise."""
    import polars as pl

    data, (x, y, unit) = loaded(path, "Polars"), map(pl.col, ["x0", "y0", "user_id"])
    moments = [x.mean(), y.mean(), x.var(), y.var(), pl.cov(x, y)]
    wanted = [*moments, y.min(), y.max(), (unit > unit.shift()).all()]
    return lambda: data.select(each.alias(str(place)) for place, each in enumerate(wanted))


def learner(path, target, features, scorings=1):
    """liftwise's learner is fitted on arrays and scores them, with no reading and no inference."""
    from liftwise import learn

    data = loaded(path, "Polars")
    x, y = data.select(features).to_numpy().astype(float), data.select(target).to_numpy()
    keys, categorical = np.random.default_rng(0).permutation(len(y)), [False] * len(features)

    def work():
        scorer = learn.fit(x, y.astype(float), keys, categorical=categorical)
        for _ in range(scorings):
            scorer.predict(x, keys)

    return work


def logs_by_hand(paths, days=0):
    """The sums that CUPED needs and, for the effect by day, those of so many days."""
    import duckdb

    daily = "".join(
        f", coalesce(sum(case when (epoch_us(ts) - epoch_us(t0)) // 86400000000 = {day} "
        f"and ts >= t0 then amount end), 0) as y{day}"
        for day in range(days)
    )
    moments = "".join(
        f", avg(y{day}), var_samp(y{day}), covar_samp(x, y{day})" for day in range(days)
    )
    query = f"""
        with first as (
            select user_id, min(variant) as variant, min(ts) as t0 from read_parquet($1) group by 1
        ), units as (
            select variant,
                coalesce(sum(amount) filter (where ts >= t0), 0) as y,
                coalesce(sum(amount) filter (where ts < t0), 0) as x {daily}
            from first f left join read_parquet($2) e on e.user_id = f.user_id
                and ts >= t0 - interval 14 day and ts < t0 + interval 14 day
            group by f.user_id, variant
        )
        select variant, count(*), avg(y), avg(x), var_samp(y), var_samp(x), covar_samp(x, y)
            {moments}
        from units group by 1"""
    return lambda: duckdb.connect().execute(query, paths).fetchall()
