import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from liftwise.stats.power import Outcome, Trial


def random_trial(rng):
    response = rng.choice(["rate", "scaled", "shifted"])
    baseline = rng.uniform(0.01, 0.6)
    sd = math.sqrt(baseline * (1 - baseline))
    skew = rng.choice([0, 3, -3]) * (response != "rate")
    outcome = Outcome(baseline, sd, response, rng.uniform(0, 0.8), skew)
    shares = rng.uniform(0.1, 1, rng.integers(2, 5))
    return Trial(outcome, rng.uniform(0.01, 0.1), rng.integers(1, 3), tuple(shares / shares.sum()))


@pytest.mark.parametrize("seed", range(60))
def test_each_solver_inverts_the_others(seed):
    rng = np.random.default_rng(seed)
    trial, power, direction = random_trial(rng), rng.uniform(0.3, 0.99), rng.choice([-1, 1])
    change = direction * rng.uniform(0.01, 0.2) * trial.outcome.baseline
    size = trial.size(change, power)
    assert trial.power(change, size) == approx(power, abs=1e-8)
    assert trial.detectable(size, power, direction) == approx(change, rel=1e-7)


@pytest.mark.parametrize(("each", "gap"), [(17, 1.0), (64, 0.5), (400, 0.15)])
def test_power_of_means_is_the_noncentral_t(each, gap):
    df = 2 * each - 2
    exact = stats.nct.sf(stats.t.ppf(0.975, df), df, gap * math.sqrt(each / 2))
    assert Trial(Outcome(10, 1, "shifted"), 0.05).power(gap, 2 * each) == approx(exact, abs=0.002)


def test_no_effect_is_detectable_past_what_is_possible():
    assert Trial(Outcome(0.9, 0.3, "rate"), 0.05).detectable(20, 0.8) is None
    assert Trial(Outcome(1, 10, "scaled"), 0.05).detectable(100, 0.8) is None
