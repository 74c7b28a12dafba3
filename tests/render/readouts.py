"""A readout of each kind that is laid out differently, each made once."""

from functools import cache

import numpy as np
import pandas as pd

import liftwise as lw
from tests.helpers import ab, users
from tests.verbs.switchback import worlds

HOSTILE = [
    "<script>alert(1)</script>",
    "$x_{",
    "$a$ | *b*",
    "=1+1",
    "[red]",
    "購入金額",
    "Выручка",
]
HOSTILE_ARM = "_</svg><img src=x>"


def hostile():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(5, 1, 400) for name in [*HOSTILE, "long" * 40]}
    columns["$x_{"] -= 5  # a baseline near zero, whose lift is unbounded
    arms = {"arm": ["control", HOSTILE_ARM] * 200, "part": rng.choice([*HOSTILE, "\x1b[2J\n"], 400)}
    return ab(pd.DataFrame(columns | arms), list(columns), segments=["part"])


def many():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    metrics = {f"metric_{n}": 10 + x + rng.normal(size=2000) for n in range(50)}
    data = pd.DataFrame({"arm": ["control", "blue", "green", "red"] * 500, "x": x, **metrics})
    return ab(data, list(metrics), covariates=["x"], adjust="cuped")


def logs():
    rng, start = np.random.default_rng(0), pd.Timestamp("2026-03-02")
    exposures = users(400).assign(ts=start)
    times = start + pd.to_timedelta(rng.uniform(0, 7, 4000), "D")
    events = pd.DataFrame({"user_id": rng.integers(400, size=4000), "ts": times})
    return ab(exposures, ["n=count(*)"], events=events, unit="user_id", time="ts", window="7d")


def panel():
    unit, time = np.divmod(np.arange(30 * 12), 12)
    start = np.select([unit < 4, unit < 8], [5, 8], 0)
    noise = np.random.default_rng(0).normal(size=len(unit))
    y = 20 + unit / 5 + time / 3 + 2 * ((start > 0) & (time >= start)) + noise
    names = [f"{HOSTILE[each % len(HOSTILE)]} {each}" for each in unit]
    return pd.DataFrame({"unit": names, "time": time, "start": start, "y": y})


def did(**options):
    return lw.did(panel(), unit="unit", time="time", metric="y", start="start", draws=99, **options)


def placebo_rollouts(verb, **options):
    past = panel().query("start == 0")
    return verb(past, unit="unit", time="time", metrics=["y"], n_treated=4, draws=20, **options)


def switchback():
    blocks = worlds.world(effects=(2, 1)).replace({"on": {1: HOSTILE_ARM, 0: "old"}})
    return worlds.read(blocks.rename(columns={"y": HOSTILE[0]}), control="old", metrics=HOSTILE[0])


def placebo_schedules(verb, **options):
    past = worlds.world(markets=2, blocks=14, hours=24)
    return verb(past, unit="city", time="ts", block="1d", metrics="y", draws=20, **options)


def surrogate():
    past = {"first": users(seed=1), "$x_{": users(seed=2).replace("new", HOSTILE_ARM)}
    test = users().drop(columns="y")
    return lw.surrogate(
        test, arm="arm", outcome="y", surrogates=["x"], history=users(seed=3), validation=past
    )


def review(tests):
    lifts = np.random.default_rng(0).normal(0.01, 0.04, tests)
    names = [f"{HOSTILE[number % len(HOSTILE)]} {number}" for number in range(tests)]
    return lw.review(pd.DataFrame({"test": names, "metric": HOSTILE[1], "lift": lifts, "se": 0.02}))


MAKERS = {
    "ab": lambda: ab(users(lift=0.05), covariates=["x"], adjust="cuped"),
    "logs": logs,
    "hostile": hostile,
    "many": many,
    "untrustworthy": lambda: ab(users(treated=0.4)),
    "constant": lambda: ab(users(100).assign(y=0)),
    "did": did,
    "synthetic": lambda: did(controls="synthetic"),
    "switchback": switchback,
    "plan-switchback": lambda: placebo_schedules(lw.plan, mde=0.05),
    "aa-switchback": lambda: placebo_schedules(lw.aa, effect=0.05),
    "surrogate": surrogate,
    "plan": lambda: lw.plan(baseline=0.05, mde=0.1, per_week=20_000, variance_reduction=0.4),
    "plan-units": lambda: lw.plan(users(), metrics=["y"], covariates=["x"], adjust="cuped"),
    "plan-panel": lambda: placebo_rollouts(lw.plan),
    "aa": lambda: lw.aa(users(), metrics=["y"], draws=200, effect=0.02),
    "aa-panel": lambda: placebo_rollouts(lw.aa),
    "review": lambda: review(30),
    "review-few": lambda: review(3),
    "calc": lambda: lw.calc((900, 18_000), (972, 18_000)),
    "calc-zero": lambda: lw.calc((0, 50), (0, 50)),
    "calc-before": lambda: lw.calc((90, 1800), (97, 1800), before=((95, 1800), (90, 1800))),
}


@cache
def readout(name):
    return MAKERS[name]()
