"""`review`: its arithmetic, its honesty where the truth is known, and tables as they come."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx
from scipy import stats
from scipy.stats import multivariate_normal

import liftwise as lw
from liftwise.cli import main
from liftwise.decisions.review import experience
from liftwise.results.review import PastLift
from liftwise.stats.mixture import LONE, Estimates, Normals, conditionals
from liftwise.stats.shrinkage import Posterior


def history(tests=40, seed=0, spread=0.02):
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, spread, tests)
    lift = np.round(truth + rng.normal(0, 0.02, tests), 4)
    names = [f"t{number}" for number in range(tests)]
    return pd.DataFrame({"test": names, "lift": lift, "se": 0.02, "truth": truth})


def metric(table, **options):
    return lw.review(table, **options).result.metrics[0]


def alone(lift, se):
    return Estimates(lift, se + 0 * lift, np.arange(len(lift)))


def test_arms_that_share_a_control_match_the_matrix_formulas():
    lift, se = np.array([0.05, -0.01, 0.03]), np.array([0.02, 0.03, 0.025])
    normals = Normals(np.array([0.01, 0]), np.array([0.03, 0.01]), np.array([0.9, 0]))
    given = conditionals(Estimates(lift, se, np.zeros(3, int)), normals, np.ones(3))
    noise = np.outer(se, se) * (0.5 + 0.5 * np.eye(3))
    for k, (mean, sd, likeness) in enumerate(zip(*vars(normals).values(), strict=True)):
        prior = sd**2 * (likeness + (1 - likeness) * np.eye(3))
        gain = prior @ np.linalg.inv(prior + noise)
        assert given.mean[:, k] == approx(mean + gain @ (lift - mean))
        assert given.variance[:, k] == approx(np.diag(prior - gain @ prior))
        density = multivariate_normal.logpdf(lift - mean, cov=prior + noise)
        assert given.log_likelihood[0, k] - 1.5 * np.log(2 * np.pi) == approx(density)


def test_one_arm_alone_may_have_the_effect():
    lift, se = np.array([0.05, -0.01, 0.03]), np.array([0.02, 0.03, 0.025])
    normals = Normals(np.array([0.01]), np.array([0.03]), np.array([LONE]))
    given = conditionals(Estimates(lift, se, np.zeros(3, int)), normals, np.ones(3))
    noise, densities, means = np.outer(se, se) * (0.5 + 0.5 * np.eye(3)), [], []
    for arm in np.eye(3):
        prior, residual = 0.03**2 * np.diag(arm), lift - 0.01 * arm
        densities.append(multivariate_normal.pdf(residual, cov=prior + noise))
        means.append(0.01 * arm + prior @ np.linalg.solve(prior + noise, residual))
    assert given.mean[:, 0] == approx(np.average(means, axis=0, weights=densities))
    assert np.exp(given.log_likelihood[0, 0]) / (2 * np.pi) ** 1.5 == approx(np.mean(densities))


def test_good_arms_are_not_held_back_by_idle_ones():
    rng, shape = np.random.default_rng(0), (1500, 3)
    truth = (rng.random(shape) < 0.1) * rng.normal(0.05, 0.01, shape)
    lift = truth + 0.02 * (rng.normal(size=shape) + rng.normal(size=(1500, 1))) / np.sqrt(2)
    lifts = Estimates(lift.ravel(), np.full(lift.size, 0.02), np.arange(lift.size) // 3)
    best = (lift > 0.04) & (lift == lift.max(axis=1, keepdims=True))
    total = Posterior(lifts, 20).total(best.ravel(), 0.05)
    assert total.lift == approx(truth[best].sum(), rel=0.08)


def test_with_as_much_signal_as_noise_a_lift_keeps_half():
    table = history(3000)
    result = lw.review(table).result
    won, (summary,) = table.lift > 1.959964 * table.se, result.metrics
    assert (summary.win_rate, summary.claimed_total) == approx((won.mean(), table.lift[won].sum()))
    assert summary.shrunk_total == approx(summary.claimed_total / 2, rel=0.15)
    low, high = summary.shrunk_total_interval
    assert low < table.truth[won].sum() < high
    ends = np.array([arm.shrunk_interval for arm in result.tests])
    assert table.truth.between(*ends.T).mean() == approx(0.95, abs=0.015)
    # The median of a normal's positive half, weighted by size, is sqrt(2 log 2) of its sd.
    assert summary.effect_to_plan == approx(1.177 * 0.02, rel=0.1)


def test_one_more_lift_is_shrunk_by_past_ones():
    lifts = [PastLift(test=row.test, lift=row.lift, se=0.02) for row in history(2000).itertuples()]
    shrunk = experience(lifts, "lift").prior.shrink(0.04, 0.02)
    assert (shrunk.lift, *shrunk.interval) == approx((0.02, -0.0077, 0.0477), abs=0.004)
    assert shrunk.chance_better(lower_is_better=True) == approx(0.079, abs=0.03)
    assert experience(lifts[:9], "lift") is None


@pytest.mark.parametrize("common", [0, 0.02])
def test_the_total_allows_that_all_tests_had_one_lift(common):
    rng, hits = np.random.default_rng(0), []
    for _ in range(25):
        lift = rng.normal(common, 0.02, 300)
        low, high = Posterior(alone(lift, 0.02), 50).total(lift > 0.04, 0.05).interval
        hits.append(low <= common * np.sum(lift > 0.04) <= high)
    assert np.mean(hits) >= 0.88


def test_the_total_allows_that_lifts_were_plainly_normal():
    """Against the textbook model, sampled with flat priors on the lifts' mean and spread."""
    rng = np.random.default_rng(0)
    for lift in rng.normal(0, np.sqrt(2), (8, 50)):
        won = lift > 1.5
        mean, sd = rng.uniform([[-1.5], [0]], [[1.5], [2.5]], (2, 20_000))
        odds = np.exp(-((lift[:, None] - mean) ** 2 / (1 + sd**2) + np.log1p(sd**2)).sum(0) / 2)
        kept = sd**2 / (1 + sd**2)
        totals = rng.normal(mean + kept * (lift[won, None] - mean), np.sqrt(kept)).sum(axis=0)
        low, high = Posterior(alone(lift / 100, 0.01), 50).total(won, 0.05).interval
        assert np.average(totals < 100 * low, weights=odds) < 0.035
        assert np.average(totals > 100 * high, weights=odds) < 0.035


