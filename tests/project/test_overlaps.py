"""Tests that share units at the same time."""

import numpy as np
import pandas as pd

from liftwise.project.overlaps import Overlap, overlap_checks
from liftwise.stats.overlap import independence_p, interaction_p
from tests.helpers import check


def test_tests_that_share_a_hash_are_not_trusted(team):
    is_new = team.exposures.query("flag == 'checkout'").variant.to_numpy() == "new"
    team.expose("copy", 11, is_new ^ (team.rng.random(len(is_new)) < 0.2))
    team.expose("later", 35, is_new)
    team.plan("copy")
    team.plan("later")
    team.save()
    lines = team.update()
    assert [lines[name].failed_checks for name in ("checkout", "copy", "later")] == [
        ("independence",),
        ("independence",),
        (),
    ]
    assert (lines["copy"].decision, lines["copy"].lift) == ("untrustworthy", None)


def test_a_rival_that_arrives_late_is_checked_and_its_purge_undoes_nothing(team):
    is_new = team.exposures.query("flag == 'checkout'").variant.to_numpy() == "new"
    assert team.update()["checkout"].decision == "ship"
    own = team.exposures
    for arms, decision in ((is_new[::-1], "ship"), (is_new, "untrustworthy")):
        team.exposures, team.rng = own, np.random.default_rng(1)
        team.expose("late", 11, arms)
        team.save()
        assert team.update()["checkout"].decision == decision
        assert check(team.overview.test("checkout"), "independence")
    for kept in (team.exposures.iloc[-5:], own.iloc[:0]):
        team.exposures = pd.concat([own, kept])
        team.save()
        assert team.update()["checkout"].decision == "untrustworthy"
        assert len(team.results("checkout")) == 3


def test_an_effect_that_needs_another_tests_arm_is_an_interaction(team):
    team.expose("idle", 10)
    team.expose("prices", 8)
    team.events.loc[team.reached("checkout") & team.reached("prices"), "amount"] *= 2
    team.save()
    team.update()
    readout = team.overview.test("checkout")
    assert check(readout, "independence").status == "pass"
    assert check(readout, "interaction").status == "warn"
    assert 'arm in "prices". The' in check(readout, "interaction").message


def test_both_checks_are_corrected_for_the_number_of_pairs():
    found = [Overlap("other", 1000, independence_p=1e-4, interaction_p=0.01)]
    assert [check.status for check in overlap_checks(found, 2, 0.05)] == ["fail", "warn"]
    assert [check.status for check in overlap_checks(found, 20, 0.05)] == ["pass", "pass"]


def test_ramps_that_rise_together_are_no_dependence():
    early, late = np.outer([900, 100], [9, 1]), np.outer([500, 500], [5, 5])
    assert independence_p(np.stack([early, late], axis=1)) > 0.99
    assert independence_p((early + late)[:, None]) < 1e-9


def test_effects_that_add_or_multiply_are_no_interaction():
    def p(means):
        n, means = np.full((2, 1, 2), 1e4), np.reshape(means, (2, 1, 2))
        return interaction_p(n, n * means, n, n * (means**2 + 1), n * means, n)

    assert p([10, 12, 20, 22]) > 0.99
    assert p([10, 12, 20, 24]) > 0.99
    assert p([10, 12, 20, 20]) < 1e-9


def test_a_test_read_from_an_extract_of_the_log_is_no_rival_of_itself(team):
    extract = team.exposures.query("flag == 'checkout'").drop(columns="flag")
    extract.to_parquet(team.folder / "extract.parquet")
    team.plan("checkout", 'data = "extract.parquet"')
    team.plan("banner")
    assert team.update()["checkout"].decision == "ship"


def test_a_rivals_rows_without_an_arm_are_no_arm_of_it(team):
    is_new = team.exposures.query("flag == 'checkout'").variant.to_numpy() == "new"
    team.expose("prices", 11)
    is_blank = np.zeros(len(team.exposures), bool)
    is_blank[-len(is_new) :: 2] = is_new[::2]
    team.exposures = team.exposures.assign(variant=team.exposures.variant.mask(is_blank))
    team.save()
    team.update()
    assert check(team.overview.test("checkout"), "independence").status == "pass"
