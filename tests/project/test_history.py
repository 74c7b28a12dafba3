"""Stored results: when they stand, when they are added to, and that none is ever lost."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from liftwise.project.update import last_update
from liftwise.specs.update import UpdateSpec
from tests.helpers import check
from tests.project.team import USERS, day

FIRST = "2026-04-29.json"


def test_a_finished_test_is_computed_again_only_if_it_could_differ(team):
    def is_computed(**options):
        team.save()
        return team.update(**options)["checkout"].was_computed

    team.exposures.iloc[0, team.exposures.columns.get_loc("ts")] = day(9000)  # a wrong clock
    assert is_computed()
    team.events = team.events.sample(frac=1, random_state=0).assign(page="other")
    team.events.loc[team.events.ts > day(40), "amount"] = 1.0
    team.expose("another", 45)
    team.settle('"count(*)"', '"count(amount)"')
    assert not is_computed()
    assert is_computed(force=True)
    assert len(team.results("checkout")) == 1

    team.events.loc[team.reached("checkout") & (team.events.ts < day(20)), "amount"] += 1
    assert is_computed()
    team.exposures = team.exposures[1:]
    means = team.spent("checkout")
    assert team.overview.test("checkout").effects[0].estimate == approx(means.diff()["new"])
    assert team.results("checkout") == [FIRST, "2026-04-29_2.json"]


def test_only_its_own_units_attributes_have_a_test_computed_again(team):
    def is_computed(users):
        users.to_parquet(team.folder / "users.parquet")
        return team.update()["checkout"].was_computed

    team.plan("checkout", 'attributes = "users.parquet"\nsegments = ["country"]')
    users = pd.DataFrame({"user_id": range(2 * USERS), "country": ["DE", "FR"] * USERS})
    assert is_computed(users[:USERS])
    assert not is_computed(users)
    users.loc[0, "country"] = "FR"
    assert is_computed(users)


def test_a_changed_plan_or_metric_is_reported_even_once_it_is_changed_back(team):
    team.update()
    team.settle('"sum(amount)"', '"max(amount)"')
    team.plan("checkout", 'window = "5d"')
    team.update()
    message = check(team.overview.test("checkout"), "plan_changed").message
    assert 'window went from "7d" to "5d"' in message
    assert 'lost "revenue=sum(amount)" and gained "revenue=max(amount)"' in message
    team.settle('"max(amount)"', '"sum(amount)"')
    team.plan("checkout")
    assert "plan_changed" in team.update()["checkout"].warnings


def purge(team, start):
    team.events = team.events[team.events.ts >= day(start)]
    team.exposures = team.exposures[team.exposures.ts >= day(start)]
    team.save()


def test_a_result_outlives_the_logs_that_it_came_from(team):
    lift = team.update()["checkout"].lift
    for start in (0.5, 5, 9.5, 10.5, 14, 40):
        purge(team, start)
        line = team.update()["checkout"]
        assert (line.lift, line.was_computed, bool(line.remark)) == (lift, False, start > 9)


def test_a_purged_result_stands_through_a_merge_a_new_plan_and_force_until_it_is_named(team):
    lift = team.update()["checkout"].lift
    purge(team, 14)
    (team.folder / "results/checkout/current.txt").write_text("<<<<<<< HEAD")
    team.plan("checkout", 'window = "5d"')
    assert team.update(force=True)["checkout"].lift == lift
    assert "still that of the old" in check(team.overview.test("checkout"), "plan_changed").message
    assert team.update(force=True, tests="checkout")["checkout"].units == len(
        team.exposures.query("flag == 'checkout'")
    )


def test_a_correction_that_moves_the_first_row_of_a_log_is_no_purge(team):
    team.exposures.iloc[:3, team.exposures.columns.get_loc("ts")] = day(2)
    team.save()
    team.update()
    team.exposures = team.exposures[3:]  # the testers
    team.save()
    assert team.update()["checkout"].units == USERS - 3
    team.exposures = team.exposures.assign(ts=team.exposures.ts + timedelta(hours=5))
    team.save()
    means = team.spent("checkout")
    assert team.update()["checkout"].lift == approx(means["new"] / means["control"] - 1)


def test_changes_that_cannot_sway_a_result_raise_no_alarm(team):
    team.update(until=day(12).date())
    (team.folder / "events.parquet").rename(team.folder / "moved.parquet")
    team.settle("events.parquet", "moved.parquet")
    team.settle("sum(amount)", "sum( amount )")
    team.plan("checkout", f'window = "1w"\nuntil = {day(30).date()}')
    assert team.update()["checkout"].warnings == ()
    passed = check(team.overview.test("checkout"), "plan_changed").message
    assert ("until went" in passed, "window" in passed, "metrics" in passed) == (True, False, False)
    team.plan("checkout", f"until = {day(24).date()}")
    assert team.update()["checkout"].warnings == ("plan_changed",)


def test_a_damaged_result_is_named_and_left_as_it_is(team):
    lift = team.update()["checkout"].lift
    path = team.folder / "results/checkout" / FIRST
    path.write_text(torn := path.read_text()[:500])
    assert team.update()["checkout"].lift == approx(lift)
    assert team.overview.result.damaged == (f"results/checkout/{FIRST}",)
    assert (path.read_text(), len(team.results("checkout"))) == (torn, 2)


def test_updates_at_the_same_time_store_one_whole_result(team):
    with ThreadPoolExecutor(3) as pool:
        overviews = list(pool.map(lw.update, [team.folder] * 3))
    assert {overview.result.tests[0].decision for overview in overviews} == {"ship"}
    names = sorted(path.name for path in (team.folder / "results/checkout").iterdir())
    assert names == [FIRST, "current.txt"]


def test_a_clone_elsewhere_has_the_same_results_and_no_paths_or_units(team, tmp_path):
    team.exposures["user_id"] += 7_654_000
    team.events["user_id"] += 7_654_000
    team.save()
    team.update()
    text = (team.folder / "results/checkout" / FIRST).read_text()
    assert str(tmp_path) not in text
    assert not any(f"{user}" in text for user in range(7_654_000, 7_655_500))
    clone = shutil.copytree(team.folder, tmp_path / "clone [1]")
    assert not lw.update(clone).result.tests[0].was_computed


def test_results_cannot_be_led_outside_the_folder(team, tmp_path):
    (team.folder / "results").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (team.folder / "results/checkout").symlink_to(outside)
    assert "leads outside the project" in team.update()["checkout"].reason
    assert not list(outside.iterdir())


def test_no_link_in_the_cache_or_the_site_is_written_through(team, tmp_path):
    for name in ("results/.cache/.gitignore", "site/index.html"):
        (team.folder / name).parent.mkdir(parents=True)
        (team.folder / name).symlink_to(tmp_path / "outside")
    team.plan("checkout", 'experiment = "none yet"')
    team.update()
    with pytest.raises(lw.InputError, match="a link leads it"):
        team.overview.report(team.folder / "site")
    assert not (tmp_path / "outside").exists()


def test_a_project_of_format_1_opens():
    """The figures follow by hand from its table: means of 11 and 16."""
    overview = last_update(UpdateSpec(str(Path(__file__).parent / "format_1")))
    (line,) = overview.result.tests
    assert (line.state, line.decision, line.lift) == ("finished", "ship", approx(5 / 11))
    assert overview.result.metrics[0].guardrail == 0.02
    assert overview.result.metrics[0].tests == ("mail",)
    assert overview.history("mail")[0].entry.plan["metrics"] == ["revenue=spend"]


def test_a_project_of_format_1_needs_no_computing_again(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "kept")
    (line,) = lw.update(folder).result.tests
    assert (line.was_computed, line.warnings) == (False, ())
