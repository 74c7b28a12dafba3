"""A given folder that is a project."""

import re

import pytest

import liftwise as lw
from tests.web.client import Site, Workspace, text_of, users_csv

PLAN = "data = '{}'\narm = 'arm'\nmetrics = ['y']\n"


@pytest.fixture
def site(folder):
    (folder / "tests").mkdir()
    (folder / "liftwise.toml").write_text("format = 1\n")
    (folder / "users.csv").write_text(users_csv())
    (folder / "tests/one click.toml").write_text(PLAN.format("users.csv") + "description = '<i>'")
    with Workspace(folder) as workspace:
        yield Site(workspace)


def listed(page):
    return re.findall(r'data-state="(\w+)".*?<a [^>]*>(.*?)<', page.text, re.DOTALL)


def test_update_stores_results_and_the_list_follows_the_files(site, folder):
    assert "/projects/own/tests" in site.get("/").text
    assert listed(site.get("/projects/own/tests")) == [("planned", "one click")]
    page = site.post("/projects/own/update")
    assert listed(page) == [("finished", "one click")]
    assert "&lt;i&gt;" in page.text
    expected = lw.ab(folder / "users.csv", arm="arm", metrics="y").verdict.reason
    assert text_of(site.get("/projects/own/tests/one click"), 'class="reason"') == expected
    assert ".json" not in site.get("/").text

    (folder / "tests/banner.toml").write_text("not toml")
    assert listed(site.get("/projects/own/tests", state="error")) == [("error", "banner")]
    assert listed(site.get("/projects/own/tests", search="Click")) == [("finished", "one click")]
    assert site.get("/projects/own/tests/..%2Fliftwise").status_code == 404


@pytest.mark.parametrize("data", ["../../private.csv", "{}", "{}*", "link.csv", "lin*.csv"])
def test_update_reads_nothing_outside_the_folder(site, folder, data):
    (private := folder.parent / "private.csv").write_text(users_csv())
    (folder / "link.csv").symlink_to(private)
    (folder / "tests/one click.toml").write_text(PLAN.format(data.format(private)))
    page = site.post("/projects/own/update")
    assert "Not updated. Its data are outside the folder" in page.text
    assert not list(folder.glob("results/*/*.json"))


def test_update_calls_no_database_and_the_stored_result_stands(site, folder, monkeypatch):
    site.post("/projects/own/update")
    monkeypatch.setenv("LIFTWISE_DB", "unknown://")
    (folder / "liftwise.toml").write_text("[defaults]\ndb = 'unknown://'\n")
    page = site.post("/projects/own/update")
    assert "Not updated. Its data are in a database" in page.text
    assert listed(page) == [("finished", "one click")]


def test_a_plan_that_is_a_link_out_of_the_folder_is_not_read(site, folder):
    (private := folder.parent / "private.toml").write_text("description = 'confidential'")
    (folder / "tests/link.toml").symlink_to(private)
    page = site.get("/projects/own/tests")
    assert "leads outside the folder" in page.text
    assert "confidential" not in page.text


def test_a_broken_settings_file_is_named(site, folder):
    (folder / "liftwise.toml").write_text("[defaults]\nwindw = '7d'\n")
    assert 'Did you mean "window"' in text_of(site.get("/projects/own/tests"), 'class="lead"')
