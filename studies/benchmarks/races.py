"""The races: a piece of work, its data, and who runs it."""

from dataclasses import dataclass
from functools import partial

from studies.benchmarks import (
    data,
    effects,
    exports,
    floors,
    matching,
    ours,
    peers,
    project,
    switchbacks,
    warehouses,
)

SIZES = {"1,000": 1000, "100,000": 100_000, "1M": 10**6, "10M": 10**7}
MORE_SIZES = {"1,000": 1000, "10,000": 10_000} | SIZES
FEATURES = [
    "pre_revenue",
    "pre_orders",
    "pre_visits",
    "cart_value",
    "idle_days",
    "tenure_days",
    "device",
    "is_member",
]
SIGNALS = [f"s{place}" for place in range(10)]
TIMED = {
    "day-7 retention": {"metrics": "count(*) filter (where floor(days_since_exposure) = 7) > 0"},
    "three windows": {
        "metrics": ["revenue=sum(amount)", "day=count(*) > 0", "week=count(*) > 0"],
        "windows": {"day": "1d", "week": "7d"},
    },
    "a funnel of three steps": {"metrics": "funnel(amount < 20, amount < 50, amount >= 50)"},
    "a trigger": {"trigger": "amount > 60"},
}
ARMS = {"arm": "variant", "control": 0}
FILE_FLOORS = {
    "Parquet": {"checked_queries": floors.checked_sums_by_hand},
    "CSV": {"parser_alone": floors.parser},
}


@dataclass(frozen=True)
class Race:
    data: object
    contestants: dict


RACES = {}


def race(name, table, liftwise, **others):
    names = {key.replace("_", "-"): entry for key, entry in others.items()}
    RACES[name] = Race(table, {"liftwise": liftwise, **names})


def verb(name, kind="Polars", **options):
    return lambda path: ours.verb(name, path, kind, **options)


def csv_of(table, *arguments):
    def made():
        data.as_csv(table(*arguments))
        return table(*arguments)

    return made


def cuped_races():
    flags = " ".join(f"--metric y{i} --covariate y{i}=x{i}" for i in range(10))
    command = "ab {} --arm variant --control 0 --adjust cuped " + flags
    for label, count in SIZES.items():
        users = csv_of(data.users, count)
        for kind in ("Polars", "pandas", "Arrow", "Parquet", "CSV"):
            entry, peer = (partial(each, kind=kind) for each in (ours.cuped, peers.tea_cuped))
            others = {"tea_tasting": peer}
            if kind in ("Polars", "Parquet", "CSV"):
                others["one_query"] = partial(floors.sums_by_hand, kind=kind)
            others |= FILE_FLOORS.get(kind, {})
            if (label, kind) == ("1,000", "Polars"):  # the cost of the checks and the inference
                others["on_50_users"] = lambda _: ours.cuped(data.users(50), "Polars")
            race(f"ab: 10 CUPED metrics, {label} users, {kind}", users, entry, **others)
        race(
            f"ab: 10 CUPED metrics, {label} users, whole command",
            users,
            lambda path: ours.command(command, data.as_csv(path)),
            tea_tasting=peers.tea_command,
        )
    shapes = {
        "200 CUPED metrics, 100,000 users": (100_000, 200, 2),
        "20 arms, 10 CUPED metrics, 1M users": (10**6, 10, 20),
    }
    for name, shape in shapes.items():
        entry, peer = (
            partial(each, kind="Polars", metrics=shape[1]) for each in (ours.cuped, peers.tea_cuped)
        )
        race(f"ab: {name}, Polars", partial(data.users, *shape), entry, tea_tasting=peer)
    race(
        "ab: 1 CUPED metric, 100M users, Parquet",
        partial(data.users, 10**8, 1),
        partial(ours.cuped, kind="Parquet", metrics=1, unit="user_id"),
    )


