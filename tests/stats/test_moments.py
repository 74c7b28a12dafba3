import numpy as np
from pytest import approx
from scipy import stats

from liftwise.io.session import Session
from liftwise.randomized.loading import load_units
from liftwise.randomized.requests import Products, sum_products
from liftwise.specs.ab import AbSpec
from liftwise.stats.arms import compare
from liftwise.stats.moments import Moments
from liftwise.tables.assignment import Design
from tests.helpers import users


def moments_of(values, groups=None, order=3):
    groups = np.zeros(len(values), int) if groups is None else groups
    return Moments.of_rows(values, groups, groups.max() + 1, order)


def test_centred_sums_match_numpy():
    values = np.random.default_rng(0).lognormal(size=(200, 3))
    moments, centred = moments_of(values)[0], values - values.mean(0)
    assert moments.mean == approx(values.mean(0))
    assert moments.scatter == approx(np.cov(values.T) * 199)
    assert moments.cubes == approx(np.einsum("ni,nj,nk->ijk", centred, centred, centred))


def test_projecting_moments_is_projecting_rows():
    rng = np.random.default_rng(1)
    values, matrix = rng.normal(size=(50, 3)), rng.normal(size=(2, 4))
    projected = matrix[:, 0] + values @ matrix[:, 1:].T
    assert moments_of(values).project(matrix).sums == approx(moments_of(projected).sums)


def test_the_sql_reducer_equals_the_array_reducer():
    data = users().assign(y=lambda d: d.y.where(d.user_id % 9 > 0))
    spec = AbSpec(data, arm="arm", metrics=["y"], covariates=["x"])
    with Session() as session:
        units = load_units(session, spec, Design("arm", "control"))
        y, x = units.measures[0].numerator, units.features[0].column
        request = Products((y, "1", x), f"{y} is not null", order=3)
        found = sum_products(units, [request])[request].cells(2)
    rows = np.column_stack([data.y, np.ones(len(data)), data.x])
    assert found.sums[:, 0] == approx(moments_of(rows, (data.arm == "new").to_numpy(int)).sums)


def test_the_pooled_estimate_has_the_textbook_error_and_skew():
    values, arm = np.random.default_rng(2).lognormal(size=550), (np.arange(550) < 50).astype(int)
    rows = np.column_stack([values, np.ones(550), np.zeros(550)])
    pooled = compare(moments_of(rows, arm)[:, None]).estimate.pooled
    assert pooled.t == approx(stats.ttest_ind(values[:50], values[50:]).statistic)
    residuals = np.concatenate([part - part.mean() for part in (values[:50], values[50:])])
    k = stats.skew(residuals) * (1 / 50**2 - 1 / 500**2) / (1 / 50 + 1 / 500) ** 1.5
    assert pooled.skew == approx(k, rel=0.01)


def test_many_variables_are_summed_within_their_groups_and_an_infinity_stays_in_its_own():
    values, groups = np.arange(120.0).reshape(4, 30), np.array([2, 0, 2, 2])
    expected = [[1, *values[1]], [0] * 31, [3, *values[[0, 2, 3]].sum(axis=0)]]
    assert Moments.of_rows(values, groups, 3, order=1).sums.tolist() == expected
    values[0, 0] = np.inf
    assert Moments.of_rows(values, groups, 3, order=1).sums[:2].tolist() == expected[:2]
