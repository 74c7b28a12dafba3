import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from liftwise.randomized import splits
from liftwise.randomized.inference import Inference, estimate
from liftwise.randomized.placebos import covers
from liftwise.stats.moments import Moments
from tests.helpers import check, users


def rate(data, metrics="y", **options):
    return lw.aa(data, metrics=metrics, **options).details["rates"][0]


def skewed(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.2, n)
    orders = 1 + rng.poisson(1, n)
    return pd.DataFrame({"x": x, "y": x * orders * rng.lognormal(0, 0.7, n), "orders": orders})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariates": "x"},
        {"covariates": "x", "adjust": "cuped", "interval": "fieller", "confidence": 0.8},
        {"metrics": "y/orders", "cap": 0.99},
    ],
)
def test_a_split_reads_exactly_as_ab_reads_it(monkeypatch, options):
    """One split is rigged, by a second metric that tags the small arm."""
    data = skewed(400).assign(id=np.arange(400))
    options = {"metrics": "y", "unit": "id", "split": {"control": 80, "new": 20}, **options}
    chosen = data.id % 5 == 0
    data["tag"] = chosen.astype(float)
    seen = []

    def rigged(buckets, *_):
        is_new = buckets[1].moments.mean[:, 0] > 0.5
        sums = [[each.moments.sums[side].sum(0) for side in (~is_new, is_new)] for each in buckets]
        yield [
            each.moments.with_sums(np.array(own)[None, :, None])
            for each, own in zip(buckets, sums, strict=True)
        ]

    def watched(inference, estimated, lift):
        seen.append(inference.read(estimated.raw[0], estimated.adjusted[0]))
        return covers(inference, estimated, lift)

    monkeypatch.setattr("liftwise.randomized.placebos.random_splits", rigged)
    monkeypatch.setattr("liftwise.randomized.placebos.covers", watched)
    lw.aa(data, **options | {"metrics": [options["metrics"], "tag"]})
    real = lw.ab(data.assign(arm=np.where(chosen, "new", "control")), arm="arm", **options)
    expected = real.effects[0]
    assert (seen[0].p_value, *seen[0].ci) == approx((expected.p_value, *expected.ci), rel=1e-7)


@pytest.mark.parametrize("interval", ["auto", "fieller"])
def test_batched_coverage_is_that_of_the_printed_set(interval):
    rng, data = np.random.default_rng(0), skewed(300)
    values = np.stack([data.y, np.ones(300), data.x], axis=1)
    arms = [(rng.random(300) < 0.15).astype(int) for _ in range(150)]
    cells = Moments.stack([Moments.of_rows(values, each, 2, 3) for each in arms])[:, :, None]
    found, inference = estimate(cells, 0.0, False)[:, 0], Inference(0.2, interval)
    sets = [inference.read(found.raw[n], found.adjusted[n]).lift_set for n in range(150)]
    printed = [any(low <= 0.3 <= high for low, high in each) for each in sets]
    assert covers(inference, found, 0.3).tolist() == printed
    assert 0 < sum(printed) < 150


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"confidence": 0.9},
        {"covariates": "x", "split": "90/10"},
        {"split": "1/1/1/1"},
        {"strata": "region"},
        {"unit": "group"},
    ],
)
def test_normal_data_gives_the_stated_level(options):
    data = users(3000).eval("group = user_id % 100\nregion = x > 0")
    readout = lw.aa(data, metrics="y", draws=4000, **options)
    found, alpha = readout.details["rates"][0], 1 - options.get("confidence", 0.95)
    assert found["false_positive_rate"] == approx(alpha, abs=0.015)
    assert found["coverage"] == approx(1 - alpha, abs=0.015)
    assert found["ci"][0] < found["false_positive_rate"] < found["ci"][1]
    assert np.ptp(found["p_histogram"]) < 0.6 * np.mean(found["p_histogram"])
    assert readout.verdict.decision == "inconclusive"


