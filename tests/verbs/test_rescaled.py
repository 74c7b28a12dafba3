"""A ratio that the user has put in percent, or per thousand, is not put in percent again."""

import numpy as np
import pytest

import liftwise as lw

CITY, WEEK = np.repeat(range(12), 6), np.tile(range(6), 12)
DATA = {
    "city": CITY,
    "week": WEEK,
    "arm": np.where(CITY < 4, "new", "control"),
    "live": (CITY < 4) & (WEEK >= 3),
    "installs": np.random.default_rng(0).poisson(300, 72),
    "people": np.full(72, 1_000_000),
}


@pytest.mark.parametrize(
    ("metric", "baseline", "is_rate"),
    [
        ("100 * installs / people", 0.03, False),
        ("sum(installs) / sum(people) * 1e3", 0.3, False),
        ("installs / (people / 1000)", 0.3, False),
        ("1.0 * installs / nullif(people, 0)", 0.0003, True),
        ("sum(installs) filter (where week < 99) / sum(people)", 0.0003, True),
    ],
)
def test_only_a_share_is_a_rate(metric, baseline, is_rate):
    for readout in (
        lw.did(DATA, unit="city", time="week", metric=f"m={metric}", treated="live", draws=99),
        lw.ab(DATA, unit="city", arm="arm", metrics=f"m={metric}"),
    ):
        assert readout.effects[0].baseline == pytest.approx(baseline, rel=0.05)
        assert readout.effects[0].is_rate == is_rate
