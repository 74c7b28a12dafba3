"""`plan` and `aa` rehearse a switchback."""

import pytest

import liftwise as lw
from tests.verbs.switchback.worlds import world

PAST = {"unit": "city", "time": "ts", "block": "4h", "metrics": "y"}


def test_aa_holds_its_level_and_plan_promises_the_power_that_aa_finds():
    past = world(markets=2, rho=0.6)
    plan = lw.plan(past, **PAST, days=14, draws=20)
    rate = lw.aa(past, **PAST, effect=plan.details["mde"], draws=100).result.rates[0]
    assert rate.false_positive_rate < 0.1
    assert rate.coverage > 0.9
    assert rate.power == pytest.approx(0.8, abs=0.1)


def test_a_plan_agrees_with_the_formula_for_independent_blocks():
    past = world(markets=1, blocks=420)
    plan = lw.plan(past, **PAST, washout=0, mde=0.2, absolute=True, draws=20)
    blocks = 4 * (2.8 / 0.2) ** 2  # the noise has a variance of 1
    assert plan.details["periods"] == pytest.approx(blocks, rel=0.25)
    assert plan.details["days"] * 6 == plan.details["periods"]
    assert plan.details["power"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("option", [{"n_treated": 2}, {"cap": 0.99}, {"per_arm": 100}])
def test_options_of_other_designs_are_refused(option):
    with pytest.raises(lw.InputError, match="is not for a switchback"):
        lw.plan(world(), **PAST, **option)
