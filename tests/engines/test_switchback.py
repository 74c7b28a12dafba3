"""A switchback is read alike on every engine."""

import pandas as pd
import pyarrow as pa
import pytest

from tests.verbs.switchback.worlds import read, world

pytestmark = pytest.mark.engines


def test_the_same_blocks(put):
    orders = world(effects=(2, 1), rows=8)
    orders = orders.assign(ts=orders.ts + orders.city * pd.Timedelta("1h"), kind="a")
    orders = orders.assign(kind=orders.kind.where(orders.index % 3 > 0, "b"))
    table = pa.Table.from_pandas(
        orders.astype({"ts": "datetime64[us]"}).rename(columns={"on": "arm"})
    )
    options = {"arm": "arm", "metrics": ["y", "n=count(*)"], "covariates": "kind"}
    stored = put(table)
    for washout in ("auto", "1h"):
        here, there = (read(data, **options, washout=washout) for data in (table, stored))
        assert there.result.notes == here.result.notes
        for ours, theirs in zip(here.effects, there.effects, strict=True):
            assert theirs.ci == pytest.approx(ours.ci)
