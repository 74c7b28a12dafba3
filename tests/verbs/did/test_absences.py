"""Periods without rows, launches at 0 or at infinity, and stray cells."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw

PILOT = {"treated": "pilot", "launch": 13}


@pytest.fixture(scope="module")
def counts():
    """Orders of 80 small towns, with every zero written out. The pilot halves them."""
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"unit": np.repeat(range(80), 16), "time": np.tile(range(1, 17), 80)})
    frame["pilot"] = (frame.unit < 40).astype(int)
    frame["live"] = frame.pilot * (frame.time >= 13)
    frame["y"] = rng.poisson(0.6 - 0.3 * frame.live)
    return frame


def as_log(counts):
    return counts.loc[counts.index.repeat(counts.y)].assign(y=1)


def estimate(readout):
    return pytest.approx(readout.effects[0].estimate)


def presumed(readout):
    return {guess.option: guess.value for guess in readout.result.presumptions}


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (as_log, {"metric": "count(*)"}),
        (lambda counts: counts[counts.y > 0], {"metric": "sum(y)"}),
        (lambda counts: counts[counts.y > 0], {"absent": "zero"}),
    ],
)
def test_sparse_orders_read_as_if_their_zeros_were_written(counts, did, shape, options):
    readout = did(shape(counts), **PILOT, **options)
    assert readout.effects[0].estimate == estimate(did(counts, **PILOT))
    assert ("absent" in presumed(readout)) == ("absent" not in options)


def test_absent_periods_may_be_declared_missing(counts, did):
    readout = did(as_log(counts), **PILOT, metric="count(*)", absent="missing")
    expected = did(counts.assign(y=counts.y.where(counts.y > 0)), **PILOT)
    assert readout.effects[0].estimate == estimate(expected)


def test_a_busy_unit_among_sparse_ones_joined_late(counts, did):
    busy = counts.assign(y=np.where(counts.unit == 79, 30 * (counts.time > 6), counts.y))
    written = busy[(busy.unit < 79) | (busy.time > 6)]
    readout = did(as_log(busy), **PILOT, metric="count(*)", scale="level")
    assert readout.effects[0].estimate == estimate(did(written, **PILOT, scale="level"))
    assert "1 unit joined late" in presumed(readout)["absent"]


def test_a_quiet_unit_without_gaps_of_its_own_is_judged_by_those_like_it(counts, did):
    quiet = counts.assign(y=np.where(counts.unit == 79, counts.time.between(7, 9), counts.y))
    readout = did(as_log(quiet), **PILOT, metric="count(*)")
    assert readout.effects[0].estimate == estimate(did(quiet, **PILOT))


def test_a_gap_in_a_panel_of_amounts_is_no_zero(make_panel, did):
    frame = make_panel().drop([5, 40])
    assert did(frame, metric="sum(y)").effects[0].estimate == estimate(did(frame))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (lambda counts: counts[counts.y > 0], PILOT, "absent='zero'"),
        (as_log, PILOT | {"absent": "zero"}, "is for totals"),
        (as_log, {"metric": "count(*)"}, "cannot show when"),
    ],
)
def test_what_sparse_rows_cannot_settle_is_refused(counts, did, shape, options, message):
    with pytest.raises(lw.InputError, match=message):
        did(shape(counts), **options)


def test_a_launch_is_not_dated_by_the_first_order_after_it(counts, did):
    last_week_busy = counts.assign(y=counts.y + (counts.time == 16))
    readout = did(as_log(last_week_busy), metric="count(*)")
    assert readout.effects[0].estimate == estimate(did(last_week_busy))


@pytest.mark.parametrize("never", [None, np.inf, 1e99, "never", "Infinity", "not launched"])
def test_a_launch_in_period_zero_beside_each_spelling_of_never(make_panel, did, never):
    frame = make_panel((3,) * 4 + (5,) * 4 + (0,) * 12)
    launches = frame.start - 5
    launches = launches.astype(str) if isinstance(never, str) else launches.astype(float)
    shifted = frame.assign(time=frame.time - 5, start=launches.where(frame.start > 0, never))
    readout = did(shifted, start="start")
    assert readout.effects[0].estimate == estimate(did(frame))
    assert "launch in period 0" in presumed(readout)["start"]


def test_zero_is_never_unless_it_could_be_a_launch(make_panel, did):
    frame = make_panel()
    from_zero = frame.assign(time=frame.time - 1, start=(frame.start - 1).clip(0))
    assert did(from_zero, start="start").effects[0].estimate == estimate(did(frame))
    with pytest.raises(lw.InputError, match="period 0, or mean never"):
        did(frame.assign(time=frame.time - 3, start=(frame.start - 3).clip(0)), start="start")


@pytest.mark.parametrize(("cell", "value"), [(0, -1), (7, -1), (155, -1), (100, -900)])
def test_a_stray_negative_cell_keeps_the_scale(make_panel, did, cell, value):
    frame = make_panel(effect=0)
    frame["y"] *= np.repeat(np.geomspace(1, 30, 20), 8)
    frame.loc[cell, "y"] = value
    assert did(frame).details["scale"] == "proportional"


def test_a_metric_that_is_often_negative_stays_in_levels(make_panel, did):
    frame = make_panel(effect=0)
    frame["y"] = (frame.y - 43) * np.repeat(np.geomspace(1, 30, 20), 8)
    assert did(frame).details["scale_reason"] == "the metric takes negative values"
