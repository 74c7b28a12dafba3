"""Placebo splits that are read at every look."""

import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import users


def test_a_rehearsal_has_the_planned_power_and_few_false_positives():
    data = users(3000)
    planned = lw.plan(data, metrics="y", total=3000, monitor=True).details["mde"]
    readout = lw.aa(data, metrics="y", effect=planned, monitor=True, draws=500)
    (rate,) = readout.result.rates
    assert rate.power == approx(0.8, abs=0.055)  # three standard errors
    assert 0.01 < rate.false_positive_rate < 0.065
    assert 0.6 < rate.share_used < 0.85
    assert "28 looks" in str(readout)


@pytest.mark.parametrize("options", [{"metrics": "quantile(y, 0.5)"}, {"interval": "edgeworth"}])
def test_what_cannot_be_rehearsed_is_refused(options):
    with pytest.raises(lw.InputError, match="monitor"):
        lw.aa(users(300), **{"metrics": "y", "monitor": True, **options})
