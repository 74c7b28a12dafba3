"""The backtested estimator, against hand calculations and panels with a known truth."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pytest import approx

from liftwise.panel.estimators.backtest import backtest
from liftwise.panel.estimators.backtested import obstacle, sharpest
from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.ridge import Predictor, without_common_moves
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.search import grown_sets
from liftwise.panel.estimators.synthetic import synthesize

LEVEL = Method("level", draws=199)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def fitted(values, treated=2, after=6, estimator=sharpest, method=LEVEL):
    units, periods = values.shape
    launch = np.where(np.arange(units) < treated, periods - after, periods)
    return measure(Rollout(values, launch, np.ones(units)), method, estimator)


def test_a_sets_weights_give_the_least_variance_that_sums_to_one():
    covariance, mass = np.cov(normal(6, 20)), np.arange(1.0, 7)
    predictor = Predictor(without_common_moves(np.linalg.inv(covariance)), np.ones(1), mass)
    lagrange = np.block([[covariance[2:, 2:], np.ones((4, 1))], [np.ones((1, 4)), 0]])
    weights = np.linalg.solve(lagrange, [*covariance[2:, :2] @ [1 / 3, 2 / 3], 1])[:4]
    assert predictor.weights(np.arange(2)) == approx([0, 0, *weights])
    changes = normal(6, 1, seed=1)
    assert predictor.gaps(np.array([[0, 1]]), changes)[0] == approx(
        [1 / 3, 2 / 3, *-weights] @ changes
    )


@pytest.mark.parametrize("world", ["shared swings", "slow shocks"])
def test_the_backtest_finds_what_the_plain_estimate_leaves_unused(world):
    def values(seed):
        if world == "slow shocks":  # the best baseline is the last period: 0.41 of the error
            return normal(20, 42, seed=seed).cumsum(axis=1)
        swings = normal(20, 1, seed=seed) * 3 * np.sin(np.arange(42) / 2)
        return swings + 0.5 * normal(20, 42, seed=99 + seed)

    sharp, plain = (
        np.linalg.norm(
            [fitted(values(seed), 1, estimator=kind).estimate.effect for seed in range(12)]
        )
        for kind in (sharpest, differences)
    )
    assert sharp < 0.65 * plain


def test_an_effect_moves_the_estimate_by_itself_and_leaves_the_error():
    values = normal(20, 30)
    without = fitted(values).estimate
    values[:2, -6:] += np.arange(6)
    estimate = fitted(values).estimate
    assert estimate.effect == approx(without.effect + 2.5)
    assert estimate.se == approx(without.se, rel=0.02)


def test_the_error_is_near_the_known_one():
    errors = [fitted(normal(30, 36, seed=seed)).estimate.se for seed in range(8)]
    assert np.mean(errors) == approx(np.sqrt((1 / 2 + 1 / 28) * (1 / 6 + 1 / 30)), rel=0.15)


def test_noisy_units_get_their_own_error_and_quiet_ones_only_part_of_theirs():
    def error(spread):
        return fitted(normal(30, 66) * np.where(np.arange(30) < 2, spread, 1)[:, None]).estimate.se

    assert error(5) > 3 * error(1)
    assert 0.55 * error(1) < error(0.05) < 0.9 * error(1)


def test_a_quiet_set_keeps_the_cube_root_of_its_advantage():
    fit = fitted(normal(20, 36) * np.where(np.arange(20) < 5, 0.1, 1)[:, None], 1).fitted
    others = np.setdiff1d(np.arange(20), fit.treated)[:, None]
    own, usual = fit.backtest.error(fit.treated[None])[0], np.median(fit.backtest.error(others))
    assert own < usual
    assert fit._ratios(others)[1] == approx(usual * np.cbrt(own / usual))


def test_the_baseline_is_recent_only_where_shocks_last():
    lasting, passing = (
        backtest(paths, np.ones(30), 4).predictor.baseline[-3:].sum()
        for paths in (normal(30, 60).cumsum(axis=1), normal(30, 60))
    )
    assert lasting > 0.6 > 0.2 > passing


def test_fake_launches_that_went_well_do_not_lower_the_error():
    paths = normal(20, 36)
    paths[0], paths[1] = np.resize([2.0, -2], 36), np.resize([2.0] * 9 + [-2] * 9, 36)
    tested, units = backtest(paths, np.ones(20), 6), np.arange(20)[:, None]
    errors = tested.error(units)
    assert abs(tested.misses(units)[0][0]).max() < 0.5  # its swings cancel in every mean
    assert np.median(errors) < errors[0] < errors[1] / 1.25
    assert errors[0] ** 2 >= tested._error_model[1] * tested.misses(units)[1][0].mean()


def test_a_noisy_unit_is_not_credited_with_the_slow_shocks_of_the_rest():
    paths = normal(20, 36) + 0.5 * normal(20, 36, seed=1).cumsum(axis=1)
    paths[0] = np.resize([30.0, -30], 36)
    tested, units = backtest(paths, np.ones(20), 6), np.arange(20)[:, None]
    means, singles = tested.misses(units)
    kept = ((means**2).mean(axis=1) / singles.mean(axis=1)).mean()
    assert tested.error(units)[0] ** 2 == approx(kept * singles[0].mean())


def test_a_freak_event_in_one_treated_unit_does_not_carry_the_result():
    freak, shared = normal(40, 30), normal(40, 30)
    freak[0, -6:] += 12
    shared[:4, -6:] += 3
    assert fitted(freak, 4).p_value > 0.05 > 0.001 > fitted(shared, 4).p_value


def test_like_percentages_in_unlike_units_are_no_disagreement():
    values = np.r_[1000, 50, np.linspace(50, 1000, 28)][:, None] + normal(30, 30)
    values[:2, -6:] *= 1.1
    assert fitted(values).p_value < 1e-6


def test_a_rough_test_period_widens_the_interval():
    calm = normal(20, 42)
    rough = calm * np.where(np.arange(42) < 36, 1, 4)
    assert fitted(rough).estimate.se > 3 * fitted(calm).estimate.se


@pytest.mark.parametrize("controls", [1, 2, 4])
def test_few_controls_and_a_long_history_find_a_large_effect(controls):
    values = normal(1 + controls, 90)
    values[0, -6:] += 5
    assert fitted(values, 1).p_value < 0.01


def test_the_backtest_settles_a_scale_that_is_unclear():
    levels = np.linspace(100, 300, 20)[:, None]
    values = levels * (1 + 0.01 * normal(30, seed=1).cumsum()) + 2 * normal(20, 30)
    auto = replace(LEVEL, scale="auto")
    assert not fitted(values, estimator=differences, method=auto).rollout.proportional
    assert fitted(values, method=auto).scale_reason == "it did better in the backtest"


def test_gaps_are_filled_and_a_sparse_control_gets_no_weight():
    values = 10 * normal(30, seed=1) + 0.01 * normal(12, 30)
    values[:2, -6:] += 3
    values[[0, 1, 3, 4], [5, 24, 23, 29]] = values[5, :15] = np.nan
    fit = fitted(values)
    assert (fit.inference, fit.estimate.effect) == ("backtest", approx(3, abs=0.02))
    assert fit.fitted.unit_weights[0, 5] == 0


@pytest.mark.parametrize(
    ("values", "launch", "reason"),
    [
        (normal(5, 20), [12, 14], "several launches"),
        (normal(5, 20), [11], "needs 12 periods"),
        (normal(90, 20), [12] * 40, "40 or more"),
        (normal(501, 13), [12], "over 500"),
        (np.r_[[[np.nan] * 4 + [1] * 16], normal(4, 20)], [12], "missing"),
        (np.arange(5)[:, None] + normal(20), [12], "exactly alike"),
    ],
)
def test_what_cannot_be_backtested_says_why(values, launch, reason):
    launch = np.r_[launch, [values.shape[1]] * (len(values) - len(launch))].astype(int)
    assert reason in obstacle(Rollout(values, launch, np.ones(len(values))))


def test_synthetic_placebos_follow_a_misfit_that_steps_do_not_show():
    smooth = normal(15, 30)
    smooth[0] += 6 * np.sin(np.arange(30) / 4)
    swinging, steady = (
        fitted(values, 1, estimator=synthesize).estimate.se for values in (smooth, normal(15, 30))
    )
    assert swinging > 3 * steady


def test_the_search_finds_the_best_set_that_holds_the_required_unit():
    tested = backtest(normal(14, 2) @ normal(2, 24, seed=1) + normal(14, 24), np.ones(14), 4)
    every = np.array([(3, *rest) for rest in combinations(range(4, 14), 3)])
    grown = grown_sets(np.array([3]), np.arange(3, 14), 4, lambda sets: tested.error(sets)[:, None])
    *_, (sets, scores) = grown
    assert sets[scores.argmin()].tolist() == every[tested.error(every).argmin()].tolist()
