"""A plan reaches only a server that its user named. No test here opens a connection."""

import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import liftwise as lw
from liftwise.cli import main
from liftwise.io.session import Session
from liftwise.sql.engines.user_queries import as_select
from tests.helpers import users

URL = "postgresql://ana@127.0.0.1/shop"
MINE = "postgresql://ana:secret@127.0.0.1/shop"


@pytest.fixture(autouse=True)
def called(tmp_path, monkeypatch):
    """The URLs that would have been connected to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LIFTWISE_DB", raising=False)
    urls = []

    def open_table(session, database, *_, **__):
        urls.append(database)
        raise lw.InputError("The server was called.")

    monkeypatch.setattr(Session, "_open_table", open_table)
    return urls


def plan(db=None, data="users", path="plan.toml"):
    text = f'verb = "ab"\ndata = "{data}"\narm = "arm"\nmetrics = ["y"]\n'
    Path(path).write_text(text + (f'db = "{db}"' if db else ""))
    return path


def run(arguments):
    return CliRunner().invoke(main, ["run", *shlex.split(arguments)], catch_exceptions=False)


@pytest.mark.parametrize("named", ["", URL])
@pytest.mark.parametrize(
    "db",
    [
        URL.replace("shop", "other"),
        URL.replace(".1/", ".1:5433/"),
        f"{URL}?hostaddr=127.0.0.2",
        f"{URL}?host=127.0.0.2",
        f"{URL}?sslmode=disable",
        "sc://127.0.0.1",
    ],
)
def test_a_server_that_the_user_did_not_name_is_not_called(db, named, called, monkeypatch):
    monkeypatch.setenv("LIFTWISE_DB", named)
    assert "--db" in run(plan(db)).stderr
    with pytest.raises(lw.InputError, match="LIFTWISE_DB"):
        lw.run(plan(db), "other_table")
    assert not called


def test_the_refusal_points_out_a_hidden_address():
    assert "setting hostaddr=127.0.0.2 decides" in run(plan(f"{URL}?hostaddr=127.0.0.2")).stderr


@pytest.mark.parametrize("setting", ["", "?sslkeylogfile=keys", "?host%61ddr=127.0.0.2"])
def test_the_url_that_is_called_is_the_users_own(setting, called, monkeypatch):
    run(f"{plan(URL + setting)} --db {MINE}")
    monkeypatch.setenv("LIFTWISE_DB", f"sc://127.0.0.1 {MINE}")
    run(plan(URL + setting))
    assert called == [MINE, MINE]


def test_a_plan_on_a_frame_needs_no_server():
    assert lw.run(plan(URL), users(200)).effects[0].metric == "y"


@pytest.mark.parametrize("dialect", ["postgres", "spark"])
def test_a_recursive_query_is_refused(dialect):
    endless = "with recursive r as (select 1 as n union all select n from r) select * from r"
    with pytest.raises(lw.InputError, match="recursive"):
        as_select(f"select * from ({endless}) t", dialect, is_trusted=False)


@pytest.mark.parametrize("data", ["users.csv", "u*.csv", "~/test [2]/users.csv"])
def test_a_plan_finds_its_files(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("test [2]").mkdir()
    users(200).to_csv("test [2]/users.csv", index=False)
    assert sum(lw.run(plan(data=data, path="test [2]/plan.toml")).result.units.values()) == 200
