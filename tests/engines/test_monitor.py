"""A monitor's history and its days left are the same in each engine."""

import pyarrow as pa
import pytest
from pytest import approx

import liftwise as lw
from tests.verbs.ab.test_progress import logs

pytestmark = pytest.mark.engines


@pytest.mark.parametrize("window", ["3d", "14d"])
def test_a_monitor(put, window):
    options = logs(lift=0.01) | {"window": window, "planned_units": 3000, "margin": 0.01}
    expected = lw.ab(**options).result
    tables = {name: put(pa.Table.from_pandas(options[name])) for name in ("data", "events")}
    result = lw.ab(**options | tables).result
    assert (result.verdict, result.timeline) == (expected.verdict, expected.timeline)
    assert [own.date for own in result.by_date] == [own.date for own in expected.by_date]
    assert [own.se for own in result.by_date] == approx([own.se for own in expected.by_date])