def test_errors_seldom_seem_to_grow_with_lifts_by_chance():
    rng = np.random.default_rng(0)
    errors = 0.02 * rng.lognormal(0, 0.5, (20, 15))
    priors = [Posterior(alone(rng.normal(0, 2 * se), se), 2).prior for se in errors]
    assert sum(prior.scale.is_log for prior in priors) <= 2


def test_ratios_of_small_counts_are_not_dragged_down_by_their_errors():
    rng = np.random.default_rng(0)
    truth = np.expm1(rng.normal(0, 0.25, 3000))
    control, treated = rng.poisson(30, 3000), rng.poisson(30 * (1 + truth))
    ratio = treated / control
    lift, se = ratio - 1, ratio * np.sqrt(1 / control + 1 / treated)
    lift[0] = -1
    total = Posterior(alone(lift, se), 20).total(lift > 0.5, 0.05)
    assert total.lift == approx(truth[lift > 0.5].sum(), rel=0.15)


def test_true_lifts_may_be_larger_in_noisier_tests():
    rng = np.random.default_rng(0)
    se = rng.choice([0.002, 0.05], 1000)
    prior = Posterior(alone(rng.normal(0, np.sqrt(2) * se), se), 20).prior
    assert prior.shrink(0.1, 0.05).lift == approx(0.05, abs=0.012)


def test_noise_suggests_no_effect_to_plan_for():
    assert metric(history(200, spread=0)).effect_to_plan is None


def test_a_few_tests_are_counted_and_not_shrunk():
    readout = lw.review({"test": ["a", "b"], "lift": [0.1, 0.01], "se": [0.02, 0.02]})
    (summary,) = readout.details["metrics"]
    assert [summary[key] for key in ("win_rate", "claimed_total", "shrunk_total")] == [
        0.5,
        0.1,
        None,
    ]
    assert "it takes 10 tests" in readout.verdict.reason


def test_a_test_wins_once_after_dunnetts_correction():
    # With two arms, Dunnett's critical value is 2.21.
    table = {
        "test": list("aabb"),
        "arm": list("xyxy"),
        "lift": [0.03, 0.05, 0.021, 0],
        "se": [0.01] * 4,
    }
    assert (metric(table).win_rate, metric(table).claimed_total) == (0.5, 0.05)
    assert metric(table, shipped=["A/x", "b/y"]).claimed_total == 0.03
    with pytest.raises(lw.InputError, match="which arm"):
        lw.review(table, shipped="a")
    with pytest.raises(lw.InputError, match="Several arms"):
        lw.review(table | {"shipped": [1, 1, 0, 0]})


