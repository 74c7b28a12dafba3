"""Market tests on panels without any treatment: the default against the other estimators.

    python -m studies.calibration.markets [DRAWS] [TABLE ...]

The tables are targets, others, few, synthetic, named and chosen. Public data are read from the
folder that LIFTWISE_REFERENCE_DATA names. Power counts `ship` verdicts, so a failed check costs
power. False positives count significant results, whatever the checks say.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

import liftwise as lw
from liftwise.panel.checks import Evidence, run_checks
from liftwise.panel.estimators.backtested import sharpest
from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.synthetic import synthesize
from liftwise.panel.history import with_effect
from liftwise.panel.trends import allowing_for_drift
from studies.calibration.tables import ALPHA, public, share, table

PICKS = ("random", "largest", "smallest", "most volatile")
QUICK = Method(draws=399)


@cache
def read(name, unit, time, outcome, where):
    return pd.read_csv(public(name)).query(where).pivot_table(outcome, unit, time).to_numpy(float)


def real(name, unit, time, outcome, where="index == index"):
    return lambda _: read(name, unit, time, outcome, where)


def simulated(rng, slow=0.0, by_size=0.0):
    """Jitter falls with size. Slow shocks do not, and drift by size is shared."""
    sizes, shape = rng.lognormal(size=(40, 1)), (40, 120)
    noise = 0.05 * rng.normal(size=shape) + by_size * rng.normal(size=shape[1]).cumsum()
    return 1000 * sizes * np.exp(noise / np.sqrt(sizes) + slow * rng.normal(size=shape).cumsum(1))


@dataclass(frozen=True)
class Design:
    #: From a generator to units x periods.
    source: object
    before: int
    after: int
    treated: int
    lift: float
    units: int | None = None

    def stretches(self, count):
        """Random stretches of the panel, each with its units in a random order."""
        rng, periods = np.random.default_rng(self.before), self.before + self.after
        for _ in range(count):
            values = self.source(rng)
            first = rng.integers(values.shape[1] - periods + 1)
            values = values[:, first : first + periods]
            yield rng.permutation(values[np.isnan(values).mean(axis=1) < 0.1])[: self.units]

    def picked(self, values, how="random"):
        """The rollout in units that are picked on the time before launch."""
        early = values[:, : self.before]
        level = np.nanmean(early, axis=1)
        paths = early / level[:, None]
        swings = np.nanstd(paths - np.nanmean(paths, axis=0), axis=1)
        keys = {"largest": -level, "smallest": level, "most volatile": -swings}
        launch = np.full(len(values), values.shape[1])
        launch[np.argsort(keys.get(how, np.arange(len(values))))[: self.treated]] = self.before
        return Rollout(values, launch, np.ones(len(values)))


WALMART = real("geo/walmart.csv.gz", "store", "week", "sales")
CHICAGO = real("geo/chicago_rides.csv.gz", "station", "date", "rides")
GEOLIFT = real("geo/geolift.csv.gz", "location", "date", "Y", "date < '2021-04-01'")
EBAY = real("did/ebay_paidsearch.csv", "dma", "date", "revenue", "search_off == 0")
GOOGLE = real("geo/matched_markets.csv.gz", "geo", "date", "response", "date < '2015-02-16'")
WAGES = real("did/cps_state_year.csv", "state", "year", "log_wage")

TARGETS = {
    "Walmart": Design(WALMART, 52, 8, 4, 0.05),
    "Chicago": Design(CHICAGO, 91, 28, 2, 0.05),
    "GeoLift": Design(GEOLIFT, 60, 15, 2, 0.1),
}
OTHERS = {
    "eBay": Design(EBAY, 70, 21, 4, 0.05, 40),
    "Google, with gaps": Design(GOOGLE, 28, 10, 5, 0.1, 50),
    "CPS wages": Design(WAGES, 14, 7, 2, 0.01),
    "Simulated, jitter alone": Design(simulated, 16, 8, 3, 0.04),
    "Simulated, slow shocks": Design(partial(simulated, slow=0.02), 14, 6, 3, 0.1),
    "Simulated, drift by size": Design(partial(simulated, by_size=0.02), 16, 6, 5, 0.04),
}
PLANNED = {**TARGETS, "eBay": OTHERS["eBay"]}


def ships(rollout, lift, estimator):
    fit = measure(with_effect(rollout, lift, False), QUICK, estimator)
    checks, diagnostics = run_checks(Evidence(fit), Method())
    fit = allowing_for_drift(fit, diagnostics.pre_trend, ALPHA)
    is_trusted = all(check.status != "fail" for check in checks)
    return is_trusted and fit.p_value < ALPHA and fit.estimate.effect > 0


def row(design, estimator, draws, picks):
    """The error and power with random units, then the false positives for each pick."""
    lifts, power, false = [], [], []
    for values in design.stretches(draws):
        fits = [measure(design.picked(values, how), QUICK, estimator) for how in picks]
        lifts.append(fits[0].estimate.lift)
        power.append(ships(design.picked(values), design.lift, estimator))
        false.append([fit.p_value < ALPHA for fit in fits])
    error = f"{100 * np.sqrt(np.mean(np.square(lifts))):.2f}"
    return [error, share(power), *map(share, np.transpose(false)), *[""] * (4 - len(picks))]


def rejections(design, estimator, draws, how="random", method=QUICK):
    rollouts = (design.picked(values, how) for values in design.stretches(draws))
    return share([measure(rollout, method, estimator).p_value < ALPHA for rollout in rollouts])


def against_plain(designs, draws):
    rows = (
        [label, name, *row(design, estimator, draws, picks)]
        for label, design in designs.items()
        for name, estimator, picks in (
            ("auto", sharpest, PICKS),
            ("not-yet", differences, PICKS[:1]),
        )
    )
    table(
        "Error and power; false positives, %", ["Panel", "controls", "Error", "Power", *PICKS], rows
    )


def targets(draws):
    against_plain(TARGETS, draws)


def others(draws):
    against_plain(OTHERS, draws)


def few(draws):
    """One treated unit and a long history."""
    designs = {
        "Walmart": Design(WALMART, 78, 6, 1, 0.1),
        "Chicago": Design(CHICAGO, 182, 14, 1, 0.1),
        "Simulated, slow shocks": Design(partial(simulated, slow=0.02), 60, 6, 1, 0.2),
    }

    counts = (1, 2, 4, 9)
    rows = (
        [label, *(rejections(replace(design, units=1 + n), sharpest, draws) for n in counts)]
        for label, design in designs.items()
    )
    table("False positives by the number of controls, %", ["Panel", *map(str, counts)], rows)


def synthetic(draws):
    rows = (
        [label, *(rejections(design, synthesize, draws, how, Method(draws=99)) for how in PICKS)]
        for label, design in TARGETS.items()
    )
    table("Synthetic controls: false positives, %", ["Panel", *PICKS], rows)


def as_table(values):
    unit, time = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"unit": unit, "time": time, "y": values.ravel()}).dropna()


def later(design, values, units, lift):
    """The squared error in these units after the history, and whether the lift was found."""
    launch = np.where(np.isin(np.arange(len(values)), units), design.before, values.shape[1])
    rollout = Rollout(values, launch, np.ones(len(values)))
    null, planted = (
        measure(with_effect(rollout, size, False), QUICK, sharpest) for size in (0, lift)
    )
    is_found = planted.p_value < ALPHA and planted.estimate.effect > 0
    return float(null.estimate.lift) ** 2, is_found, null.p_value < ALPHA


def planned(design, values, **who):
    history = as_table(values[:, : design.before])
    options = {"unit": "unit", "time": "time", "metric": "y", "periods": design.after, "draws": 20}
    return lw.plan(history, **options, **who).details


def named(draws):
    def power(design, how):
        found = []
        for values in design.stretches(draws // 4):
            units = np.flatnonzero(design.picked(values, how).treated).tolist()
            mde = planned(design, values, treated_units=units)["mde"]
            found.append(later(design, values, units, mde)[1])
        return share(found)

    picks = PICKS[::3]
    rows = ([label, *(power(design, how) for how in picks)] for label, design in PLANNED.items())
    table("Named units: later power where 80% was promised", ["Panel", *picks], rows)


def chosen(draws):
    def row(design):
        rng, best, random = np.random.default_rng(0), [], []
        for values in design.stretches(draws // 4):
            first = planned(design, values, choose=design.treated)["designs"][0]
            best.append(later(design, values, list(map(int, first["units"])), first["mde"]))
            for _ in range(3):
                units = rng.choice(len(values), design.treated, replace=False)
                random.append(later(design, values, units, 0)[0])
        squares, found, false = np.transpose(best)
        return [f"{np.sqrt(squares.mean() / np.mean(random)):.2f}", share(found), share(false)]

    header = ["Panel", "Error over a random set's", "Power, for 80%", "False positives"]
    table(
        "Chosen units, later", header, ([label, *row(design)] for label, design in PLANNED.items())
    )


def main(arguments):
    studies = {study.__name__: study for study in (targets, others, few, synthetic, named, chosen)}
    draws = next((int(argument) for argument in arguments if argument.isdigit()), 400)
    for name in [argument for argument in arguments if not argument.isdigit()] or studies:
        studies[name](draws)


if __name__ == "__main__":
    main(sys.argv[1:])
