"""Each tuned rule of the learner: on a world with a known truth, or by a hand calculation."""

import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

from liftwise.learn import encoding, fit, products, residuals, ridge, stack, trees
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
    "a product of two bends": ("bends", 2500, 2, 0.2),
    "two rounds of cautious trees for a box": ("box", 2500, 2, 0.1),
    "trees without products for rules": ("rules", 2500, 2, 0.115),
    "the bins' own means for jumps": ("jump", 2500, 2, 0.12),
    "products for factors that compound": ("three factors", 2500, 2, 0.005),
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


def test_a_wild_value_leaves_the_other_units_their_bins():
    x = np.r_[normal(2000), 1e12][:, None]
    bins = encoding.Features(encoding.learn_encoding(x, [False]), x).bins
    assert len(np.unique(bins)) > 120


def remainder(x, left, categorical=False):
    coded = encoding.Features(encoding.learn_encoding(x, [categorical] * x.shape[1]), x)
    guides, spread = [np.zeros(len(x))], np.ones(len(x))
    return residuals.RemainderLearner([coded]).fit(guides, left, spread, may_go_on=True)[0]


def test_interactions_are_not_tried_on_few_units():
    x = normal(390, 2)
    assert not remainder(x, x[:, 0] * x[:, 1]).terms


@pytest.mark.parametrize(
    ("rows", "strength", "is_tried", "goes_on"),
    [
        (2000, 0, False, False),
        (30_000, 0.035, False, False),
        (8000, 0.12, True, False),
        (2000, 0.5, True, True),
    ],
)
def test_a_product_must_be_clear_and_large_and_larger_for_a_second_round(
    rows, strength, is_tried, goes_on
):
    x = normal(rows, 4)
    found = remainder(x, strength * x[:, 0] * x[:, 1] + normal(rows, seed=1))
    assert (bool(found.terms), found.needs_another_round) == (is_tried, goes_on)


@pytest.mark.parametrize("is_rare", [False, True])
def test_noise_seldom_yields_a_product_among_many(is_rare):
    flags = np.random.default_rng(0).random((40, 2000)) < 0.1
    table = ((flags - 0.1) / 0.3).astype(np.float32)
    noises = [normal(2000, seed=seed) for seed in range(1, 21)]
    found = [products.clear_pairs([table], 1.0 * (e > 2.5) if is_rare else e)[0] for e in noises]
    assert sum(len(pairs) > 0 for pairs in found) <= 2


def test_shapes_are_level_along_a_long_tail_and_only_there():
    x = np.column_stack([normal(4000), np.exp(2 * normal(4000, seed=1))])
    coded = encoding.Features(encoding.learn_encoding(x, [False] * 2), x)
    shapes = residuals.RemainderLearner([coded]).shapes
    is_top = x > np.quantile(x, 0.8, axis=0)
    spans = [np.ptp(shape.predict(coded.bins)[is_top[:, shape.column]]) for shape in shapes]
    assert [span > 0 for span in spans] == [True, True, False, False]


def test_one_huge_unit_has_little_say_in_its_neighbours_corrections():
    x, spread = normal(2000, 2), np.r_[1e4, np.ones(1999)]
    coded = encoding.Features(encoding.learn_encoding(x, [False] * 2), x)
    learner, product = residuals.RemainderLearner([coded]), x[:, 0] * x[:, 1]
    _, fitted = learner.fit([0 * spread], product + 5 * (spread > 1), spread, may_go_on=False)
    assert abs(fitted[0] - product[0]) < 0.5


def test_products_are_a_weighted_ridge_regression():
    bins = np.random.default_rng(0).integers(100, size=(2, 3000), dtype=np.uint8)
    shapes = [products.contrasts(bins, column, np.empty(0), bend=False)[0] for column in range(2)]
    a, b = ((row - row.mean()) / (row.std() + 1e-3) for row in bins.astype(float))
    y, weights = 1 + a + a * b + normal(3000), np.exp(normal(3000, seed=1) / 2)
    x = np.column_stack([a, b, a * b])
    expected = Ridge(alpha=100).fit(x, y, sample_weight=weights).predict(x)
    fitted = products.fit_products(shapes, np.array([[0, 1]]), bins, y, weights)
    assert fitted.predict(bins) == approx(expected)


def boosted(signal, seed, dust=0.0):
    bins = np.random.default_rng(0).integers(100, size=(3, 900), dtype=np.uint8)
    left = signal * np.sign(bins[0] - 49.5) + np.round(normal(900, seed=seed), 1)
    mirrored = np.vstack([bins, 99 - bins])
    return trees.boost(mirrored, left + dust * normal(900), np.ones(900))[0]


def test_trees_find_the_cut_and_are_few_where_held_out_units_show_nothing():
    assert boosted(3, seed=1)[0].splits[0] == (0, 49)
    assert sum(len(boosted(0, seed)) for seed in range(1, 21)) < 20


def test_rounding_error_in_the_residuals_does_not_move_the_trees():
    first, second = ([tree.splits for tree in boosted(1, 1, dust)] for dust in (0, 1e-10))
    assert first == second


def test_each_term_is_charged_for_its_freedom():
    # 1,000 squared errors of 4, and three terms of 20 free numbers: 4,000 x (1 + 2 x 60 / 1,000).
    assert residuals._expected_error([None] * 3, np.full(1000, 2.0), np.ones(1000)) == approx(4480)


def test_rounding_error_adds_no_edges_to_a_guide():
    guide = np.repeat([0.0, 1, 2], 500) + 1e-12 * normal(1500)
    assert residuals._edges(guide) == approx([0, 1, 2], abs=1e-4)


def test_levels_that_differ_by_chance_are_seldom_learned():
    codes = np.repeat(np.arange(78.0), 5)[:, None]
    kept = [bool(remainder(codes, normal(390, seed=seed), True).levels) for seed in range(60)]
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
