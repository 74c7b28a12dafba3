"""A rollout in 8 of 40 markets that raises conversion while the whole market falls."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.did import DidSpec

_MARKETS, _TREATED, _WEEKS, _LAUNCH = 40, 8, 8, 4
_VISITORS = 7500
_EFFECT = 0.0025


def make(folder: Path) -> Demo:
    rng, week = np.random.default_rng(0), np.arange(_WEEKS)
    treated = (np.arange(_MARKETS) < _TREATED)[:, None]
    live = treated & (week >= _LAUNCH)
    noise = rng.normal(0, 0.001, live.shape)
    for day in week[1:]:
        noise[:, day] = 0.8 * noise[:, day - 1] + 0.6 * noise[:, day]
    usual = np.where(treated, 0.031, 0.036) + rng.normal(0, 0.001, treated.shape)
    rates = usual - 0.001 * (week - 1.5) + _EFFECT * live + noise
    path = write_csv(
        folder / "markets.csv",
        market=np.repeat([f"market_{number:02}" for number in range(1, _MARKETS + 1)], _WEEKS),
        week=np.tile(np.datetime64("2026-02-02") + 7 * week, _MARKETS).astype(str),
        visitors=np.full(live.size, _VISITORS),
        conversions=rng.binomial(_VISITORS, rates).ravel(),
        is_live=live.ravel().astype(int),
    )
    story = (
        f"This was simulated: {_MARKETS} markets with {_VISITORS:,} visitors a week, and a change "
        f"that went live in {_TREATED} of them after {_LAUNCH} of {_WEEKS} weeks. Its true effect "
        "is +0.25 points, while conversion falls by 0.4 points everywhere and the treated markets "
        f"start 0.5 points behind. The data are in {path}."
    )
    metric = "conversion=conversions/visitors"
    return Demo(story, DidSpec(path, unit="market", time="week", metric=metric, treated="is_live"))
