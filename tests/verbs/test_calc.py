import numpy as np
import pytest
from pytest import approx
from scipy import stats

import liftwise as lw


@pytest.mark.parametrize(
    ("control", "treatment", "z", "p", "points"),
    [
        ((8320, 260000), (7080, 240000), -5.1117, 3.19e-7, (-0.3457, -0.1543)),
        ((9000, 250000), (7130, 230000), -9.6031, None, None),
        ((900, 18000), (972, 18000), None, 0.087427, (-0.0587, 0.8587)),
        ((1230, 24607), (1329, 24607), None, 0.044432, None),
        ((1863, 37267), (2012, 37267), None, 0.013958, (0.0811, 0.7186)),
    ],
)
def test_worked_figures(control, treatment, z, p, points):
    readout = lw.calc(control=control, treatment=treatment)
    found = readout.effects[0]
    assert z is None or readout.details["z"] == approx(z, abs=5e-5)
    assert p is None or found.p_value == approx(p, rel=2e-3 if p < 1e-6 else 5e-5)
    # The worked intervals are Wald's, which at these sizes show the same two decimals.
    assert points is None or [100 * end for end in found.ci] == approx(points, abs=5e-3)


def pearson(control, treatment, treated_rate):
    """The statistic at the likeliest control rate, where the treated rate is a function of it."""

    def rates(p):
        return np.array([p, treated_rate(p)])

    hits, n = np.transpose([control, treatment])
    grid = np.linspace(0.04, 0.06, 200_001)
    best = grid[stats.binom.logpmf(hits, n, rates(grid).T).sum(1).argmax()]
    return ((hits - n * rates(best)) ** 2 / (n * rates(best) * (1 - rates(best)))).sum()


def test_the_intervals_end_where_pearsons_test_rejects():
    arms = (900, 18000), (100, 1800)
    effect = lw.calc(*arms).effects[0]
    for change in effect.ci:
        assert pearson(*arms, lambda p, change=change: p + change) == approx(3.84146, rel=1e-4)
    for lift in effect.lift_set[0]:
        assert pearson(*arms, lambda p, lift=lift: p * (1 + lift)) == approx(3.84146, rel=1e-4)


def test_before_gives_the_double_difference_and_no_p_value():
    readout = lw.calc((8320, 260000), (7080, 240000), before=((9000, 250000), (7130, 230000)))
    assert (readout.effects[0].estimate, readout.effects[0].p_value) == (approx(0.0025), None)
    assert list(readout.details["naive"].values()) == approx([-0.0015, -0.0025])
    assert "+0.250 pts" in str(readout)


def test_small_counts_get_an_exact_test():
    null = stats.hypergeom(2020, 22, 20)
    assert lw.calc((20, 2000), (2, 20)).effects[0].p_value == approx(2 * null.sf(2) + null.pmf(2))


def test_small_counts_rule_out_only_what_the_exact_test_does():
    # The z test alone would give p = 0.006.
    effect = lw.calc((10, 1000), (1, 10)).effects[0]
    assert effect.p_value > 0.05
    assert effect.ci[0] < 0 < effect.ci[1]


def test_no_conversions_give_no_p_value():
    readout = lw.calc((0, 100), (0, 100))
    assert readout.effects[0].p_value is None
    assert "Nobody converted" in readout.effects[0].note


@pytest.mark.parametrize("counts", [(5, 0), (11, 10), (-1, 10), (1.5, 10), "5", "a/b", None])
def test_impossible_counts_name_the_option(counts):
    with pytest.raises(lw.InputError, match="`control`"):
        lw.calc(counts, (1, 10))
