"""False positives, power and false alarms of `did`, on simulated and on real placebo rollouts.

    python -m studies.calibration.did [DRAWS] [TABLE ...]

The tables are simulated, shapes, checks, peers, ebay, ebay_variants and cps. The last three read
public data from the folder that LIFTWISE_REFERENCE_DATA names. Permutation tests use 399 placebos,
except beside the peers.
"""

import csv
import math
import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from liftwise.panel.estimators.backtested import sharpest
from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout, early_mean
from liftwise.stats.distributions import two_sided_p
from studies.calibration.tables import ALPHA, public, share, table

PLACEBOS = 399
USUAL = {"Default": "auto", "Clustered": "cluster"}
TESTS = {**USUAL, "Plain permutation": "permutation"}
PICKS = [(count, how) for count in (2, 8) for how in ("random", "smallest", "largest")]


def pick(sizes, count, how, rng):
    orders = {"smallest": np.argsort(sizes), "largest": np.argsort(-sizes)}
    return orders.get(how, rng.permutation(len(sizes)))[:count]


def launches(shape, treated, starts):
    launch = np.full(shape[0], shape[1])
    launch[treated] = starts
    return launch


def markets(
    rng,
    count=8,
    how="random",
    *,
    effect=0.0,
    trend=0.0,
    spread=1.0,
    units=40,
    weeks=8,
    starts=4,
    missing=0.0,
    wobble=0.0,
):
    """Conversion in markets of lognormal size, with AR(1) noise of 0.8 and binomial noise."""
    sizes = np.maximum(7500 * rng.lognormal(-(spread**2) / 2, spread, units), 50)
    noise = rng.normal(0, 0.001, (units, weeks))
    for week in range(1, weeks):
        noise[:, week] = 0.8 * noise[:, week - 1] + 0.6 * noise[:, week]
    launch = launches(noise.shape, pick(sizes, count, how, rng), starts)
    week = np.arange(weeks)
    rates = rng.normal(0.036, 0.003, (units, 1)) - 0.004 * week / weeks + noise
    rates += effect * (week >= launch[:, None]) + trend * week * (launch < weeks)[:, None]
    visitors = np.round(sizes[:, None] * rng.lognormal(0, wobble, noise.shape))
    values = rng.binomial(visitors.astype(int), rates) / visitors
    values[rng.random(values.shape) < missing] = np.nan
    return Rollout(values, launch, early_mean(visitors, launch)), visitors


def per_row_p(rollout, visitors=None):
    """The test that takes every visitor, or every row, as independent."""
    values, after = rollout.values, rollout.after[0]
    sides = [
        (side, when) for side in (rollout.treated, ~rollout.treated) for when in (after, ~after)
    ]
    signs = np.array([1, -1, -1, 1])
    if visitors is None:
        residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
        row_variance = (residuals**2).sum() / ((len(values) - 1) * (rollout.periods - 1))
        means = [values[np.ix_(*cell)].mean() for cell in sides]
        variance = sum(row_variance / values[np.ix_(*cell)].size for cell in sides)
    else:
        counts = np.array([visitors[np.ix_(*cell)].sum() for cell in sides])
        means = np.array([(values * visitors)[np.ix_(*cell)].sum() for cell in sides]) / counts
        variance = (means * (1 - means) / counts).sum()
    return float(two_sided_p(signs @ means / math.sqrt(variance)))


