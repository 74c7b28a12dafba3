"""python -m studies.calibration.campaigns [RUNS] [PART]: returns on spend, cells, sparse orders."""

import sys

import numpy as np

import liftwise as lw
from liftwise.panel import spend
from liftwise.panel.estimators.backtested import sharpest
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from studies.calibration.tables import share, table, with_error

RETURN, UNITS, LATER = 3.0, 30, 6
#: Usual spend as a share of sales, its noise, the share that the campaign adds, and its unevenness.
CAMPAIGNS = {
    "new spend": (0.0, 0.0, 0.02, 0.5),
    "heavier spend": (0.05, 0.15, 0.03, 0.5),
    "heavier spend, little above its noise": (0.1, 0.3, 0.03, 0.0),
    "spend stopped": (0.05, 0.15, -1.0, 0.0),
}


def sales(rng, periods):
    """Markets of lognormal size, with a season, heavy-tailed noise and slow shocks."""
    sizes = np.exp(rng.normal(size=(UNITS, 1)))
    noise = rng.standard_t(5, (UNITS, periods)) / sizes**0.25
    noise += 0.2 * rng.normal(size=noise.shape).cumsum(axis=1)
    return 1000 * sizes * (1 + 0.1 * np.sin(np.arange(periods))) * (1 + 0.02 * noise)


def return_set(rng, campaign, before, treated=5):
    usual, noise, added, uneven = CAMPAIGNS[campaign]
    organic, periods = sales(rng, before + LATER), before + LATER
    level = organic.mean(axis=1, keepdims=True)
    cost = usual * level * (1 + noise * rng.normal(size=organic.shape))
    budgets = level[:treated] * np.exp(uneven * rng.normal(size=(treated, 1)))
    cost[:treated, before:] += added * (cost[:treated, before:] if added < 0 else budgets)
    launch = np.where(np.arange(UNITS) < treated, before, periods)
    rollout = Rollout(organic + RETURN * cost, launch, np.ones(UNITS))
    fit = measure(rollout, Method(draws=199, seed=int(rng.integers(1 << 30))), sharpest)
    return spend.return_on_spend(
        fit, treated * LATER, spend.added_spend(fit.fitted, cost), 0.05
    ).set


def returns(runs):
    rows = []
    for campaign in CAMPAIGNS:
        for before in (8, 30):  # too short for a backtest, and long enough
            rng = np.random.default_rng(0)
            sets = [return_set(rng, campaign, before) for _ in range(runs)]
            covered = share([any(low <= RETURN <= high for low, high in own) for own in sets])
            width = np.median([own[-1][1] - own[0][0] for own in sets])
            rows.append([campaign, before, covered, f"{width:.2f}"])
    table("Return on spend", ["Campaign", "Periods before", "Coverage, %", "Median width"], rows)


def long_form(values):
    unit, time = np.indices(values.shape).reshape(2, -1)
    return {"unit": unit, "time": time, "y": values.ravel()}


def cells(runs):
    rng, found = np.random.default_rng(0), []
    for seed in range(runs // 2):
        panel = long_form(sales(rng, 14))
        panel["cell"] = np.where(panel["unit"] < 12, 1 + panel["unit"] // 3, 0)
        options = {"unit": "unit", "time": "time", "metric": "y", "arm": "cell", "launch": 8}
        readout = lw.did(panel, **options, draws=999, seed=seed)
        p_values = np.min([(own.p_value, own.p_adjusted) for own in readout.effects], axis=0)
        found.append([*(p_values < 0.05), readout.verdict.decision == "untrustworthy"])
    header = ["Any false positive, uncorrected", "Corrected", "Untrustworthy"]
    table("Four cells, %", header, [map(share, np.transpose(found))])


def sparse(runs):
    rows = []
    for lift in (0.0, -0.5):
        rng, found = np.random.default_rng(0), []
        for seed in range(runs // 2):
            rates = np.outer(rng.gamma(3, 0.25, 80), np.ones(16))
            rates[:40, 12:] *= 1 + lift
            panel = long_form(rng.poisson(rates))
            log = {name: np.repeat(panel[name], panel["y"]) for name in ("unit", "time")}
            options = {"metric": "count(*)", "treated": "unit < 40", "launch": 12, "draws": 199}
            effect = lw.did(log, unit="unit", time="time", **options, seed=seed).effects[0]
            truth = lift * rates[:40, 0].mean()
            found.append([effect.lift, effect.ci[0] <= truth <= effect.ci[1]])
        mean, covered = np.mean(found, axis=0)
        rows.append([f"{lift:+.0%}", f"{mean:+.1%}", with_error(covered, len(found))])
    table("Sparse orders", ["Lift", "Mean estimate", "Coverage, %"], rows)


def main(runs="1000", word=""):
    for part in (returns, cells, sparse):
        if word in part.__name__:
            part(int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
