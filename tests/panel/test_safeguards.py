"""Each tuned rule of a rollout, against a hand calculation or a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import linalg, special, stats

import liftwise as lw
from liftwise.panel.estimators import curve, noise, size_aware
from liftwise.panel.estimators.comparisons import Summaries, compare
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.scale import choose_scale
from liftwise.panel.estimators.synthetic import synthesize
from tests.helpers import check
from tests.panel.worlds import LARGEST, SMALLEST, panel, rejections

LEVEL = Method("level", draws=399)


def rollout_of(values, treated=1, start=None, weights=None, **options):
    """The first few units launch at `start`, by default in the last period."""
    units, periods = values.shape
    launch = np.where(np.arange(units) < treated, start or periods - 1, periods)
    return Rollout(values, launch, np.ones(units) if weights is None else weights, **options)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def noise_of(rollout):
    return noise.model_noise(rollout, np.zeros((1, rollout.periods)))


@pytest.mark.parametrize(
    "world", ["small treated", "slow shocks, large", "drift, small", "drift, large"]
)
def test_false_positives_stay_near_their_level(world):
    assert rejections(world, 120) < 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / 120)


@pytest.mark.parametrize(("world", "effect"), [("large treated", 0.6), ("slow shocks, small", 4)])
def test_an_effect_of_several_true_errors_is_mostly_found(world, effect):
    assert rejections(world, 120, effect) > 0.5


def test_the_drift_shared_by_size_is_as_by_hand():
    sizes, paths = np.array([4.0, -1, 0, 1]), np.array([[0.0], [-1], [0], [1]])
    model = noise.Noise(np.zeros((4, 2)), np.ones(4), sizes)
    information = 2 + 2.0  # the controls' squared sizes, and the ridge
    variance = (2 / information) ** 2 + 0.45 * 0.5 / information
    by_chance = (1 + 3 / 9) * sizes.var() / 4**2
    shocks = noise.size_shocks(rollout_of(np.ones((4, 2))), model, paths, 200_000, seed=0)
    assert shocks.var() == approx(variance * (1 - by_chance), rel=0.015)


def test_one_noisy_unit_does_not_hide_how_the_quiet_ones_differ():
    spreads = np.repeat([1, 3, 60], [6, 6, 1])
    sd = noise_of(rollout_of(spreads[:, None] * normal(13, 200))).sd
    assert sd[6:12].mean() / sd[:6].mean() > 1.4


@pytest.mark.parametrize("weights", [None, np.linspace(1, 1.3, 20)])
def test_levels_and_weights_that_hardly_differ_are_not_taken_for_sizes(weights):
    values = np.linspace(10, 20, 20)[:, None] + normal(20, 60)
    assert np.ptp(noise_of(rollout_of(values, weights=weights)).size) == 0


def test_a_vanishing_unit_counts_as_no_smaller_than_a_400th_of_the_usual():
    sizes = noise_of(rollout_of(normal(20, 6), weights=np.r_[np.ones(19), 1e-12])).size
    assert sizes.min() == approx(-2 * np.exp(3))


def test_a_gap_takes_the_value_before_it_or_else_the_first():
    assert noise.carried_forward(np.array([[np.nan, 3, np.nan, 5]])).tolist() == [[3, 3, 3, 5]]


def jitter(paths):
    return noise._jitter(paths, np.ones(paths.shape, bool), np.zeros(len(paths)))


def test_jitter_is_not_told_apart_among_five_units():
    assert jitter(np.arange(1, 6)[:, None] * normal(5, 200)).tolist() == [1] * 5


def test_a_unit_that_never_moves_is_not_taken_to_be_exact():
    assert jitter(np.r_[np.zeros((1, 200)), normal(9, 200)])[0] > 1e-4


def test_a_long_history_shows_a_units_own_jitter():
    assert jitter(np.repeat([1, 3], 4)[:, None] * normal(8, 2000)) == approx(
        np.repeat([0.2, 1.8], 4), rel=0.15
    )


def test_a_short_historys_jitter_is_shrunk_as_by_hand():
    # Four steps are worth three observations, and these units differ less than chance would have.
    found = jitter(np.repeat([1, 2], 4)[:, None] * np.array([0.0, 1, 0, 1, 0]))
    usual, prior = 2 * 1.5 / np.exp(special.digamma(1.5)), 1 / 0.02 + 0.5
    assert found[-1] / found[0] == approx((prior * usual + 1.5 * 4) / (prior * usual + 1.5))


def test_a_lone_treated_unit_has_no_say_in_how_variance_follows_jitter():
    residuals = np.r_[np.zeros((1, 4)), normal(9, 4)]
    quiet, loud = (
        noise._change_variance(rollout_of(residuals), residuals, np.r_[own, np.linspace(0.2, 3, 9)])
        for own in (0.01, 100)
    )
    assert quiet[1:] == approx(loud[1:])


def moving(levels, *, share=0.0, amount=0.0, own=0.0, periods=64):
    """Units that swing together by a share and by an amount, and each by its `own` amount."""
    patterns = linalg.hadamard(64)[1:, :periods]
    levels = np.asarray(levels, float)[:, None]
    values = levels * (1 + share * patterns[0]) + amount * patterns[0]
    values += np.reshape(own, (-1, 1)) * patterns[1 : 1 + len(levels)]
    return rollout_of(values, treated=0)


NEAR, FAR = np.linspace(100, 300, 30), np.geomspace(20, 2000, 30)
SCALES = {
    "like percentages": (moving(NEAR, share=0.1, own=1), True),
    "swings that grow with size": (moving(FAR, own=0.05 * FAR), True),
    "two units": (moving([100, 900], share=0.1), "too little"),
    "alike in size": (moving(np.linspace(100, 110, 30), share=0.1), "alike"),
    "a rate": (moving(NEAR / 1000, share=0.1), "a rate"),
    "three periods": (moving([100, 150, 200], share=0.1, periods=3), "no clear sign"),
    "percentages fit a little better": (moving(NEAR, share=0.01, own=1), "no clear sign"),
    "sizes not far apart": (moving(NEAR, own=0.05 * NEAR), "no clear sign"),
    "amounts fit much better": (moving(FAR, amount=10, own=0.05 * FAR), "no clear sign"),
    "swings that grow slowly": (moving(FAR, own=FAR**0.2), "no clear sign"),
    "swings that grow by chance": (moving([10, 30, 99, 300], own=[1, 20, 1, 30]), "no clear sign"),
}


@pytest.mark.parametrize("case", SCALES)
def test_the_proportional_scale_needs_clear_evidence(case):
    rollout, expected = SCALES[case]
    is_proportional, reason = choose_scale(rollout)
    assert is_proportional if expected is True else not is_proportional and expected in reason


def test_gaps_add_the_noise_of_averaging_fewer_units():
    values = normal(30, 4)
    values[:2, 2] = values[2:4, 3] = np.nan
    summaries = Summaries(compare(rollout_of(values, treated=4, start=2)))
    assert size_aware._gap_inflation(summaries) == approx(
        np.sqrt((1 / 2 + 1 / 26) / (1 / 4 + 1 / 26))
    )


def test_a_sample_of_a_large_panel_gives_the_whole_panels_error():
    weights = np.tile([1.0, 1, 1], 3000)
    rollout = rollout_of(normal(9000, 2), treated=4500, weights=weights)
    placebos = size_aware.permute_noise(Summaries(compare(rollout)), 399, seed=0)
    assert placebos.se[0] == approx(np.sqrt(2 * 2 / 4500), rel=0.12)


def test_a_sample_of_controls_does_not_cancel_against_the_treated():
    rollout = rollout_of(normal(1600, 2), treated=750)
    sample, stretch = size_aware._thinned(rollout)
    controls = stretch[~sample.treated]
    assert (controls.sum(), controls @ controls) == approx((0, 850))


def test_a_treated_units_stake_in_the_error_follows_its_spread():
    shares, strengths = size_aware._stakes(rollout_of(np.ones((4, 2)), 2), np.array([3.0, 1, 5, 9]))
    assert shares == approx([0.75, 0.25, 0.5, 0.5])
    assert strengths == approx([1.2, 0.4, 1, 1])


def test_the_real_assignment_ties_with_itself():
    placebos = measure(rollout_of(normal(6, 5), weights=np.arange(1.0, 7)), LEVEL).placebos
    is_real = np.abs(placebos.overlap) > 1 - 1e-9
    assert is_real.any()
    assert not placebos.noise[is_real].any()


@pytest.mark.parametrize(
    ("treated", "inference", "df"), [(39, "size-aware", np.inf), (40, "cluster", 39)]
)
def test_errors_are_clustered_from_40_units_on_the_smaller_side(treated, inference, df):
    fit = measure(rollout_of(normal(200, 3), treated), LEVEL)
    assert (fit.inference, fit.estimate.df) == (inference, approx(df))


def test_bands_allow_for_errors_that_are_estimated():
    draws = curve._student_draws(np.eye(20), 5, seed=0).noise
    assert np.quantile(np.abs(draws), 0.95) == approx(stats.t.ppf(0.975, 5), rel=0.04)


def test_a_steady_trend_is_not_lost_among_many_periods():
    times = np.arange(41) - 19.5
    slope = 2.7 * np.sqrt(2 / 50 / (times[:40] ** 2).sum())  # 2.7 standard errors: p = 0.007
    rollout = rollout_of(np.r_[normal(50, 41) + slope * times, normal(50, 41)], treated=50)
    study = curve.trace(measure(rollout, LEVEL), LEVEL, 0.05)
    assert curve.pre_trend(study).p_value < 0.04


def test_of_very_many_donors_those_nearest_in_trend_are_blended():
    slopes = np.repeat([0, 9], [101, 200])[:, None]
    weights = synthesize(rollout_of(slopes * np.arange(8) + normal(301, 8))).unit_weights[0]
    assert weights[:101].sum() > 0.9


def test_donors_that_are_alike_share_the_weight():
    weights = synthesize(rollout_of(normal(41, 20), start=10)).unit_weights[0]
    assert 1 / (weights @ weights) > 20


def test_synthetic_placebos_are_scaled_to_the_treated_units_own_noise():
    method = replace(LEVEL, draws=49)
    small, large = (
        measure(panel(np.random.default_rng(0), treated, before=12), method, synthesize).estimate.se
        for treated in (SMALLEST, LARGEST)
    )
    assert small > 2.5 * large


def test_synthetic_controls_allow_for_drift_shared_by_size():
    assert rejections("drift, large", 40, estimator=synthesize) <= 0.15


def test_synthetic_controls_fill_gaps_from_the_common_path():
    values = np.arange(12.0)[:, None] + 5 * normal(16)
    values[:2, 12:] += 3
    values[[0, 1, 4, 7], [2, 12, 11, 15]] = np.nan
    assert measure(rollout_of(values, 2, 12), LEVEL, synthesize).estimate.effect == approx(3)


def test_a_unit_seen_only_in_good_weeks_gets_no_high_baseline():
    values = np.arange(8.0)[:, None] + np.array([0.0, 6, 0, 6, 3])
    values[0, [0, 2]] = np.nan
    assert measure(rollout_of(values), LEVEL).estimate.effect == approx(0)


def test_a_unit_at_zero_does_not_break_the_proportional_scale():
    values = np.arange(20.0)[::-1, None] * (1 + 0.05 * normal(20, 6))
    assert 0 < measure(rollout_of(values, 3), replace(LEVEL, scale="proportional")).p_value <= 1


def test_rounding_error_is_no_effect():
    values = np.arange(1, 13)[:, None] * 0.1 + np.arange(7) * 0.7
    estimate = measure(rollout_of(values, 3, start=4), LEVEL).estimate
    assert (estimate.effect, estimate.se) == (0, 0)


def rows(units, periods=12):
    unit, time = np.divmod(np.arange(units * periods), periods)
    return pd.DataFrame({"unit": unit, "time": time, "y": 20 + normal(units * periods)})


def test_placebos_of_a_named_unit_are_worth_only_its_few_look_alikes():
    options = {"unit": "unit", "time": "time", "metrics": "y", "treated_units": [0], "periods": 3}
    (rate,) = lw.aa(rows(30), draws=60, **options).result.rates
    # Five units in two stretches of history are ten trials; with 60 draws, 1 / (1/10 + 1/60) = 9.
    trials = stats.binomtest(round(9 * rate.false_positive_rate), 9)
    assert rate.ci == approx(tuple(trials.proportion_ci(method="wilson")))


def test_few_units_turn_checks_and_clustered_errors_into_warnings():
    options = {"unit": "unit", "time": "time", "metric": "y", "treated_units": [0], "launch": 8}
    readout = lw.did(rows(20), inference="cluster", **options)
    assert "cannot reach" in check(readout, "placebo_period").message
    assert check(readout, "few_units").status == "warn"
