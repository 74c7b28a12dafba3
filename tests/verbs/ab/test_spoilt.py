"""On spoilt data, liftwise gives the clean world's answer, or a failed check, or a refusal."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

import liftwise as lw
from tests.verbs.ab import plain
from tests.verbs.ab.spoilt import CASES, WINDOW

LIFT = 0.2
#: What must catch each of the cases that cannot be repaired.
CAUGHT_BY = {
    "blanks_in_one_arm": "missing_values",
    "one_arm_logs_twice": "repeated_events",
    "lost_outcomes": "missing_values",
    "feature_users_only": "exclusions",
    "exposures_lose_their_time": "exclusions",
    "untimed_crossovers": "mixed_assignment",
    "unnamed_clusters": "repeated_units",
}


def plain_reading(clean, until):
    if clean.events is None:
        return plain.welch(plain.totals_from_rows(clean.exposures))
    return plain.welch(plain.totals_from_logs(clean.exposures, clean.events, WINDOW, until))


@pytest.mark.parametrize("name", CASES)
def test_a_spoilt_world(name):
    clean, spoilt = CASES[name](np.random.default_rng(len(name)), LIFT)
    spoiler = name.split()[-1]
    if spoiler == "respelt_ids":
        with pytest.raises(lw.InputError, match="spelt another way"):
            spoilt.readout()
        return
    readout = spoilt.readout()
    failed, effect = [c.name for c in readout.checks if c.status == "fail"], readout.effects[0]
    if spoiler in CAUGHT_BY:
        assert CAUGHT_BY[spoiler] in failed
    elif spoilt.until:
        assert not failed
        assert (effect.estimate, effect.se) == approx(plain_reading(clean, spoilt.until))
    else:
        assert not failed
        assert abs(effect.estimate - LIFT * effect.baseline) < 4 * effect.se

    rows = Counter()
    for line in readout.to_dict()["ledger"]:
        rows[line["table"]] += line["count"]
        assert line["count"] >= max(1, sum(line["by_arm"].values()))
    tables = [spoilt.exposures, spoilt.events]
    assert sorted(rows.values()) == sorted(len(table) for table in tables if table is not None)
