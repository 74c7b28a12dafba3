"""From the first look to the decision: the monitor, margins and yearly totals."""

import numpy as np
import pandas as pd

import liftwise as lw
from liftwise.decisions.monitor import UNLIKELY
from liftwise.randomized.inference import Inference, estimate
from liftwise.stats.sequential import Look, Sequential, chance_of_crossing, final_bound
from studies.calibration.populations import Population, cells, p_values, populations
from studies.calibration.tables import ALPHA, public, share, table

LOOKS = 28


def population(y):
    return Population(y, np.ones(len(y)), np.zeros(len(y)))


def rate(lift):
    return population(1.0 * (np.arange(20_000) < round(1000 * (1 + lift))))


def spend(name):
    return lambda lift: population(populations()[name].y.round() * (1 + lift))


def stops(metric, lift, total, split, rng, days=LOOKS, draws=4000):
    """The first day with a verdict, signed by its side, or 0: as read, and by the mixture alone."""
    daily = [round(total * part / 100 / LOOKS) for part in split]
    first, sums = np.zeros((2, draws), int), 0
    for day in range(1, days + 1):
        today = cells(metric(0), metric(lift), daily, draws, rng)
        sums = sums + today.sums
        found = estimate(today.with_sums(sums), 0.0, is_pooled=False)
        for own, is_growing in zip(first, (False, True), strict=True):
            inference = Inference(ALPHA, look=Look(day / LOOKS, is_growing=is_growing))
            is_new = (p_values(inference, found.raw, found.adjusted) < ALPHA) & (own == 0)
            own[is_new] = day * np.sign(found.adjusted.effect[is_new, 0])
    return first


def daily_looks(name, metric, lift, split, rng):
    options = {"metrics": "y", "mde": lift, "split": list(split)}
    once, watched = (
        lw.plan({"y": metric(0).y}, **options, monitor=flag).details["total"]
        for flag in (False, True)
    )
    null = stops(metric, 0, once, split, rng, 2 * LOOKS)[0]
    gains = stops(metric, lift, once, split, rng) > 0
    planned = stops(metric, lift, watched, split, rng)[0] > 0
    harms = stops(metric, -1.5 * lift, once, split, rng)
    days = np.where(harms < 0, -harms, LOOKS)
    return [
        f"{name}, {split[0]}/{split[1]}",
        share(null != 0),
        *map(share, gains),
        f"{watched / once:.2f}",
        share(planned),
        *(f"{own.mean():.1f}" for own in days),
        int((days[0] > days[1]).sum()),
    ]


def growing(name, activity, rng, people=40_000, days=2 * LOOKS, draws=20_000):
    """A table of spend to date, in which returning visitors add to values already counted.

    In a large test the running differences are normal, with the covariance of those values.
    """
    visits = rng.poisson(activity * rng.gamma(1, 1, (people, 1)), (people, days))
    to_date = np.cumsum(visits * rng.gamma(1, 1, visits.shape), axis=1)
    is_in = np.cumsum(visits, axis=1) > 0
    counts = is_in.sum(axis=0)
    residuals = (to_date - to_date.sum(axis=0) / counts) * is_in
    z = rng.multivariate_normal(np.zeros(days), np.corrcoef(residuals.T), draws)
    row = [name]
    for is_growing in (False, True):
        low, high = limits(counts / counts[LOOKS - 1], is_growing=is_growing)
        row.append(share(((z < low) | (z > high)).any(axis=1)))
    return row


def futility(name, drift, rng, draws=4000):
    """Normal paths. `drift` is the z that is expected at the planned size."""
    shares, bound = np.arange(1, LOOKS + 1) / LOOKS, final_bound(ALPHA)
    z = rng.normal(drift / LOOKS, LOOKS**-0.5, (draws, LOOKS)).cumsum(1) / np.sqrt(shares)
    low, high = limits(shares)
    has_stopped = np.cumsum((z < low) | (z > high), axis=1) > 0
    chance = np.vectorize(chance_of_crossing)
    is_futile = (chance(z, shares, bound) + chance(-z, shares, bound) < UNLIKELY) & ~has_stopped
    called = is_futile[:, :-1].any(axis=1)
    day = np.median(is_futile.argmax(axis=1)[called] + 1)
    return [name, share(called), day, share(called & has_stopped[:, -1])]


def limits(shares, **look):
    rules = [Sequential(np.inf, Look(own, **look), ALPHA) for own in shares]
    return np.array([rule.critical(ALPHA) for rule in rules]).T


def replayed(series):
    """One metric of one arm, read at the end of each day, with its final size as the plan."""
    size = (series.count_c + series.count_t).to_numpy()
    se = np.sqrt(series.variance_c / series.count_c + series.variance_t / series.count_t)
    z, shares = ((series.mean_t - series.mean_c) / se).to_numpy(), size / size[-1]
    days = series.time_since_start.to_numpy()
    row = {"final": np.sign(z[-1]) * (abs(z[-1]) > 1.96), "days": days[-1]}
    for name, is_growing in (("monitor", False), ("mixture", True)):
        low, high = limits(shares, is_growing=is_growing)
        sides = (z > high).astype(int) - (z < low)
        stop = np.flatnonzero(sides)[0] if sides.any() else len(z) - 1
        row |= {name: sides[stop], f"{name}_stop": stop, f"{name}_saved": days[-1] - days[stop]}
    stop, bound = row["monitor_stop"], final_bound(ALPHA)
    decision = ["inconclusive", "ship", "reject"][row["monitor"]]
    assert read_by_ab(series.iloc[stop], size[-1]) == decision
    futile = (
        days[-1] - days[look]
        for look in range(stop)
        if sum(chance_of_crossing(side * z[look], shares[look], bound) for side in (1, -1))
        < UNLIKELY
    )
    return row | {"futile_saved": next(futile, np.nan)}


