"""A project whose logs are on a server."""

import pytest
from pytest import approx

from tests.project.team import Team, day

pytestmark = pytest.mark.engines


def on_server(team, put):
    """Its connection, URL or session."""
    tables = {"assignments": put(team.exposures), "events": put(team.events)}
    if frame := next((table for table in tables.values() if hasattr(table, "sparkSession")), None):
        for name, table in tables.items():
            table.createOrReplaceTempView(name)
    names = {name: name if frame else table.text for name, table in tables.items()}
    settings = team.folder / "liftwise.toml"
    lines = settings.read_text().splitlines()
    lines[2:4] = f'data = "{names["assignments"]}"', f'events = "{names["events"]}"'
    settings.write_text("\n".join(lines))
    return frame.sparkSession if frame else tables["events"].database


def test_a_table_of_several_tests_is_read_up_to_until(put, tmp_path):
    team = Team(tmp_path / "team")
    team.exposures["y"] = team.rng.normal(9, 1, len(team.exposures))
    team.plan("checkout", f'events = false\nmetrics = ["y"]\nuntil = {day(14).date()}')
    db = on_server(team, put)
    own = team.exposures[(team.exposures.flag == "checkout") & (team.exposures.ts < day(14))]
    means = own.groupby("variant").y.mean()
    line = team.update(db=db)["checkout"]
    assert line.lift == approx(means["new"] / means["control"] - 1), line.reason
    assert not team.update(db=db)["checkout"].was_computed


def test_an_update(put, tmp_path):
    team = Team(tmp_path / "team")
    team.expose("idle", 12)
    team.plan("banner")
    users = put(team.exposures[["user_id"]].drop_duplicates().assign(country="DE"))
    if is_frame := hasattr(users, "sparkSession"):
        users.createOrReplaceTempView("users")
    team.plan("checkout", f'attributes = "{"users" if is_frame else users.text}"')
    db = on_server(team, put)
    lines, means = team.update(db=db), team.spent("checkout")
    assert [line.state for line in lines.values()] == ["running", "finished"], team.overview
    assert lines["checkout"].lift == approx(means["new"] / means["control"] - 1)
    passed = [
        check.name for check in team.overview.test("checkout").checks if check.status == "pass"
    ]
    assert {"independence", "interaction"} <= set(passed)
    assert team.overview.result.unplanned == ("idle",)
    assert not team.update(db=db)["checkout"].was_computed
    stored = "".join(path.read_text() for path in team.folder.glob("results/*/*"))
    assert not (isinstance(db, str) and db.count(":") > 2 and db in stored)
