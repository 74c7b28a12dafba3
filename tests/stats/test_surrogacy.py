import numpy as np
import pytest
from pytest import approx

from liftwise.results.surrogate import VarianceParts
from liftwise.stats.arms import compare
from liftwise.stats.estimate import map_matrix
from liftwise.stats.moments import Moments
from liftwise.stats.surrogacy import (
    PredictionError,
    correction,
    error_covariance,
    joint_p,
    model_gradients,
    r2_for,
    traffic_for,
    widened,
)


def cells_of(values, arm, stratum=0, strata=1):
    columns = np.column_stack([values, np.ones(len(values)), np.zeros(len(values))])
    flat = Moments.of_rows(columns, arm * strata + stratum, 2 * strata)
    return flat.with_sums(flat.sums.reshape(2, strata, -1))


@pytest.mark.parametrize("seed", range(5))
def test_the_correction_is_a_weighting_of_the_errors(seed):
    rng = np.random.default_rng(seed)
    past, now, arm = rng.normal(size=80), rng.normal(0.5, 1, 60), np.arange(60) % 2
    a, b = (np.column_stack([np.ones(len(x)), x, x**2]) for x in (past, now))
    errors = rng.normal(size=80) * (1 + past**2)
    gap = b[arm == 1].mean(0) - b[arm == 0].mean(0)
    weights = a @ np.linalg.solve(a.T @ a, gap)

    scores = a * errors[:, None]
    coefficients, cov = correction(a.T @ a, a.T @ errors, scores.T @ scores)
    terms = np.array([[b[arm == each].sum(0)] for each in (0, 1)])
    assert gap @ coefficients == approx(weights @ errors)
    assert map_matrix(model_gradients(cells_of(now, arm), terms), cov)[0, 0, 0] == approx(
        weights**2 @ errors**2
    )


def test_a_repeated_term_changes_no_fitted_value():
    x = np.arange(10.0)
    a = np.column_stack([np.ones(10), x, 1e6 * x, np.zeros(10)])
    coefficients, _ = correction(a.T @ a, a.T @ (2 + 3 * x), np.eye(4))
    assert a @ coefficients == approx(2 + 3 * x)


def test_errors_are_weighted_as_strata_are():
    arm, stratum = np.repeat([0, 1, 0, 1], [10, 30, 40, 20]), np.repeat([0, 1], [40, 60])
    cells = cells_of(np.arange(100.0), arm, stratum, 2)
    control, treated = 0.4**2 / 10 + 0.6**2 / 40, 0.4**2 / 30 + 0.6**2 / 20
    expected = 2 * np.array([[control + treated, -control], [-control, control]])
    assert error_covariance(cells, 2 * cells.n)[0] == approx(expected)


def test_errors_of_one_unit_go_together():
    error = PredictionError(mse=2.0, shared=0.5, coefficient_cov=np.empty((0, 0)))
    assert error.of_units(np.array(3), np.array(9)) == 3 * 2 + 6 * 0.5


def test_widening_adds_variance_and_pools_degrees_of_freedom():
    estimate = compare(cells_of(np.array([0.0, 2, 4, 1, 3, 5]), np.repeat([0, 1], 3))).estimate
    wider = widened(estimate, np.array([[[1.0, 0], [0, 0]]]), df=10)[0]
    assert wider.se**2 == approx(8 / 3 + 1)
    assert wider.pooled.se**2 == approx(8 / 3 + 1)
    assert wider.df == approx((11 / 3) ** 2 / (2 * (4 / 3) ** 2 / 2 + 1 / 10))


def test_what_would_settle_it():
    parts = VarianceParts(sampling=4, error=4, model=1)
    assert traffic_for(parts, 5) == 2
    assert traffic_for(parts, 1) is None
    assert r2_for(parts, 5, r2=0.5) == approx(0.5 / 0.6)
    assert r2_for(parts, 4, r2=0.5) is None


def test_both_families_share_the_level():
    assert joint_p(np.array([0.02]), np.array([0.001, 0.5, np.nan, 0.9])) == approx(0.006)
    assert joint_p(np.array([0.02]), np.array([np.nan])) == 0.02
    assert joint_p(np.array([]), np.array([np.nan])) is None