def read_by_ab(look, planned):
    totals = {
        "arm": ["control", "new"],
        "n": [look.count_c, look.count_t],
        "y": [look.mean_c, look.mean_t],
        "v": [look.variance_c, look.variance_t],
    }
    split = dict(zip(totals["arm"], totals["n"], strict=True))  # the plans are not published
    options = {"count": "n", "variances": "y=v", "split": split, "planned_units": planned}
    return lw.ab(totals, arm="arm", metrics="y", **options).verdict.decision


def asos():
    """Liu, Cardoso, Couturier and McCoy (2021): 78 tests, each with four metrics."""
    looks = pd.read_csv(public("archives/asos.csv.gz")).dropna().sort_values("time_since_start")
    looks = looks[(looks.variance_c > 0) & (looks.variance_t > 0)]
    keys = ["experiment_id", "variant_id", "metric_id"]
    daily = looks.groupby([*keys, np.ceil(looks.time_since_start)]).tail(1)
    tests = pd.DataFrame(replayed(series) for _, series in daily.groupby(keys))
    decided = tests[tests.final != 0]
    rows = []
    for name in ("monitor", "mixture"):
        same = decided[decided[name] == decided.final]
        saved = same[f"{name}_saved"]
        rows.append(
            [
                name,
                f"{len(same)} of {len(decided)}",
                int((decided[name] == -decided.final).sum()),
                f"{saved.mean():.1f} of {same.days.mean():.1f}",
                f"{(tests[name][tests.final == 0] != 0).sum()} of {(tests.final == 0).sum()}",
            ]
        )
    header = ["Bound", "Final verdicts reached", "Opposite", "Days saved on those", "Other stops"]
    table(f"ASOS, {len(tests)} pairs of arm and metric", header, rows)
    futile = tests.dropna(subset="futile_saved")
    row = [len(futile), f"{futile.futile_saved.mean():.1f} of {futile.days.mean():.1f}"]
    header = ["Called unlikely to settle", "Days left then", "Later settled"]
    table("ASOS, futility", header, [[*row, int((futile.monitor != 0).sum())]])


def margins(name, metric, split, rng, margin=0.1, draws=10_000):
    """The share that ships: when the loss is the margin, and when there is none."""
    options = {"metrics": "y", "margin": margin, "split": list(split)}
    sizes = lw.plan({"y": metric(0).y}, **options).details["units"].values()
    row = [f"{name}, {split[0]}/{split[1]}"]
    for lift in (-margin, 0):
        found = estimate(cells(metric(0), metric(lift), sizes, draws, rng), 0.0, is_pooled=False)
        beyond = found.adjusted.beyond_lift(-margin)
        is_clear = p_values(Inference(ALPHA), found.raw, found.adjusted, beyond) < ALPHA
        row.append(share(is_clear & (beyond.effect[:, 0] > 0)))
    return row


def yearly(rng, units=4000, draws=1000):
    """Through ab: spend that rises by 10%, with a covariate, of which one segment has 30%."""
    hits = []
    for _ in range(draws):
        arm, part = rng.integers(2, size=units), rng.random(units) < 0.3
        x = rng.gamma(2, 5, units)
        data = {
            "arm": arm,
            "part": part,
            "x": x,
            "y": x * rng.gamma(2, 0.5, units) * (1 + arm / 10),
        }
        options = {"covariates": "x", "segments": "part", "per_year": 1e6}
        whole, _, segment = lw.ab(data, arm="arm", control=0, metrics="y", **options).effects
        if segment.yearly:  # about one in a thousand is void by chance
            pairs = (whole.yearly.ci, 1e6), (segment.yearly.ci, 3e5)
            hits.append([low <= truth <= high for (low, high), truth in pairs])
    return list(map(share, np.transpose(hits)))


def main():
    rng = np.random.default_rng(15)
    cdnow, retail = spend("CDNOW spend"), spend("Online retail spend")
    cases = [
        ("5% conversion", rate, 0.1, (50, 50)),
        ("5% conversion", rate, 0.2, (90, 10)),
        ("CDNOW spend", cdnow, 0.2, (90, 10)),
        ("Online retail spend", retail, 0.3, (90, 10)),
    ]
    header = ["Metric", "False verdicts, to twice the size", "Power at one look's size"]
    header += ["Mixture's", "Monitored size", "Power at it", "Days to stop harm", "Mixture's"]
    rows = (daily_looks(*case, rng) for case in cases)
    table(f"{LOOKS} daily looks, %", [*header, "Runs that stopped harm later"], rows)
    habits = {"Monthly visits": 1 / 30, "Weekly visits": 1 / 7, "Daily visits": 1}
    rows = (growing(*habit, rng) for habit in habits.items())
    table("False verdicts on spend to date, %", ["Habit", "As a table", "From logs"], rows)
    rows = (futility(*case, rng) for case in (("None", 0), ("Planned, at 80% power", 3.06)))
    table("Called unlikely to settle, %", ["Effect", "Called", "Median day", "Yet settled"], rows)
    asos()
    rows = (margins(name, metric, split, rng) for name, metric, _, split in cases)
    table("A margin of 10%: ships, %", ["Metric", "At the margin", "With no effect"], rows)
    table(
        "Coverage of the yearly total, %",
        ["All units", "A segment"],
        [yearly(np.random.default_rng(1))],
    )


if __name__ == "__main__":
    main()
