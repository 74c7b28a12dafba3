"""How far a test has got, and the checks of one whose effects are not to be read yet."""

import numpy as np
import pandas as pd
import pytest

import liftwise as lw
from liftwise.io.session import Session
from liftwise.readout import Readout
from liftwise.results.ab import Timeline
from liftwise.specs.ab import AbSpec
from liftwise.verbs.ab import check_only

START = pd.Timestamp("2026-03-02")


def logs(days=10, daily=96, lift=0.0, seed=0, treated=0.5):
    """Units arrive evenly, and each orders once, a minute after its exposure."""
    rng, count = np.random.default_rng(seed), days * daily
    is_new = rng.random(count) < treated
    times = START + pd.to_timedelta(np.arange(count) * 86_400 // daily, "s")
    exposures = pd.DataFrame(
        {"id": range(count), "arm": np.where(is_new, "new", "control"), "ts": times}
    )
    amount = rng.normal(10, 2, count) * (1 + lift * is_new)
    events = pd.DataFrame(
        {"id": range(count), "ts": times + pd.Timedelta("1min"), "amount": amount}
    )
    options = {"unit": "id", "arm": "arm", "time": "ts", "metrics": "y=sum(amount)"}
    return {"data": exposures, "events": events, "adjust": "none", **options}


def checked(**options):
    with Session() as session:
        return check_only(AbSpec(**options), session)


def test_the_timeline_counts_open_and_closed_windows_up_to_the_end():
    timeline = lw.ab(**logs(), window="3d", until="2026-03-10").result.timeline
    first, last, end = (f"2026-03-{time}:00+00:00" for time in ("02T00:00", "09T23:45", "10T00:00"))
    assert timeline == Timeline(first, last, end, 8 * 96, 5 * 96 + 1, ("2026-03-02", "2026-03-09"))


@pytest.mark.parametrize(("window", "finished"), [("3d", 7 * 96 + 1), ("14d", 0)])
def test_checks_alone_show_no_effect(window, finished):
    result = checked(**logs(lift=0.5), window=window)
    assert (result.timeline.exposed, result.timeline.finished) == (960, finished)
    assert (result.verdict.decision, result.effects, result.by_day) == ("inconclusive", (), ())
    readout = Readout(result)
    assert "sample_ratio" in repr(readout)
    assert "RUNNING: " in repr(readout)
    assert (readout.plot(), readout.to_pandas().arm.tolist()) == ([], ["new"])


def test_a_broken_split_fails_before_any_window_has_closed():
    assert checked(**logs(treated=0.3), window="14d").verdict.decision == "untrustworthy"