def export_races():
    for label in ("1,000", "100,000", "1M"):
        for kind in ("Polars", "pandas", "Parquet", "CSV"):
            race(
                f"export: 3 metrics among 22 columns, text ids, {label} users, {kind}",
                csv_of(exports.exported, SIZES[label]),
                verb("ab", kind, **exports.OPTIONS),
                tea_tasting=partial(exports.tea_tasting, kind=kind),
                **({"ids_alone": floors.ids} if kind == "Polars" else {}),
            )


def other_ab_races():
    sessions, by_user = (
        partial(data.sessions, 5 * 10**6),
        {"arm": "variant", "unit": "user_id", "metrics": "y"},
    )
    race(
        "ab: text ids, 5M rows of 1M users",
        sessions,
        verb("ab", **by_user),
        tea_tasting=peers.tea_clustered,
    )
    race(
        "ab: the same with 1,000 categories as covariate",
        sessions,
        verb("ab", **by_user, covariates="city"),
    )
    race("ab: the same with 1,000 segments", sessions, verb("ab", **by_user, segments="city"))
    for label, count in MORE_SIZES.items():
        options = {
            "arm": "variant",
            "unit": "user_id",
            "metrics": "revenue",
            "covariates": FEATURES,
        }
        peer = partial(peers.lightgbm_folds, target="revenue", features=FEATURES)
        alone = partial(floors.learner, target="revenue", features=FEATURES)
        race(
            f"ab: CUPAC on 8 features, {label} users",
            partial(data.checkout, count),
            verb("ab", remark=ours.reduction, **options),
            **({"LightGBM": peer} if label != "10M" else {}),
            **({"learner_alone": alone} if label == "100,000" else {}),
        )
    for label in ("100,000", "1M"):
        users, is_small = partial(data.users, SIZES[label], 1), label == "100,000"
        race(
            f"ab: 2,000 bootstrap draws, {label} users",
            users,
            verb("ab", **ARMS, unit="user_id", metrics="y0", interval="bootstrap"),
            **({"tea_tasting": peers.tea_resampled} if is_small else {}),
        )
        race(
            f"ab: 90th percentile, {label} users",
            users,
            verb("ab", **ARMS, metrics="quantile(y0, 0.9)"),
            **({"tea_tasting": partial(peers.tea_resampled, quantile=0.9)} if is_small else {}),
        )


def effect_races():
    users, design = partial(effects.offers, 10**6), {**ARMS, "metrics": "y"}
    race(
        "effects: took with a covariate, 1M users",
        users,
        verb("ab", "pandas", **design, covariates="before", took="took"),
        pyfixest=partial(effects.regression, "y ~ before | took ~ variant"),
    )
    race(
        "effects: 2 x 2 factorial with a covariate, 1M users",
        users,
        verb("ab", "pandas", **design | {"arm": ["variant", "banner"]}, covariates="before"),
        pyfixest=partial(effects.regression, "y ~ before + variant * banner"),
    )
    race(
        "effects: segments from an amount, 1M users",
        users,
        verb("ab", "pandas", **design, segments="before"),
        pyfixest=effects.regression_by_quartile,
    )
    race(
        "effects: aa on a 90th percentile, 1,000 splits, 1M users",
        users,
        verb("aa", "pandas", metrics="quantile(y, 0.9)"),
    )


def log_races():
    def logs(count):
        return lambda: [data.exposures(10**6), data.events(count, 10**6)]

    name, cuped = "logs: 1M users, 20M events, CUPED", partial(ours.logs, adjust="cuped")
    race(
        name,
        logs(2 * 10**7),
        cuped,
        increment=peers.increment_logs,
        one_query=floors.logs_by_hand,
        one_query_by_day=partial(floors.logs_by_hand, days=14),
    )
    race(
        f"{name}, no by_day",
        logs(2 * 10**7),
        partial(cuped, by_day=False),
        one_query=floors.logs_by_hand,
    )
    race("logs: 1M users, 20M events, CUPAC", logs(2 * 10**7), ours.logs)
    race("logs: 1M users, 200M events, CUPED", logs(2 * 10**8), cuped)
    for question, options in TIMED.items():
        race(f"timed: {question}, 1M users, 20M events", logs(2 * 10**7), partial(cuped, **options))


