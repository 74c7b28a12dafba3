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
    assert points is None or [100 * end for end in found.ci] == approx(points, abs=5e-5)


def test_the_lift_set_solves_fiellers_equation():
    for lift in lw.calc("900/18000", "972/18000").effects[0].lift_set[0]:
        variance = (0.054 * 0.946 + (1 + lift) ** 2 * 0.05 * 0.95) / 18000
        assert abs(0.054 - (1 + lift) * 0.05) / variance**0.5 == approx(1.959964)


def test_before_gives_the_double_difference_and_no_p_value():
    readout = lw.calc((8320, 260000), (7080, 240000), before=((9000, 250000), (7130, 230000)))
    assert (readout.effects[0].estimate, readout.effects[0].p_value) == (approx(0.0025), None)
    assert list(readout.details["naive"].values()) == approx([-0.0015, -0.0025])
    assert "+0.250 pts" in str(readout)


def test_small_counts_get_an_exact_test():
    null = stats.hypergeom(2020, 22, 20)
    assert lw.calc((20, 2000), (2, 20)).effects[0].p_value == approx(2 * null.sf(2) + null.pmf(2))


def test_small_counts_get_newcombes_interval():
    # Newcombe (1998), table II, example (b), method 10.
    assert lw.calc((3, 10), (9, 10)).effects[0].ci == approx((0.1705, 0.8090), abs=5e-5)


def test_no_conversions_give_no_p_value():
    readout = lw.calc((0, 100), (0, 100))
    assert readout.effects[0].p_value is None
    assert "Nobody converted" in readout.effects[0].note


@pytest.mark.parametrize("counts", [(5, 0), (11, 10), (-1, 10), (1.5, 10), "5", "a/b", None])
def test_impossible_counts_name_the_option(counts):
    with pytest.raises(lw.InputError, match="`control`"):
        lw.calc(counts, (1, 10))
