"""The power that `plan` promises against what `aa` finds, and `aa` on skewed revenue.

    python -m studies.calibration.planning [TABLE ...]

The tables are revenue, units, learned and rollouts. They read public data from the folder that
LIFTWISE_REFERENCE_DATA names. `aa` has another seed than `plan`, so they share no draws.
"""

import sys
from itertools import product

import liftwise as lw
from studies.calibration.tables import public, table, with_error

DRAWS = 10_000
METRICS = ["spend=post_spend", "bought=post_orders>0", "aov=post_spend/post_orders"]
USERS = {"cdnow_users.csv.gz": "spend_92d", "online_retail_users.csv": "spend_91d"}


def rate(readout, key):
    return with_error(readout.details["rates"][0][key], readout.details["draws"])


def promised_and_found(path, options, draws=DRAWS, *, falls=False):
    """The effect that `plan` says has 80% power, and how often `aa` finds it."""
    plan = lw.plan(path, lower_is_better=falls, **options)
    found = lw.aa(path, effect=plan.details["mde"], draws=draws, seed=1, **options)
    return [f"{plan.details['mde']:+.1%}", rate(found, "power")]


def revenue():
    path, intervals = public("ab/online_retail_users.csv"), ["fieller", "auto"]

    def false_positives(split, interval):
        found = lw.aa(path, metrics="post_spend", split=split, interval=interval, draws=DRAWS)
        flagged = found.verdict.decision == "untrustworthy"
        return rate(found, "false_positive_rate") + " (flagged)" * flagged

    rows = (
        [split, *(false_positives(split, each) for each in intervals)]
        for split in ("50/50", "90/10", "99/1")
    )
    table("Online retail spend: false positives, %", ["Split", *intervals], rows)


def units():
    designs = [("50/50", False), ("90/10", False), ("90/10", True)]
    for name, covariate in USERS.items():
        rows = []
        for metric, (split, falls) in product(METRICS, designs):
            rows.append([metric.partition("=")[0], split])
            for adjust in ("none", "cuped"):
                options = {"metrics": metric, "split": split, "covariates": covariate}
                options["adjust"] = adjust
                rows[-1] += promised_and_found(public(f"ab/{name}"), options, falls=falls)
        header = ["Metric", "Split", "Effect", "Power", "Effect, CUPED", "Power"]
        table(f"{name}: power found where 80% was promised, %", header, rows)


def learned():
    path = public("ab/cdnow_users.csv.gz")
    features = [f"{what}_{span}" for what in ("spend", "orders") for span in ("28d", "92d", "all")]
    features += ["recency_days", "tenure_days"]
    rows = (
        [metric, *promised_and_found(path, {"metrics": metric, "covariates": features})]
        for metric in METRICS
    )
    table("CDNOW with CUPAC: power where 80% was promised, %", ["Metric", "Effect", "Power"], rows)


def rollouts():
    path = public("did/ebay_paidsearch.csv")
    panel = {"unit": "dma", "time": "date", "metric": "revenue", "where": "search_off = 0"}
    cases = {
        "8 at random, 28 days": {"n_treated": 8, "periods": 28},
        "2 at random, 4 weeks": {"n_treated": 2, "periods": 4, "period": "week"},
        "4 named, 4 weeks": {"treated_units": [501, 504, 507, 512], "periods": 4, "period": "week"},
    }
    rows = ([name, *promised_and_found(path, panel | case, 2000)] for name, case in cases.items())
    table("eBay markets: power where 80% was promised, %", ["Treated", "Effect", "Power"], rows)


if __name__ == "__main__":
    tables = {each.__name__: each for each in (revenue, units, learned, rollouts)}
    for name in sys.argv[1:] or tables:
        tables[name]()
