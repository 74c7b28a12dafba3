"""The static site."""

import re
from urllib.parse import unquote

import pytest

import liftwise as lw
from tests.project.team import day


def test_every_link_leads_to_a_page_and_users_text_stays_text(team, tmp_path):
    team.plan("a&b #1", 'experiment = "banner"\ndescription = "<script>x</script>"')
    team.plan("torn", "[")
    team.update(until=day(12).date())
    team.update()
    team.overview.report(site := tmp_path / "site")
    pages = {path.resolve(): path.read_text() for path in site.rglob("*.html")}
    assert len(pages) == 6
    for path, text in pages.items():
        assert "<script" not in text
        links = re.findall(r'(?:href|src)="([^"#][^"]*)"', text)
        assert {(path.parent / unquote(link)).resolve() for link in links} <= pages.keys()
    assert "sum(amount)" in pages[site / "metrics.html"]
    running = pages[site / "tests/a&b #1.html"]
    assert "<code>planned_units</code>" in running
    assert "To repeat it" not in running
    history = pages[site / "tests/checkout.html"].partition('id="history"')[2]
    assert re.findall(r">(2026-[\d-]+)<", history) == ["2026-04-29", "2026-03-12"]

    drawn = (site / "tests/checkout.html").stat().st_mtime_ns
    (team.folder / "tests/torn.toml").unlink()
    (site / "tests/notes.html").write_text("mine")
    lw.update(team.folder).report(site)
    assert (site / "tests/checkout.html").stat().st_mtime_ns == drawn
    assert [(site / f"tests/{name}.html").exists() for name in ("torn", "notes")] == [False, True]

    lw.update(team.folder, tests="a&b #1").report(site)
    assert "tests/checkout.html" in (site / "index.html").read_text()
    assert (site / "tests/checkout.html").exists()


def test_a_page_of_someone_elses_is_not_replaced(team, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    team.update(until=day(1).date())
    with pytest.raises(lw.InputError, match="not a page that liftwise wrote"):
        team.overview.report(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
