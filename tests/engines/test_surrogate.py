"""`surrogate` in PostgreSQL and Spark, and with history kept somewhere else."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import numbers

pytestmark = pytest.mark.engines


def make_table(seed, n=3000):
    rng, treated = np.random.default_rng(seed), np.arange(n) // 3 % 2
    plan = np.where(rng.random(n) < 0.3 + 0.3 * treated, "it's Pro", "free")
    before = rng.normal(size=n)
    visits = rng.poisson(np.exp(1 + before / 2))
    guess = visits + 4.0 * (plan != "free")
    columns = {"home": np.arange(n) // 3, "arm": np.where(treated, "new", "control")}
    columns |= {"plan": plan, "before": before, "guess": guess, "y": guess + rng.normal(size=n)}
    return pa.table(columns | {"visits": pa.array(visits, mask=rng.random(n) < 0.05)})


TEST, PAST = make_table(1), make_table(2)
LEARNED = {"arm": "arm", "outcome": "y", "surrogates": ["visits", "plan"]}


def assert_close(found, expected):
    """Engines hash differently, so folds differ."""
    found, expected = found.effects[0], expected.effects[0]
    assert found.se == approx(expected.se, rel=0.05)
    assert found.estimate == approx(expected.estimate, abs=0.4 * expected.se)


def test_clusters_covariates_and_validation(put):
    def analyse(test, past):
        options = {"unit": "home", "covariates": ["before"], "history": past, "validation": past}
        return lw.surrogate(test, **LEARNED, **options)

    found, expected = analyse(put(TEST), put(PAST)), analyse(TEST, PAST)
    assert_close(found, expected)
    assert [each.status for each in found.checks] == [each.status for each in expected.checks]


def test_history_in_another_engine(put):
    expected = lw.surrogate(TEST, **LEARNED, history=PAST)
    assert_close(lw.surrogate(put(TEST), **LEARNED, history=PAST), expected)
    assert_close(lw.surrogate(TEST, **LEARNED, history=put(PAST)), expected)
    with pytest.raises(lw.InputError, match="kept in different places"):
        lw.surrogate(TEST, **LEARNED, history=PAST, validation=put(PAST))


def test_events_with_a_given_prediction(put):
    def analyse(roster, events):
        options = {"arm": "arm", "unit": "home", "prediction": "guess", "mse": 1}
        return numbers(lw.surrogate(roster, events=events, **options).effects[0])

    events = TEST.slice(300)
    assert analyse(put(TEST), put(events)) == approx(analyse(TEST, events), rel=1e-9)
