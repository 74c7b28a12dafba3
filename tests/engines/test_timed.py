"""Timed metrics match plain pandas in each engine."""

import pyarrow as pa
import pytest

import liftwise as lw
from tests.verbs.ab import shop

pytestmark = pytest.mark.engines

FRAMES = shop.logs()


@pytest.fixture(scope="module")
def ab(put):
    exposures, events = (put(pa.Table.from_pandas(frame)) for frame in FRAMES)
    return lambda **options: lw.ab(exposures, events=events, **shop.COLUMNS, **options)


def test_timed_metrics(ab):
    readout = ab(metrics=shop.METRICS, **shop.WINDOWS, adjust="none", by_day=False)
    shop.assert_matches_pandas(readout, *FRAMES)


def test_a_trigger(ab):
    readout = ab(**shop.TRIGGERED, adjust="none", by_day=False)
    shop.assert_triggered_matches_pandas(readout, *FRAMES)
