"""A project's update, beside one hand-written query and beside a loop over `ab`."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from studies.benchmarks import data, ours

USERS, EVENTS, ENROLLED = 10**6, 2 * 10**7, 10**5
METRICS = {
    "revenue": "sum(amount)",
    "orders": "count(*)",
    "buyers": "count(*) > 0",
    "large": "count(*) filter (where amount > 50)",
    "small": "sum(amount) filter (where amount < 20)",
    "order_value": "sum(amount) / count(*)",
}
DESIGN = {"unit": "user_id", "arm": "variant", "time": "ts", "window": "14d"}


@data.stored
def assignments(rng, tests):
    """Each enrols for a week. They start within two weeks of one another, so all overlap."""
    for test in range(tests):
        start = np.datetime64("2026-02-22T00:00:00", "us") + test % 14 * data.DAY * 10**6
        yield {
            "flag": np.full(ENROLLED, f"test_{test}"),
            "user_id": rng.choice(USERS, ENROLLED, replace=False),
            "variant": rng.choice(["control", "new"], ENROLLED),
            "ts": start + rng.integers(7 * data.DAY * 10**6, size=ENROLLED),
        }


def logs(tests):
    return assignments(tests), data.events(EVENTS, USERS), tests


def written(paths, adjust):
    import tomli_w

    folder = Path(tempfile.mkdtemp(dir=Path(paths[0]).parent))
    defaults = {"data": paths[0], "events": paths[1], "experiment_column": "flag", **DESIGN}
    defaults |= {"adjust": adjust, "metrics": list(METRICS)}
    (folder / "liftwise.toml").write_text(tomli_w.dumps({"defaults": defaults, "metrics": METRICS}))
    (folder / "tests").mkdir()
    for test in range(paths[2]):
        (folder / "tests" / f"test_{test}.toml").touch()
    return folder


def update(paths, adjust):
    import liftwise as lw

    folder = written(paths, adjust)

    def work():
        shutil.rmtree(folder / "results", ignore_errors=True)
        assert {line.state for line in lw.update(folder).result.tests} == {"finished"}

    return work


def idle_command(paths):
    work = ours.command("update {}", written(paths, "cuped"))
    work()
    return work


def loop(paths, adjust):
    import liftwise as lw

    options = {"events": paths[1], "metrics": METRICS, "adjust": adjust, **DESIGN}
    return lambda: [
        lw.ab(paths[0], experiment_column="flag", experiment=f"test_{test}", **options)
        for test in range(paths[2])
    ]


def by_hand(paths):
    """The sums that CUPED needs. The ratio and the share come from the same four totals."""
    import duckdb

    totals = {
        "revenue": "amount",
        "orders": "1",
        "large": "(amount > 50)::int",
        "small": "amount * (amount < 20)::int",
    }
    sides = {"y": "e.ts >= t0", "x": "e.ts < t0"}
    columns = [
        f"coalesce(sum({value}) filter (where {side}), 0) as {name}_{key}"
        for (name, value), (key, side) in itertools.product(totals.items(), sides.items())
    ]
    columns += [
        f"(count(*) filter (where {side}) > 0)::int as buyers_{k}" for k, side in sides.items()
    ]
    sums = [
        f"avg({m}_y), avg({m}_x), var_samp({m}_y), var_samp({m}_x), covar_samp({m}_x, {m}_y)"
        for m in (*totals, "buyers")
    ]
    sums += [f"covar_samp(revenue_{a}, orders_{b})" for a, b in itertools.product(sides, sides)]
    query = f"""
        with first as (
            select flag, user_id, min(variant) as variant, min(ts) as t0
            from read_parquet($1) group by 1, 2
        ), units as (
            select flag, variant, {", ".join(columns)}
            from first f left join read_parquet($2) e on e.user_id = f.user_id
                and e.ts >= t0 - interval 14 day and e.ts < t0 + interval 14 day
            group by flag, f.user_id, variant
        )
        select flag, variant, count(*), {", ".join(sums)} from units group by 1, 2"""
    return lambda: duckdb.connect().execute(query, paths[:2]).fetchall()
