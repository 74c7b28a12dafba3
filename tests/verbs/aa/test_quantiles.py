"""Placebo splits of quantile metrics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import liftwise as lw

RNG = np.random.default_rng(0)


def test_the_power_for_a_median_is_that_of_the_textbook_formula():
    size, draws = 2000, 100
    values = stats.norm.ppf((np.arange(size) + 0.5) / size, loc=10)
    readout = lw.aa({"y": values}, metrics=["median(y)", "y"], effect=0.01, draws=draws)
    median, mean = readout.result.rates
    power = stats.norm.cdf(0.1 / np.sqrt(np.pi / 2 * 4 / size) - 1.96)
    assert (median.metric, mean.metric) == ("median(y)", "y")
    assert median.power == pytest.approx(power, abs=3 * 0.5 / draws**0.5)
    assert median.mean_lift == pytest.approx(0.01, abs=0.0015)
    assert median.false_positive_rate < 0.12


def test_clusters_strata_and_covariates_act_as_in_ab():
    user, level = np.repeat(np.arange(400), 10), np.repeat(RNG.normal(size=400), 10)
    y = np.exp(level + 0.3 * RNG.normal(size=len(user)))
    data = pd.DataFrame({"user": user, "side": user % 2, "x": level, "y": y})
    options = {"metrics": "median(y)", "unit": "user", "strata": "side", "covariates": "x"}
    (rate,) = lw.aa(data, **options, draws=60).result.rates
    real = lw.ab(data.assign(arm=user // 2 % 2), arm="arm", control=0, **options).effects[0]
    assert rate.variance_reduction == pytest.approx(real.variance_reduction, abs=0.05)
    assert rate.coverage > 0.85


def test_another_interval_is_compared_with_the_default_on_the_same_splits():
    options = {"metrics": "median(y)", "draws": 30, "confidence": 0.6}
    data = {"y": RNG.lognormal(size=200)}
    default, plain = (
        lw.aa(data, **options, interval=name).result.rates[0] for name in ("auto", "fieller")
    )
    assert plain.default_rate == default.false_positive_rate > 0