def test_a_metric_that_should_fall_mirrors_one_that_should_rise():
    sales = history(200).assign(metric="sales")
    churn = sales.assign(metric="Churn", lift=-sales.lift)
    result = lw.review(pd.concat([sales, churn]), lower_is_better="churn").result
    rising, falling = result.metrics
    assert (falling.wins, falling.claimed_total) == (rising.wins, -rising.claimed_total)
    assert falling.shrunk_total == approx(-rising.shrunk_total, rel=0.05)
    assert falling.effect_to_plan == approx(-rising.effect_to_plan, rel=0.1)
    assert result.tests[200].chance_better == approx(result.tests[0].chance_better, abs=0.03)


def test_an_arm_is_shipped_with_all_its_metrics():
    table = {
        "test": list("aab"),
        "metric": list("xyx"),
        "lift": [0.01, -0.02, 0.3],
        "se": [0.02] * 3,
    }
    metrics = lw.review(table | {"Shipped?": ["Yes", None, "no"]}).result.metrics
    assert [summary.claimed_total for summary in metrics] == [0.01, -0.02]


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("Test,LIFT,Std. Error", lambda n, lift: f"{100 * lift:+.2f}%,2%", {}),
        ("Experiment;Lift;SE", lambda n, lift: f"{lift:.4f};0.02".replace(".", ","), {}),
        ("test,Lift (%),SE (%)", lambda n, lift: f"{100 * lift:.2f},2", {}),
        ("test,lift,se", lambda n, lift: f"{100 * lift:.2f}%,0.02", {}),
        ("test,lift,se", lambda n, lift: f"{100 * lift:.2f}%,2%" if n % 2 else f"{lift},0.02", {}),
        ("test,lift,se", lambda n, lift: f"{100 * lift:.2f},2", {"lift_unit": "percent"}),
    ],
)
def test_lifts_are_read_however_they_were_saved(header, cells, options, tmp_path):
    lifts, comma = history(12).lift.tolist(), ";" if ";" in header else ","
    lines = [header, *(f"t{n}{comma}{cells(n, lift)}" for n, lift in enumerate(lifts))]
    (path := tmp_path / "tests.csv").write_text("\n".join(lines))
    tests = lw.review(path, **options).result.tests
    assert [arm.lift for arm in tests] == approx(lifts)
    assert [arm.se for arm in tests] == approx([0.02] * 12)


def test_every_row_is_accounted_for(tmp_path):
    rows = "a,5%,1%,y\nA ,5%,1%,y\nb,pending,,\nc,2%,,y\nd,1%,1%,n\nold,9%,1%,y\ne,17%,0%,\n"
    (path := tmp_path / "tests.csv").write_text("test,lift,se,shipped\n" + rows)
    done = CliRunner().invoke(main, ["review", str(path), "--where", "test <> 'old'", "--json"])
    readout = json.loads(done.stdout)
    assert {line["reason"]: line["count"] for line in readout["ledger"]} == {
        "used": 2,
        "repeats an earlier row": 1,
        "no lift": 1,
        "no standard error": 2,
        "left out by --where": 1,
    }
    assert readout["details"]["metrics"][0]["claimed_total"] == 0.05
    assert 'The totals lack "c"' in readout["notes"][-1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"test": ["a", "a"]}, "different results"),
        ({"test": ["a", None]}, "names no test"),
        ({"se": [0.01, -0.01]}, "below zero"),
        ({"se": [None, None]}, "no test with a lift"),
        ({"lift": [5, 2], "se": [2, 1]}, "lift_unit"),
        ({"lift": ["5%", "2%"], "se": [2, 1]}, "lift_unit"),
        ({"lift": ["5% to 7%", "2%"]}, "must hold numbers"),
        ({"shipped": ["maybe", "no"]}, "yes or no"),
    ],
)
def test_a_doubtful_table_is_refused(columns, message):
    with pytest.raises(lw.InputError, match=message):
        lw.review({"test": ["a", "b"], "lift": [0.05, 0.02], "se": [0.01, 0.01]} | columns)


def test_the_total_allows_for_one_common_lift_while_the_spread_could_be_chance():
    # Chi-squared is 355 on 299 degrees of freedom, which one lift of 2% gives in 1.4% of cases.
    lifts = 0.02 + 0.02 * 1.09 * stats.norm.ppf((np.arange(300) + 0.5) / 300)
    winners = lifts > 0.04
    posterior = Posterior(Estimates(lifts, np.full(300, 0.02), np.arange(300)))
    lowest = winners.sum() * (0.02 - 1.959964 * 0.02 / np.sqrt(300))
    assert posterior.total(winners, 0.05).interval[0] == approx(lowest)