def rejections(label, make, draws, tests=TESTS, *, per_row=True, **method):
    """One row of a table: every test on the same draws."""
    rng, hits = np.random.default_rng(list(label.encode())), []
    for draw in range(draws):
        rollout, visitors = make(rng)
        chosen = Method(draws=PLACEBOS, seed=draw // 20, **method)
        p = [
            measure(
                rollout,
                replace(chosen, inference=test),
                sharpest if test == "auto" else differences,
            ).p_value
            for test in tests.values()
        ]
        hits.append(np.array([*p, *([per_row_p(rollout, visitors)] if per_row else [])]) <= ALPHA)
    return [label, *map(share, np.transpose(hits))]


def simulated(draws):
    cases = {
        f"{count} {how}": {"count": count, "how": how} for count, how in [(1, "random"), *PICKS]
    }
    cases["8 random, +0.25 points (power)"] = {"effect": 0.0025}
    rows = (
        rejections(label, partial(markets, **case), draws, scale="level")
        for label, case in cases.items()
    )
    table("40 simulated markets: rejections, %", ["Treated", *TESTS, "Per visitor"], rows)


SHAPES = {
    "3 of 12": {"count": 3, "units": 12},
    "8 of 12": {"units": 12},
    "one week before, 8 smallest": {"how": "smallest", "weeks": 2, "starts": 1},
    "3 staggered": {"count": 3, "starts": [3, 5, 7], "weeks": 10},
    "12 smallest, staggered": {
        "count": 12,
        "how": "smallest",
        "starts": [3, 5, 7] * 4,
        "weeks": 10,
    },
    "all 20, staggered": {"count": 20, "units": 20, "starts": [2, 4, 6, 8] * 5, "weeks": 10},
    "8, a fifth of cells missing": {"missing": 0.2},
    "50 of 100, equal sizes": {"count": 50, "units": 100, "spread": 0.0},
}


def shapes(draws):
    rows = (
        rejections(label, partial(markets, **case), draws, USUAL, per_row=False, scale="level")
        for label, case in SHAPES.items()
    )
    table("Other designs: false positives, %", ["Treated", *USUAL], rows)


def checks(draws):
    from liftwise.panel.checks import Evidence, run_checks

    cases = {
        "demo's design": {"spread": 0.0},
        "8 random": {},
        "8 smallest": {"how": "smallest"},
        "8 largest": {"how": "largest"},
        "2 smallest": {"count": 2, "how": "smallest"},
        **{label: SHAPES[label] for label in list(SHAPES)[3:]},
        "demo's design, trend of 0.25 points a week": {"spread": 0.0, "trend": 0.0025},
    }

    def row(label, case):
        rng, hits = np.random.default_rng(list(label.encode())), []
        for draw in range(draws):
            rollout, visitors = markets(rng, effect=0.0025, wobble=0.05, **case)
            method = Method(scale="level", seed=draw // 50)
            other = rng.normal(10, 1, visitors.shape)
            evidence = Evidence(
                measure(rollout, method),
                denominator=Rollout(visitors, rollout.launch, np.ones(len(visitors))),
                placebo_metrics={"other": Rollout(other, rollout.launch, np.ones(len(visitors)))},
            )
            hits.append(any(each.status == "fail" for each in run_checks(evidence, method)[0]))
        return [label, share(hits)]

    rows = (row(*case) for case in cases.items())
    table("All four checks together: untrustworthy, %", ["Design", "Untrustworthy"], rows)


def public_panel(name, unit, time, outcome, keep=lambda row: True):
    with public(f"did/{name}").open() as file:
        rows = sorted(
            (row[unit], row[time], float(row[outcome])) for row in csv.DictReader(file) if keep(row)
        )
    return np.reshape([row[2] for row in rows], (len({row[0] for row in rows}), -1))


def ebay_placebo(rng, revenue, count, how, *, units=40, days=56, weekly=True, effect=0.0):
    """A random set of markets over a random stretch of days, launched halfway through."""
    first = rng.integers(revenue.shape[1] - days + 1)
    values = revenue[rng.permutation(len(revenue))[:units], first : first + days]
    values = values.reshape(len(values), -1, 7).sum(axis=2) if weekly else values
    start = values.shape[1] // 2
    launch = launches(values.shape, pick(values[:, :start].sum(axis=1), count, how, rng), start)
    live = np.arange(values.shape[1]) >= launch[:, None]
    return Rollout(values * (1 + effect * live), launch, np.ones(len(values))), None


EBAY = {
    "40 markets, 8 weeks": {},
    "40 markets, 56 days": {"weekly": False},
    "40 markets, 16 weeks": {"days": 112},
    "all 142 markets, 8 weeks": {"units": 142},
}


def ebay(draws, designs=slice(1)):
    revenue = public_panel(
        "ebay_paidsearch.csv", "dma", "date", "revenue", lambda row: row["search_off"] == "0"
    )
    for title, design in list(EBAY.items())[designs]:
        cases = {f"{count} {how}": {"count": count, "how": how} for count, how in PICKS}
        cases["8 random, +5% (power)"] = {"count": 8, "how": "random", "effect": 0.05}
        rows = (
            rejections(
                label, partial(ebay_placebo, revenue=revenue, **case, **design), draws, USUAL
            )
            for label, case in cases.items()
        )
        table(f"eBay revenue, {title}: rejections, %", ["Treated", *USUAL, "Per row"], rows)


def ebay_variants(draws):
    ebay(draws, slice(1, None))


def placebo_law(rng, wages, count):
    """Random states pass a law in one random year from 1985 to 1995."""
    launch = launches(wages.shape, rng.permutation(len(wages))[:count], rng.integers(6, 17))
    return Rollout(wages, launch, np.ones(len(wages))), None


def cps(draws):
    wages = public_panel(
        "cps_state_year.csv", "state", "year", "log_wage", lambda row: int(row["year"]) < 2000
    )
    rows = (
        rejections(f"{count} of 50", partial(placebo_law, wages=wages, count=count), draws, USUAL)
        for count in (1, 2, 8, 25)
    )
    table(
        "Placebo laws on CPS wages, 1979-1999: false positives, %",
        ["States", *USUAL, "Per row"],
        rows,
    )


def peers(draws):
    """The peers' defaults for one launch date: two-way fixed effects, clustered by market."""
    import pandas as pd
    import pyfixest
    from diff_diff import TwoWayFixedEffects

    warnings.simplefilter("ignore")  # the peers'
    rng, rows = np.random.default_rng(7), []
    for count, how in ((1, "random"), (2, "smallest"), (8, "random")):
        p = []
        for _ in range(draws // 4):
            rollout, _ = markets(rng, count, how)
            market, week = np.indices(rollout.values.shape).reshape(2, -1)
            data = pd.DataFrame({"market": market, "week": week, "y": rollout.values.ravel()})
            data["group"], data["post"] = 1 * rollout.treated[market], 1 * (week >= 4)
            fitted = TwoWayFixedEffects().fit(data, "y", "group", post="post", unit="market")
            fixest = pyfixest.feols("y ~ group:post | market + week", data, vcov={"CRV1": "market"})
            ours = measure(rollout, Method(scale="level")).p_value
            p.append([ours, fitted.p_value, fixest.pvalue().iloc[0]])
        rows.append([f"{count} {how}", *map(share, np.transpose(p) <= ALPHA)])
    header = ["Treated", "liftwise", "diff-diff", "pyfixest"]
    table("40 simulated markets, beside the peers: false positives, %", header, rows)


def main(arguments):
    studies = {
        each.__name__: each for each in (simulated, shapes, checks, ebay, ebay_variants, cps, peers)
    }
    draws = next((int(each) for each in arguments if each.isdigit()), 1000)
    for name in [each for each in arguments if not each.isdigit()] or studies:
        studies[name](draws)


if __name__ == "__main__":
    main(sys.argv[1:])
