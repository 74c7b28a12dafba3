"""Uptake, factorial arms, segments and placebo quantiles give DuckDB's answer in each engine."""

import pytest

import liftwise as lw
from tests.engines.test_verbs import TABLES, ab, leaves, logs

pytestmark = pytest.mark.engines

SEGMENTS = ["before", "orders > 2", "size=case when before > 20 then 'large' else 'small' end"]
ANALYSES = {
    "took": ab("users", unit="household", metrics=["revenue", "revenue/orders"], took="bought"),
    "took in logs": logs(metrics=["sum(amount)"], took="kind = 'refund'", adjust="none"),
    "factorial": lambda data: lw.ab(
        data["users"],
        arm=["variant", "device"],
        control={"device": "web"},
        metrics=["revenue"],
        segments=[*SEGMENTS, "floor(orders / 2)"],
    ),
}


@pytest.fixture(scope="module")
def stored(put):
    return {name: put(TABLES[name]) for name in ("users", "exposures", "events", "attributes")}


@pytest.mark.parametrize("name", ANALYSES)
def test_the_same_answer(stored, name):
    expected, found = (
        dict(leaves([own["effects"], own["verdict"], own["details"]["interactions"]]))
        for own in (ANALYSES[name](data).to_dict() for data in (TABLES, stored))
    )
    assert found == {
        path: pytest.approx(value, rel=1e-7, abs=1e-12) if isinstance(value, float) else value
        for path, value in expected.items()
    }


def test_placebo_quantiles(stored):
    options = {"metrics": "median(revenue)", "unit": "household", "effect": 0.2, "draws": 20}
    (rate,) = lw.aa(stored["users"], **options).result.rates
    assert (rate.power, rate.mean_lift) == pytest.approx((1, 0.2), abs=0.03)
