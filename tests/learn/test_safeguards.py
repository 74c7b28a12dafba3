"""Each tuned rule of the learner: on a world with a known truth, or by a hand calculation."""

import numpy as np
import pytest
from pytest import approx

from liftwise.learn import encoding, fit, residuals, ridge, stack
from tests.learn.worlds import error

#: A world, its rows and runs, and the most of the true mean's variance that may be left.
BOUNDS = {
    "curved terms, even weights and a candidate without lines": ("logarithm", 200, 6, 0.05),
    "knots and penalties that a wild value cannot move": ("wild", 2500, 2, 0.03),
    "ramps, and folds that agree on their level": ("wave", 2500, 2, 0.2),
    "shrunken averages for all but the commonest levels": ("levels", 2500, 2, 0.6),
    "weights against large units, and a cautious correction": ("multiplied", 200, 6, 0.125),
    "clipped residuals under rare huge values": ("spiky", 2500, 2, 0.34),
    "no bounds where outcomes do not pile up": ("skewed line", 2500, 2, 0.01),
    "trees for a product of two bends": ("bends", 2500, 2, 0.6),
}


@pytest.mark.parametrize("rule", BOUNDS)
def test_the_true_mean_is_learned(rule):
    world, rows, runs, most = BOUNDS[rule]
    assert error(world, rows, runs) < most


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def learned(x, y):
    return fit(x, y[:, None], np.arange(len(y)), categorical=[False] * x.shape[1])


def test_many_features_share_a_budget_of_terms():
    numbers = encoding.learn_encoding(normal(500, 100), [False] * 100).features
    levels = np.random.default_rng(0).integers(40, size=(2000, 20)).astype(float)
    categories = encoding.learn_encoding(levels, [True] * 20).features
    assert sum(len(number.knots) - 1 for number in numbers) == 200
    assert sum(category.indicators for category in categories) == 200


def test_a_level_seen_four_times_gets_no_indicator():
    values = np.repeat([1.0, 2, 3], [20, 5, 4])[:, None]
    assert encoding.learn_encoding(values, [True]).features[0].indicators == 2


def test_a_new_count_midway_between_two_seen_ones_has_one_bin_in_any_units():
    bins = set()
    for factor in np.linspace(0.1, 7, 50):
        (number,) = encoding.learn_encoding(
            factor * np.tile([[0.0], [2], [4]], (9, 1)), [False]
        ).features
        bins.add(tuple(number.bins(number.code(factor * np.array([1.0, 3])))))
    assert len(bins) == 1


def test_a_pile_of_zeros_does_not_take_the_knots():
    values = np.r_[np.zeros(900), np.arange(1.0, 101)][:, None]
    assert len(encoding.learn_encoding(values, [False]).features[0].knots) == 7


def remainder_learner(x):
    return residuals.RemainderLearner(
        [encoding.Features(encoding.learn_encoding(x, [False] * x.shape[1]), x)]
    )


def test_trees_are_not_tried_on_few_units():
    x = normal(390, 2)
    assert remainder_learner(x).fit(np.zeros(390), x[:, 0] * x[:, 1]).trees is None


@pytest.mark.parametrize(
    ("rows", "strength", "is_promising"),
    [(2000, 0, False), (2000, 0.2, True), (40_000, 0.035, False)],
)
def test_the_probe_wants_a_product_that_is_both_clear_and_large(rows, strength, is_promising):
    x = normal(rows, 4)
    left = strength * x[:, 0] * x[:, 1] + normal(rows, seed=1)
    assert remainder_learner(x)._promising(left) == is_promising


def test_trees_that_lose_on_held_out_units_are_dropped_and_the_rest_are_discounted():
    bins, base = np.random.default_rng(0).integers(100, size=(600, 3), dtype=np.int8), normal(600)
    boosted = [residuals._boost(bins, base, normal(600, seed=seed)) for seed in range(1, 5)]
    assert boosted.count(None) >= 3
    weak = residuals._boost(bins, base, 0.5 * np.sign(bins[:, 0] - 50) + normal(600, seed=1))
    assert 0.5 < weak.step < 1


def test_rounding_error_in_the_residuals_does_not_move_the_trees():
    bins, base = np.random.default_rng(0).integers(100, size=(900, 3), dtype=np.int8), normal(900)
    left = np.sign(bins[:, 0] - 50) + np.round(normal(900, seed=1), 1)
    first, second = (residuals._boost(bins, base, left + dust * base) for dust in (0, 1e-5))
    assert first.step == second.step


def test_levels_that_differ_by_chance_are_seldom_learned():
    codes = np.repeat(np.arange(100), 10)
    features = encoding.Features(
        encoding.learn_encoding(codes[:, None] * 1.0, [True]), codes[:, None] * 1.0
    )
    learner = residuals.RemainderLearner([features])
    learner._promising = lambda _: False
    kept = [bool(learner.fit(np.zeros(1000), normal(1000, seed=seed)).levels) for seed in range(60)]
    assert np.mean(kept) < 0.1


def test_candidates_that_tie_share_the_blend_and_weak_ones_get_none():
    products = np.full((2, 2), 100.0)
    shares, _ = ridge._shares(products, np.array([100, 99.0]), noise=1)
    assert shares == approx(np.linalg.solve(products + 10 * np.eye(2), [105, 104]))
    assert not ridge._shares(products, np.array([10.0, 10]), noise=1)[0].any()  # it explains 1


def test_of_lines_that_tie_but_for_rounding_the_first_is_best():
    assert ridge.best_line(np.array([[1.0], [1 + 1e-9]]), np.ones(2)).tolist() == [0]


def test_predictions_stop_at_a_pile_and_still_average_to_the_mean():
    x = normal(600, 1)
    y = np.maximum(x[:, 0] + normal(600, seed=1) - 0.5, 0)
    predictions = learned(x, y).predict(x, np.arange(600))
    assert predictions.min() == 0
    assert predictions.mean() == approx(y.mean(), rel=1e-4)


class Terms:
    def __init__(self, *rows):
        self.terms = np.array(rows, float)


def test_a_wild_minor_feature_moves_a_prediction_only_so_far():
    base = stack.Base(np.array([[1.0], [0.1]]), np.array([[1.0], [0]]), np.array([4.0]), [False])
    assert base.predict(Terms([1, 0], [1, 1e6]))[:, 0] == approx([1, 4 + 2])
    assert stack._curve(Terms([0.1], [9]), np.ones((1, 1)))[:, 0] == approx([0.1, 0.35])


def test_the_spread_never_falls_far_below_the_typical_error():
    fitted = np.linspace(0, 2, 101)[:, None]
    assert stack._fit_spread(fitted, fitted, np.ones(101)).at(fitted).min() == approx(0.7)


def test_ridge_penalties_are_as_documented():
    x = normal(500, 4)
    features = encoding.learn_encoding(x, [False] * 4)
    learner = stack.StackLearner([encoding.Features(features, part) for part in np.split(x, 5)])
    light, heavy, *_ = learner.candidates[learner.even]
    assert [light.penalties, heavy.penalties] == [approx([0.4] * 4), approx([40] * 4)]
    assert learner.correction.penalties[3:5].tolist() == [50_000, 400]
