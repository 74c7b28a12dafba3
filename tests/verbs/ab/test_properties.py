"""What must not matter, and what must always hold."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

from tests.helpers import ab, effect, numbers, two_arms, users

INTERVALS = ["auto", "fieller", "bootstrap", "delta", "delta-bc", "edgeworth"]
SETTINGS = [
    {},
    {"covariates": "x"},
    {"covariates": ["x", "group"], "adjust": "cuped"},
    {"covariates": ["x", "group"]},
    {"covariates": ["x", "group"], "unit": "user_id", "strata": "group"},
    {"covariates": "x", "interval": "bootstrap", "unit": "user_id", "draws": 200},
]


def shop(seed):
    data = users(1500, seed, lift=0.03, treated=0.3)
    spend = np.exp(data.y / 4).round() * (data.user_id % 3 > 0)
    return data.assign(y=spend, x=data.x.round(1), group=np.array(list("abcd"))[data.user_id % 4])


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("seed", range(2))
def test_row_order_arm_names_and_container_change_nothing(options, seed, tmp_path):
    data = shop(seed)
    expected = approx(numbers(effect(data, **options)), rel=1e-7)
    renamed = data.assign(arm=data.arm.map({"control": "z", "new": "a"}))
    data.to_csv(tmp_path / "shop.csv", index=False)
    assert numbers(effect(data.sample(frac=1, random_state=seed), **options)) == expected
    assert numbers(effect(renamed, control="z", **options)) == expected
    for source in (pl.from_pandas(data), pa.table(data), tmp_path / "shop.csv"):
        assert numbers(effect(source, **options)) == expected


@pytest.mark.parametrize("options", SETTINGS)
def test_scale_and_offset_leave_the_p_value(options):
    data, options = shop(3), {**options, "unit": "user_id"}
    plain = effect(data, **options)
    scaled = effect(data.assign(y=data.y * 1000, x=data.x * 50 + 7), **options)
    assert [scaled.p_value, *scaled.lift_set[0]] == approx(
        [plain.p_value, *plain.lift_set[0]], rel=1e-5
    )
    shifted = effect(data.assign(y=data.y + 1000), **options)
    assert [shifted.estimate, shifted.se] == approx([plain.estimate, plain.se], rel=1e-5)


def test_swapping_the_arms_mirrors_the_effect():
    forward, backward = (effect(shop(4), control=arm, covariates="x") for arm in ("control", "new"))
    assert [backward.p_value, *backward.ci] == approx(
        [forward.p_value, -forward.ci[1], -forward.ci[0]]
    )


@pytest.mark.parametrize("interval", ["auto", "fieller", "bootstrap"])
def test_zero_is_outside_both_intervals_exactly_when_p_is_small(interval):
    rng = np.random.default_rng(5)
    for _ in range(12):
        control = rng.lognormal(0, 1.3, 300) - rng.choice([0, 2.3])
        new = rng.lognormal(0, 1.3, rng.choice([15, 300])) - rng.choice([0, 1.7])
        found = effect(two_arms(control, new), interval=interval, draws=199)
        assert (found.ci[0] <= 0 <= found.ci[1]) == (found.p_value >= 0.05)
        assert any(low <= 0 <= high for low, high in found.lift_set) == (found.p_value >= 0.05)


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("covariates", [(), ("x",)])
def test_all_intervals_agree_on_large_normal_samples(interval, covariates):
    data = users(10_000, lift=0.05)
    (found,) = effect(data, interval=interval, covariates=covariates).lift_set
    # By hand: the sd of y is 3, or 1.8 given x, and 5% more when treated; the mean is 10.
    half = 1.96 * (1.8 if covariates else 3) * np.hypot(1.05, 1.05) / np.sqrt(5000) / 10
    assert (found[1] - found[0]) / 2 == approx(half, rel=0.07)
    assert np.mean(found) == approx(0.05, abs=2 * half)


def test_segments_are_the_analyses_of_their_own_rows():
    data = shop(6)
    metrics = ["y", "p75=quantile(y, 0.75)"]
    effects = ab(data, metrics, segments="group", covariates="x").effects
    for group in "ad":
        alone = ab(data[data.group == group], metrics, covariates="x").effects
        within = [each for each in effects if each.segment == f"group={group}"]
        for found, expected in zip(within, alone, strict=True):
            assert numbers(found) == approx(numbers(expected))
    assert not pd.isna([each.p_adjusted for each in effects]).any()
