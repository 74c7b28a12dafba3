from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from liftwise.panel.estimators.comparisons import Summaries, compare
from liftwise.panel.estimators.curve import trace
from liftwise.panel.estimators.inference import measure
from liftwise.panel.estimators.protocol import Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.reading import read
from studies.calibration.did import markets

LEVEL = Method(scale="level", draws=399)


def random_rollout(launch, periods=5, seed=0, missing=0.0, **options):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(2, 0.3, (len(launch), periods))
    values[:, 1:-1][rng.random((len(launch), periods - 2)) < missing] = np.nan
    return Rollout(values, np.array(launch), rng.uniform(1, 3, len(launch)), **options)


def by_hand(rollout, launch):
    """The overall effect from the last period before launch, one comparison at a time."""
    y, total, weight = rollout.values, 0.0, 0.0
    for start in set(launch) - {rollout.periods}:
        for period in range(start, rollout.periods):
            seen = ~np.isnan(y[:, period] - y[:, start - 1])
            until = rollout.periods - 1 if rollout.never_only else period
            treated, control = seen & (launch == start), seen & (launch > until)
            if treated.any() and control.any():
                (a, b), (c, d) = (
                    np.average(y[side][:, [start - 1, period]], 0, rollout.weights[side])
                    for side in (treated, control)
                )
                effect = b - (a * d / c if rollout.proportional else a + d - c)
                total += effect * rollout.weights[treated].sum()
                weight += rollout.weights[treated].sum()
    return total / weight


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("never_only", [False, True])
@pytest.mark.parametrize("scale", ["level", "proportional"])
def test_permutation_equals_estimating_every_assignment_by_hand(missing, never_only, scale):
    rollout = random_rollout(
        [1, 1, 3, 5, 5, 5], missing=missing, from_last=True, never_only=never_only
    )
    found = measure(rollout, Method(scale, "permutation"))
    rollout = found.rollout
    every = np.array(
        [by_hand(rollout, np.array(each)) for each in set(permutations(rollout.launch))]
    )
    effect = by_hand(rollout, rollout.launch)
    assert found.estimate.effect == pytest.approx(effect)
    assert found.p_value == pytest.approx(np.mean(np.abs(every) >= abs(effect) - 1e-12))
    assert found.smallest_p == 1 / len(every)


@pytest.mark.parametrize("inference", ["auto", "permutation", "cluster", "collapse"])
@pytest.mark.parametrize("launch", [[3] * 4 + [5] * 12, [2, 2, 2, 4, 4] + [5] * 11])
def test_the_interval_holds_the_effects_that_the_test_accepts(inference, launch):
    rollout, method = random_rollout(launch), replace(LEVEL, inference=inference)
    found = measure(rollout, method)
    low, high = read(found.estimate, found.rule, 0.05).ci

    def p_value(effect):
        return measure(
            replace(rollout, values=rollout.values - effect * rollout.live), method
        ).p_value

    assert min(p_value(low + 1e-6), p_value(high - 1e-6)) >= 0.05
    assert max(p_value(low - 1e-6), p_value(high + 1e-6)) < 0.05


@pytest.mark.parametrize("treated", [1, 5])
def test_collapse_is_a_t_test_on_changes(treated):
    rollout = replace(random_rollout([3] * treated + [5] * 9), weights=np.ones(treated + 9))
    change = rollout.values[:, 3:].mean(axis=1) - rollout.values[:, :3].mean(axis=1)
    expected = stats.ttest_ind(change[:treated], change[treated:], equal_var=treated == 1)
    assert measure(rollout, Method("level", "collapse")).p_value == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("scale", ["level", "proportional"])
def test_clustered_errors_are_the_sensitivity_to_each_unit(scale):
    rollout = random_rollout([2] * 4 + [4] * 3 + [5] * 5, missing=0.1, from_last=True)
    found = measure(rollout, Method(scale, "cluster"))

    def unit_free(weights):
        overall = Summaries(compare(replace(found.rollout, weights=weights)))
        return overall.effects[0] / overall.exposure[0]

    weights = found.rollout.weights
    slopes = [
        (unit_free(weights * (1 + 1e-6 * row)) - unit_free(weights)) / 1e-6
        for row in np.eye(len(weights))
    ]
    expected = np.linalg.norm(slopes) * Summaries(found.comparisons).exposure[0]
    assert found.estimate.se == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "design", [{"count": 1}, {"count": 2, "how": "smallest"}, {"how": "smallest"}]
)
def test_the_default_holds_its_level_where_the_usual_tests_do_not(design):
    rng = np.random.default_rng(0)
    rollouts = [markets(rng, **design)[0] for _ in range(200)]
    default, *usual = (
        np.mean(
            [measure(each, replace(LEVEL, inference=inference)).p_value < 0.05 for each in rollouts]
        )
        for inference in ("auto", "cluster", "permutation")
    )
    assert default < 0.05 + 3 * np.sqrt(0.05 * 0.95 / len(rollouts))
    assert max(usual) > 0.15


@pytest.mark.parametrize(("treated", "controls"), [(3, 6000), (6000, 20)])
def test_a_sample_of_a_large_panel_gives_its_error(treated, controls):
    values = np.random.default_rng(0).normal(size=(treated + controls, 8))
    launch = np.repeat([4, 8], [treated, controls])
    found = measure(Rollout(values, launch, np.ones(len(launch))), Method("level"))
    assert found.inference == "size-aware"
    assert found.estimate.se == pytest.approx(np.sqrt((1 / treated + 1 / controls) / 2), rel=0.12)


@pytest.mark.parametrize("each", [5, 60])
def test_bands_cover_every_period_at_once(each):
    rng, launch, covered = np.random.default_rng(0), np.repeat([3, 5, 8, 8], each), []
    for _ in range(100):
        values = rng.normal(size=(len(launch), 8)).cumsum(axis=1)
        found = measure(Rollout(values, launch, np.ones(len(launch))), LEVEL)
        curve = trace(found, LEVEL, 0.2)
        low, high = curve.band[curve.summaries.events].T
        covered.append(((low <= 0) & (high >= 0)).all())
    assert np.mean(covered) == pytest.approx(0.8, abs=3 * np.sqrt(0.8 * 0.2 / 100))