def test_pairs_are_always_split():
    data = users(80).sort_values("x").assign(pair=np.arange(80) // 2)
    found = rate(data, strata="pair", effect=0.1)
    assert found["untestable"] == 0
    assert found["false_positive_rate"] == approx(0.05, abs=0.025)
    assert found["power"] > rate(data, effect=0.1)["power"] + 0.15


def test_buckets_stand_in_for_units_even_at_99_to_1(monkeypatch):
    data, options = skewed(40_000), {"split": "99/1", "interval": "fieller", "draws": 3000}
    bucketed = rate(data, **options)["false_positive_rate"]
    monkeypatch.setattr(splits, "_USUAL_BUCKETS", 40_000)
    assert bucketed == approx(rate(data, **options)["false_positive_rate"], abs=0.02)
    assert bucketed > 0.07


def test_row_order_and_offsets_change_nothing_but_the_seed_does():
    data = users(2000)
    found = rate(data, unit="user_id")["p_histogram"]
    assert rate(data.sample(frac=1, random_state=1), unit="user_id")["p_histogram"] == found
    assert rate(data.assign(y=data.y + 1e9), unit="user_id")["p_histogram"] == found
    assert rate(data, unit="user_id", seed=1)["p_histogram"] != found


def test_a_planted_lift_in_a_rate_has_the_worked_power():
    data = pd.DataFrame({"y": np.arange(36_000) < 1800})
    found = rate(data, effect=0.08, draws=5000)
    assert found["power"] == approx(0.4010, abs=0.02)
    assert found["mean_lift"] == approx(0.08, abs=0.004)
    assert found["coverage"] == approx(0.95, abs=0.012)


def test_a_large_lift_in_a_rate_is_as_a_real_one():
    rng = np.random.default_rng(0)
    control, new = (rng.binomial(500, p, 100_000) / 500 for p in (0.04, 0.08))
    z = (new - control) / np.sqrt((new * (1 - new) + control * (1 - control)) / 499)
    found = rate(pd.DataFrame({"y": np.arange(1000) < 40}), effect=1.0, draws=5000)
    assert found["power"] == approx((z > 1.96).mean(), abs=0.03)


@pytest.mark.parametrize(("sign", "options"), [(1, {}), (-1, {}), (1, {"interval": "delta"})])
def test_a_planted_lift_is_recovered(sign, options):
    data = users(2000).eval(f"y = {sign} * y")
    found = rate(data, effect=0.05, covariates="x", draws=500, **options)
    assert found["mean_lift"] == approx(0.05, abs=0.002)
    assert found["coverage"] == approx(0.95, abs=0.03)
    assert rate(data, effect=0.5, absolute=True)["mean_lift"] == approx(0.05, abs=0.003)


def test_the_learner_is_fitted_once():
    from sklearn.linear_model import LinearRegression

    class Counting(LinearRegression):
        fits = 0

        def fit(self, *arguments):
            Counting.fits += 1
            return super().fit(*arguments)

    found = rate(users(2000), covariates="x", model=Counting())
    assert found["variance_reduction"] == approx(0.64, abs=0.04)
    assert 0 < Counting.fits <= 5


def test_fieller_is_flagged_on_real_revenue_and_the_default_is_not(reference_data):
    path = reference_data / "ab" / "online_retail_users.csv"
    options = {"metrics": "post_spend", "split": {"a": 90, "b": 10}, "draws": 4000}
    plain = lw.aa(path, interval="fieller", **options)
    assert plain.details["rates"][0]["false_positive_rate"] == approx(0.17, abs=0.02)
    assert plain.verdict.decision == "untrustworthy"
    assert "`interval='auto'`" in check(plain, "false_positives").message
    default = lw.aa(path, **options)
    assert default.details["rates"][0]["false_positive_rate"] <= 0.06
    assert check(default, "false_positives").status == "pass"


def test_a_metric_without_p_values_has_no_rate():
    data = users(200).assign(flat=0.1, blank=np.nan)
    readout = lw.aa(data, metrics=["y", "flat", "blank"], effect=0.1, draws=100)
    rates = [each["false_positive_rate"] for each in readout.details["rates"]]
    assert rates[0] is not None
    assert rates[1:] == [None, None]
    assert "No placebo of flat had a p-value" in str(readout)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"interval": "bootstrap"}, "`interval`"),
        ({"effect": 0}, "`effect`"),
        ({"effect": -2}, "`effect`"),
        ({"metrics": "y > 5", "effect": 0.5}, "no rate can be"),
        ({"where": "user_id < 3"}, "at least 4"),
        ({"scale": "level"}, "is for a panel"),
        ({"strata": "user_id", "draws": 10**6}, "past the limit"),
    ],
)
def test_what_cannot_be_done_is_refused(options, named):
    with pytest.raises(lw.InputError, match=named):
        rate(users(200), **options)
