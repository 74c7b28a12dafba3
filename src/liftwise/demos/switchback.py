"""A dispatch rule, switched on and off in six cities, whose effect outlasts its block."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.switchback import SwitchbackSpec

_CITIES, _DAYS, _BLOCKS_A_DAY = 6, 28, 6
_AT_ONCE, _CARRIED = -1.0, -0.5


def make(folder: Path) -> Demo:
    rng, shape = np.random.default_rng(0), (_CITIES, _DAYS * _BLOCKS_A_DAY)
    is_on = rng.random(shape) < 0.5
    was_on = np.pad(is_on, ((0, 0), (1, 0)))[:, :-1]
    rush = np.tile([-1, -0.5, 0.2, 0.5, 1, 0], _DAYS)
    backlog = rng.normal(0, 0.8, shape)
    for step in range(1, shape[1]):
        backlog[:, step] += 0.6 * backlog[:, step - 1]
    usual = 30 + np.linspace(-4, 4, _CITIES)[:, None] + 3 * rush + backlog
    means = usual + _AT_ONCE * is_on + _CARRIED * was_on

    orders = rng.poisson(25 * np.exp(rush / 2), shape)
    city, block = np.divmod(np.repeat(np.arange(orders.size), orders.ravel()), shape[1])
    seconds = ((block + rng.random(len(block))) * 86_400 / _BLOCKS_A_DAY).astype(int)
    path = write_csv(
        folder / "deliveries.csv",
        city=np.char.add("city_", (city + 1).astype(str)),
        ts=(np.datetime64("2026-02-02T00:00:00") + seconds).astype(str),
        dispatch=np.where(is_on[city, block], "new", "old"),
        minutes=(means[city, block] * rng.gamma(40, 1 / 40, len(block))).round(1),
    )
    story = (
        f"This was simulated: {len(block):,} deliveries in {_CITIES} cities, each of which drew "
        f"its dispatch rule afresh every 4 hours for {_DAYS} days. The new rule saves 1 minute at "
        "once and half a minute more in the next block, so leaving it on saves 1.5 minutes, or "
        f"about 5%. The data are in {path}."
    )
    spec = SwitchbackSpec(
        path,
        unit="city",
        time="ts",
        block="4h",
        arm="dispatch",
        control="old",
        metrics=("minutes",),
        lower_is_better=("minutes",),
    )
    return Demo(story, spec)
