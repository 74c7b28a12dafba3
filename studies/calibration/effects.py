"""Coverage for adopters, main effects and interactions; segment headlines; placebo quantiles."""

import numpy as np
import pandas as pd

import liftwise as lw
from liftwise.randomized.adopters import adopters_by_arm, estimate_jointly, read_adopters
from liftwise.randomized.inference import Inference, estimate, moment_order
from liftwise.stats.factorial import differences
from liftwise.stats.moments import Moments
from studies.calibration.tables import ALPHA, public, share, table, with_error

DRAWS, BLOCK = 5000, 250
INFERENCE = Inference(ALPHA)


def drawn(world, counts, rng):
    """Blocks of moments by (draw, arm, stratum). `world` gives each unit's variables."""
    arm = np.tile(np.repeat(np.arange(len(counts)), counts), BLOCK)
    group = np.repeat(np.arange(BLOCK), sum(counts)) * len(counts) + arm
    order = moment_order(counts, False, "auto")
    for _ in range(DRAWS // BLOCK):
        rows = np.column_stack(np.broadcast_arrays(*world(arm, rng)))
        moments = Moments.of_rows(rows, group, BLOCK * len(counts), order)
        yield moments.with_sums(moments.sums.reshape(BLOCK, len(counts), 1, -1))


def offer(kind, uptake, gain):
    """Keen units take it up if offered, the keenest tenth anyway, and keen units do more."""

    def world(arm, rng):
        keen, x = rng.random(len(arm)), rng.normal(size=len(arm))
        took = keen > 0.9 - uptake * arm
        if kind == "rate":
            return rng.random(len(arm)) < 0.03 + 0.1 * keen + gain * took, 1.0, 0.0, took
        if kind == "spend":
            return np.exp(keen + x + rng.normal(size=len(arm))) + gain * took, 1.0, np.exp(x), took
        if kind == "clusters":
            size = np.ceil(rng.lognormal(2, 0.7, len(arm)))
            takers = rng.binomial(size.astype(int), 0.1 * keen + uptake * arm * (0.5 + keen))
            return size * (10 + 3 * keen + x) + gain * takers, size, 0.0, takers
        if kind == "ratio":
            views = 1 + rng.poisson(2 + 6 * keen)
            return rng.binomial(views, 0.1 + 0.2 * keen + gain * took), views, x, views * took
        return 10 + 3 * keen + x + rng.normal(size=len(arm)) + gain * took, 1.0, x, took

    return world


def adopters():
    rng, rows = np.random.default_rng(0), []
    for name, kind, uptake, gain, counts in (
        ("Normal, a covariate", "normal", 0.4, 1.0, (500, 500)),
        ("The same, 3% more uptake", "normal", 0.03, 1.0, (500, 500)),
        ("8% conversion", "rate", 0.4, 0.03, (1000, 1000)),
        ("Lognormal spend, a covariate", "spend", 0.4, 1.0, (1000, 1000)),
        ("The same at 90/10", "spend", 0.4, 1.0, (2700, 300)),
        ("Clusters, partly taken up", "clusters", 0.4, 1.0, (60, 60)),
        ("Clicks per view", "ratio", 0.4, 0.05, (500, 500)),
    ):
        sets = []
        for cells in drawn(offer(kind, uptake, gain), counts, rng):
            outcome, _, joint = estimate_jointly(cells, 0.0, is_pooled=False)
            sets += [
                read_adopters(
                    outcome[draw, 0], joint[draw, 0], INFERENCE, is_rate=kind == "rate"
                ).set
                for draw in range(BLOCK)
            ]
        covered = [any(low <= gain <= high for low, high in own or ()) for own in sets]
        unbounded = [own is None or np.isinf(own).any() for own in sets]
        rows.append([name, "{:,} and {:,}".format(*counts), share(covered), share(unbounded)])
    table("The effect on adopters, %", ["Metric", "Units", "Covered", "Unbounded"], rows)


def shifted_mix(gain=0.05):
    """Clicks per view, where adopters click far less than the rest and come to view more."""
    rng, rows = np.random.default_rng(0), []
    for more in (0, 0.5, 3):

        def world(arm, rng, more=more):
            keen = rng.random(len(arm))
            took = keen > 0.9 - 0.4 * arm
            views = 1 + rng.poisson(2 + 6 * keen + more * took)
            clicks = rng.binomial(views, 0.5 - 0.4 * keen + gain * took)
            return clicks, views, 0.0, views * took, clicks * took

        sets = [
            adopters_by_arm(cells[draw], 0.0, False, INFERENCE, is_rate=False)[0].set
            for cells in drawn(world, (500, 500), rng)
            for draw in range(0, BLOCK, 2)
        ]
        rows.append([more, share([any(a <= gain <= b for a, b in own or ()) for own in sets])])
    table("Adopters' own ratio, %", ["More views an adopter", "Covered"], rows)


def crossed(kind, lifts):
    """A world whose cells' means are its first cell's times these, and that mean."""

    def world(arm, rng):
        x, noise, lift = rng.normal(size=len(arm)), rng.normal(size=len(arm)), lifts[arm]
        if kind == "rate":
            return rng.random(len(arm)) < 0.08 * lift, 1.0, 0.0
        if kind == "spend":
            return np.exp(x + noise - 1) * lift, 1.0, np.exp(x)
        if kind == "clusters":
            size = np.ceil(rng.lognormal(2, 0.7, len(arm)))
            return size * (10 + noise) * lift, size, 0.0
        return (10 + x + noise) * lift, 1.0, x

    return world, {"rate": 0.08, "spend": 1.0}.get(kind, 10.0)


def factorials():
    rng, rows = np.random.default_rng(1), []
    for name, kind, levels, counts in (
        ("Normal, a covariate, 2 x 3", "normal", (2, 3), [100] * 6),
        ("8% conversion, 2 x 2", "rate", (2, 2), [1000] * 4),
        ("Lognormal spend, a covariate, 2 x 2", "spend", (2, 2), [1000] * 4),
        ("The same, one factor at 90/10", "spend", (2, 2), [1800, 1800, 200, 200]),
        ("Unequal clusters, 2 x 2", "clusters", (2, 2), [30] * 4),
    ):
        lifts = 1 + np.array([0, 0.05, 0.1, 0.25, 0.15, 0.1])[: len(counts)]
        world, mean = crossed(kind, lifts)
        blocks = [differences(levels, factors) for factors in ([0], [0, 1])]
        main, both = (mean * lifts[own.arms[0]] @ own.coefficients[0] for own in blocks)
        lift = main / (mean * lifts[blocks[0].arms[0]] @ blocks[0].baseline_weights[0])
        hits = []
        for cells in drawn(world, counts, rng):
            estimated = estimate(cells, 0.0, False, blocks)
            for draw in range(BLOCK):
                first, second = (
                    INFERENCE.read(own.raw, own.adjusted, is_rate=kind == "rate")
                    for own in (estimated[draw, 0], estimated[draw, 1])
                )
                sets = ([first.ci], main), (first.lift_set, lift), ([second.ci], both)
                hits.append([any(a <= truth <= b for a, b in own) for own, truth in sets])
        rows.append([name, f"{sum(counts):,}", *map(share, np.transpose(hits))])
    header = ["Metric", "Units", "Main effect", "Its lift", "Interaction"]
    table("Coverage in factorial tests, %", header, rows)


def false_verdicts(runs=1000):
    """Through `ab` itself, with no effect anywhere."""
    rng, size, hits = np.random.default_rng(2), 2000, []
    for _ in range(runs):
        data = {name: rng.integers(2, size=size) for name in ("a", "b", "side")}
        data |= {"age": rng.uniform(18, 80, size), "y": rng.lognormal(size=size)}
        verdict = lw.ab(
            data, arm=["a", "b"], control=0, metrics="y", segments=["side", "age"]
        ).verdict
        hits.append([set(verdict.arms.values()) != {"inconclusive"}, "differs" in verdict.reason])
    header = ["Any factor decided", "The headline names a segment"]
    table("A 2 x 2 test with no effect, %", header, [list(map(share, np.transpose(hits)))])


def placebo_quantiles(draws=4000):
    users = pd.read_csv(public("ab/cdnow_users.csv.gz"))
    events = pd.read_csv(public("ab/online_retail_events.csv.gz")).dropna()
    rows = []
    for name, data, options in (
        ("CDNOW, p90 of spend", users, {"metrics": "quantile(post_spend, 0.9)"}),
        ("Online retail, median invoice", events, {"metrics": "median(amount)", "unit": "user_id"}),
    ):
        (rate,) = lw.aa(data, **options, draws=draws).result.rates
        rows.append(
            [name, *(with_error(own, draws) for own in (rate.false_positive_rate, rate.coverage))]
        )
    table("`aa` on quantiles, %", ["Metric", "False positives", "Covered"], rows)


if __name__ == "__main__":
    adopters()
    shifted_mix()
    factorials()
    false_verdicts()
    placebo_quantiles()
