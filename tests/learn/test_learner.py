import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from liftwise.errors import InputError
from liftwise.learn import fit


def draw_keys(rows, seed=0):
    return np.random.default_rng([seed, 99]).integers(2**52, size=rows)


def train(x, y, *, categories=(), model=None, seed=0):
    categorical = [column in categories for column in range(x.shape[1])]
    keys = draw_keys(len(y), seed)
    return fit(x, y.reshape(len(y), -1), keys, categorical=categorical, model=model)


def out_of_fold(x, y, *, seed=0, **options):
    return train(x, y, seed=seed, **options).predict(x, draw_keys(len(y), seed)).reshape(y.shape)


def reduction(y, prediction):
    return np.corrcoef(y, prediction)[0, 1] ** 2


def revenue(rows, seed=0):
    """Features, skewed revenue with an interaction, and its true mean."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    x[:, 3] = rng.poisson(3, rows)
    mean = np.exp(0.5 * x[:, 0] + 0.7 * (x[:, 1] > 0) * np.tanh(x[:, 2]) + 0.1 * x[:, 3])
    x[:, 0] = np.exp(x[:, 0])
    return x, mean * rng.gamma(8, 1 / 8, rows), mean


def test_trees_find_an_interaction_and_predictions_are_calibrated_on_new_units():
    scorer = train(*revenue(12_000)[:2])
    x, y, mean = revenue(40_000, seed=1)
    prediction = pickle.loads(pickle.dumps(scorer)).predict(x, draw_keys(len(y), 1))[:, 0]
    assert scorer.describe(0) == "a blend of ridge regression, interactions and boosted trees"
    assert reduction(y, prediction) > 0.93 * reduction(y, mean)
    assert prediction.mean() == pytest.approx(mean.mean(), rel=0.02)
    assert np.polyfit(prediction, y, 1)[0] == pytest.approx(1, abs=0.07)


def test_linear_data_is_fitted_as_well_as_by_the_truth_without_trees():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5_000, 5))
    mean = x @ [0.2, 0.0, -1.0, 0.5, 0.3]
    y = mean + rng.normal(size=len(x))
    scorer = train(x, y)
    assert (scorer.describe(0), scorer.best_column(0)) == ("ridge regression", 2)
    assert reduction(y, out_of_fold(x, y)) > reduction(y, mean) - 0.005


@pytest.mark.parametrize("model", [None, LinearRegression()])
def test_a_folds_outcomes_do_not_shape_its_predictions(model):
    x, y, _ = revenue(3_000)
    fold = draw_keys(len(y)) % 5 == 2
    changed = np.where(fold, 50 * y[::-1], y)
    moved = out_of_fold(x, changed, model=model) - out_of_fold(x, y, model=model)
    assert np.ptp(moved[fold]) < 1e-6
    assert np.ptp(moved[~fold]) > 1


def test_row_order_and_batches_do_not_matter():
    x, y, _ = revenue(3_000)
    keys, order = draw_keys(len(y)), np.random.default_rng(0).permutation(len(y))
    scorer = fit(x[order], y[order, None], keys[order], categorical=[False] * 4)
    batches = [
        scorer.predict(x[rows], keys[rows]) for rows in np.split(np.arange(3_000), [0, 1, 9])
    ]
    np.testing.assert_allclose(np.concatenate(batches)[:, 0], out_of_fold(x, y), atol=1e-10)


def test_scale_and_offset_carry_through_the_trees():
    x, y, _ = revenue(4_000)
    scorer = train(x * [1e-6, 3.7, 1e6, 0.1] + [0, 5, 0, 1e6], 1e3 * y + 1e9)
    moved = scorer.predict(x * [1e-6, 3.7, 1e6, 0.1] + [0, 5, 0, 1e6], draw_keys(len(y)))[:, 0]
    assert "trees" in scorer.describe(0)
    np.testing.assert_allclose((moved - 1e9) / 1e3, out_of_fold(x, y), atol=1e-5)


def test_a_target_is_predicted_the_same_alone_or_among_others():
    x, y, _ = revenue(800)
    rng = np.random.default_rng(1)
    targets = y[:, None] + rng.normal(size=(800, 30))
    targets[:300, 3], targets[:, 4], targets[:, 5] = np.nan, 7.0, np.nan
    together = out_of_fold(x, targets)
    for column in (0, 3, 29):
        np.testing.assert_allclose(together[:, column], out_of_fold(x, targets[:, column]), 1e-6)
    assert (together[:, 4] == 7).all()
    assert np.isfinite(together).all()


def test_unknown_targets_are_not_read_as_zero():
    x = np.random.default_rng(0).normal(size=(600, 1))
    y = 100 + x[:, 0]
    np.testing.assert_allclose(out_of_fold(x, np.where(np.arange(600) < 300, np.nan, y)), y, 1e-3)


def test_useless_features_give_no_spurious_correlation():
    scores = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = rng.lognormal(size=200)
        prediction = out_of_fold(rng.normal(size=(200, 3)), y, seed=seed)
        scores.append(np.corrcoef(y, prediction)[0, 1] if np.ptp(prediction) > 1e-9 else 0.0)
    # Fold intercepts alone would give a mean square of 4 / n; pure noise gives 1 / n.
    assert np.mean(np.square(scores)) < 2 / 200
    assert np.ptp(out_of_fold(rng.normal(size=(200, 3)), y, model=DummyRegressor())) < 1e-9


def test_many_levels_are_learnt_and_a_level_for_each_row_is_ignored():
    rng = np.random.default_rng(0)
    stores, effects = rng.integers(1_500, size=15_000), rng.normal(size=1_500)
    x = np.column_stack([rng.random(1_500)[stores] * 2**52, rng.random(15_000)])
    y = effects[stores] + rng.normal(size=15_000)
    scorer = train(x, y, categories=(0, 1))
    # Eight training units a level recover 8/9 of the levels' half of the variance.
    assert reduction(y, scorer.predict(x, draw_keys(15_000))[:, 0]) > 0.41
    assert np.abs(scorer.predict(np.full((5, 2), -1.0), np.arange(5))).max() < 0.3
    assert scorer.best_column(0) is None
    assert train(x[:, 1:], y, categories=(0,)).describe(0) == "a constant"


def test_being_missing_is_itself_a_predictor():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2_000, 1)), rng.random(2_000) < 0.3
    y = np.where(new, 5.0, x[:, 0]) + rng.normal(0, 0.1, 2_000)
    x[new] = np.nan
    assert reduction(y, out_of_fold(x, y)) > 0.99


def test_one_wild_feature_value_does_not_spoil_the_rest():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5_000, 3))
    mean = x @ [1.0, 0.7, 0.7]
    y = mean + rng.normal(size=5_000)
    x[0, 2] = 1e9
    assert reduction(y, out_of_fold(x, y)) > reduction(y, mean) - 0.03


@pytest.mark.parametrize("model", [None, LinearRegression()])
@pytest.mark.parametrize("rows", [1, 2, 5, 12, 60, 1_500])
def test_awkward_inputs_give_finite_predictions(rows, model):
    rng = np.random.default_rng(rows)
    z, gaps = rng.normal(size=rows), np.where(rng.random(rows) < 0.5, np.nan, 1.0)
    x = np.column_stack([z, 2 * z, z + 1e9, gaps, z * np.nan, z * 0, z > 2, z * gaps, z, gaps])
    targets = np.column_stack([z, rng.random(rows) < 0.01, z * 0 + 3, z * gaps, 1e9 + z**2])
    for columns, categories in [(slice(None), (8, 9)), (slice(1), ()), (slice(4, 6), ())]:
        scorer = train(x[:, columns], targets, categories=categories, model=model)
        predictions = scorer.predict(x[:, columns], draw_keys(rows))
        assert np.isfinite(predictions).all()
        assert ((predictions[:, 1] >= 0) & (predictions[:, 1] <= 1)).all()
        assert (predictions[:, 2] == 3).all()


def test_two_hundred_features_do_no_worse_than_the_one_that_matters():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 200))
    y = x[:, 77] + rng.normal(size=500)
    assert reduction(y, out_of_fold(x, y)) > reduction(y, x[:, 77]) - 0.02


def test_the_users_model_is_cloned_and_seeded():
    x, y, _ = revenue(400)
    x[::7, 1] = np.nan
    model = make_pipeline(StandardScaler(), ExtraTreesRegressor(5))
    first, second = (out_of_fold(x, y, model=model, categories=(3,)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert reduction(y, first) > 0.2
    assert model[-1].random_state is None
    assert not hasattr(model[-1], "estimators_")


def test_a_classifier_gives_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4_000, 1))
    chance = 1 / (1 + np.exp(-2 * x[:, 0]))
    y = (rng.random(4_000) < chance).astype(float)
    np.testing.assert_allclose(out_of_fold(x, y, model=LogisticRegression()), chance, atol=0.05)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("forest", "could not be copied"),
        (LinearRegression, "could not be copied"),
        (PoissonRegressor(), "PoissonRegressor could not be fitted"),
        (LogisticRegression(), "is a classifier"),
        (StandardScaler(), "could not predict"),
    ],
)
def test_a_model_that_fails_is_an_input_error(model, message):
    x, y, _ = revenue(100)
    with pytest.raises(InputError, match=message):
        train(x, y - 2, model=model)


def test_scikit_learn_is_not_imported_without_need():
    code = (
        "import sys, numpy as np; from liftwise.learn import fit;"
        "x = np.random.default_rng(0).normal(size=(3000, 2));"
        "y = np.all(x > 0, axis=1, keepdims=True) * 1.0;"
        "scorer = fit(x, y, np.arange(3000), categorical=[False] * 2);"
        "sys.exit('sklearn' in sys.modules or 'trees' not in scorer.describe(0))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "least"), [("cdnow_users.csv.gz", 0.35), ("online_retail_users.csv", 0.70)]
)
def test_variance_reduction_on_real_revenue(reference_data, name, least):
    users = pd.read_csv(reference_data / "ab" / name)
    x, y = users.iloc[:, 4:].to_numpy(float), users["post_spend"].to_numpy()
    assert np.mean([reduction(y, out_of_fold(x, y, seed=seed)) for seed in range(20)]) >= least


def test_a_users_model_keeps_its_threads_while_it_is_fitted():
    seen = set()

    class Watched(LinearRegression):
        def fit(self, x, y):
            seen.update(library["num_threads"] for library in threadpool_info())
            return super().fit(x, y)

    with threadpool_limits(2):
        train(*revenue(200)[:2], model=Watched())
    assert seen == {2}