def decision_races():
    def logs():
        return [data.exposures(10**6), data.events(2 * 10**7, 10**6)]

    users, design = partial(data.users, 10**6, 1), {**ARMS, "metrics": "y0"}
    race(
        "decisions: a monitor by date, 1M users, 20M events, CUPED",
        logs,
        partial(ours.logs, adjust="cuped", by_day=False, planned_units=2 * 10**6),
        one_query=floors.logs_by_hand,
    )
    race(
        "decisions: a margin and a yearly total, 1M users",
        users,
        verb("ab", **design, covariates="x0", margin=0.03, per_year=10**7),
        tea_tasting=partial(peers.tea_cuped, kind="Polars", metrics=1),
    )
    race(
        "decisions: plan for a monitor and a margin, 1M users",
        users,
        verb("plan", metrics="y0", monitor=True, margin=0.03),
    )
    race(
        "decisions: aa with a monitor, 1,000 splits, 1M users",
        users,
        verb("aa", metrics="y0", monitor=True),
    )


def project_races():
    twenty, name = partial(project.logs, 20), "project: 20 tests, 6 metrics, 20M events"
    cuped, learner = (partial(project.update, adjust=adjust) for adjust in ("cuped", "auto"))
    loop = partial(project.loop, adjust="cuped")
    race(f"{name}, CUPED", twenty, cuped, one_query=project.by_hand, loop=loop)
    race(f"{name}, the learner", twenty, learner, loop=partial(project.loop, adjust="auto"))
    race(f"{name}, nothing to do, whole command", twenty, project.idle_command)
    race("project: 200 tests, CUPED", partial(project.logs, 200), cuped)


def did_races():
    race(
        "did: 20,000 permutations, 40 x 8",
        partial(data.panel, 40, 8, 1),
        partial(ours.did, inference="permutation", draws=20_000),
        diff_diff=peers.diff_diff_permutations,
    )
    for units, periods in ((40, 60), (100, 120)):
        for controls in ("auto", "synthetic"):
            race(
                f"did: blended controls, {controls}, {units} x {periods}",
                partial(data.panel, units, periods, 1),
                partial(ours.did, controls=controls),
                diff_diff=peers.diff_diff_synthetic,
            )
    race(
        "plan: choose 4 of 200 markets, 730 periods",
        partial(data.panel, 200, 730, 1),
        verb("plan", unit="market", time="period", metric="y", choose=4),
    )
    staggered = {"diff_diff": peers.diff_diff_staggered, "pyfixest_TWFE": peers.pyfixest_twfe}
    bacon = partial(peers.diff_diff_staggered, bacon=True)
    for units in (100, 10_000, 200_000):
        panel = partial(data.panel, units, 12, 4)
        race(
            f"did: staggered with bands and Bacon, {units:,} x 12",
            panel,
            ours.did,
            **staggered,
            diff_diff_Bacon=bacon,
        )
    for units in (200, 10_000, 100_000):
        race(
            f"did: doubly robust on 3 covariates, {units:,} x 12",
            partial(matching.selected_panel, units, 12),
            partial(ours.did, covariates=matching.COVARIATES),
            diff_diff=matching.diff_diff_doubly_robust,
        )
    for units, periods in ((100_000, 24), (10**6, 24), (200, 1000)):
        race(
            f"did: staggered, {units:,} x {periods:,}",
            partial(data.panel, units, periods, 4),
            ours.did,
        )


def switchback_races():
    for label in ("10,000", "100,000", "1M"):
        race(
            f"switchback: {label} orders, 20 cities x 168 blocks",
            partial(switchbacks.orders, MORE_SIZES[label]),
            verb("switchback", "pandas", **switchbacks.OPTIONS, metrics="y"),
            cluster_experiments=switchbacks.cluster_experiments,
            cluster_experiments_washover=partial(switchbacks.cluster_experiments, washout=True),
        )


def surrogate_races():
    def entry(paths):
        options = {
            "outcome": "outcome",
            "surrogates": SIGNALS,
            "history": data.loaded(paths[1], "Polars"),
        }
        return ours.verb(
            "surrogate",
            paths[0],
            "Polars",
            lambda found: f"R² {found.details['r2']:.1%}",
            **ARMS,
            **options,
        )

    for label, count in MORE_SIZES.items():
        peer = {"LightGBM": lambda paths: peers.lightgbm_folds(paths[1], "outcome", SIGNALS)}
        if label == "100,000":  # it scores history, and then the test
            peer["learner_alone"] = lambda paths: floors.learner(paths[1], "outcome", SIGNALS, 2)
        race(
            f"surrogate: 10 signals, {label} units in history and in the test",
            lambda count=count: [data.signals(count, part) for part in (0, 1)],
            entry,
            **(peer if label != "10M" else {}),
        )


def planning_races():
    for label, count in SIZES.items():
        users, options = (
            partial(data.users, count, 1),
            {"metrics": "y0", "covariates": "x0", "unit": "user_id"},
        )
        peer = {"tea_tasting": peers.tea_simulate} if count <= 100_000 else {}
        race(f"aa: 1,000 splits, {label} users", users, verb("aa", **options, draws=1000), **peer)
        race(
            f"plan: CUPED, {label} users",
            users,
            verb("plan", **options, mde=0.02, adjust="cuped"),
            tea_tasting=peers.tea_power,
            **({"checked_moments": floors.checked_plan} if label == "10M" else {}),
        )


def command_races():
    surrogate = (
        "surrogate {0} --history {0} --arm variant --control 0 --outcome outcome --surrogate s0"
    )
    did = "did {} --unit market --time period --metric y --start first"
    flags = " ".join(f"--{name} {value}" for name, value in switchbacks.OPTIONS.items())
    switchback = "switchback {} --metric y " + flags
    commands = {
        "calc": ("calc 900/18000 972/18000", data.users, 1000),
        "plan from numbers": ("plan --baseline 5% --mde 10%", data.users, 1000),
        "ab, 1,000 users": (
            "ab {} --arm variant --control 0 --metric y0 --covariate x0",
            data.users,
            1000,
        ),
        "aa, 100,000 users": ("aa {} --metric y0 --covariate x0", data.users, 100_000),
        "did, 40 x 8": (did, data.panel, 40, 8, 1),
        "did, 100,000 x 12": (did, data.panel, 100_000, 12, 4),
        "switchback, 100,000 orders": (switchback, switchbacks.orders, 100_000),
        "plan from 100,000 users": ("plan {} --metric y0 --mde 2%", data.users, 100_000),
        "surrogate, 1,000 units": (surrogate, data.signals, 1000, 0),
    }
    for name, (text, *table) in commands.items():
        race(
            f"command: {name}",
            csv_of(*table),
            lambda path, text=text: ours.command(text, data.as_csv(path)),
        )


def warehouse_races():
    for name, count, entry in (
        ("PostgreSQL, 10M", 10**7, warehouses.in_postgres),
        ("ClickHouse, 10M", 10**7, warehouses.in_clickhouse),
        ("Trino, 10M", 10**7, warehouses.in_trino),
        ("Spark, 20M", 2 * 10**7, warehouses.in_spark),
    ):
        users = partial(data.users, count, warehouses.METRICS)
        race(
            f"engine: 3 CUPED metrics, {name} users",
            users,
            partial(entry, by_hand=False),
            one_query=partial(entry, by_hand=True),
        )


cuped_races()
export_races()
other_ab_races()
effect_races()
log_races()
decision_races()
project_races()
did_races()
switchback_races()
surrogate_races()
planning_races()
command_races()
warehouse_races()
