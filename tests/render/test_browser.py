"""Each kind of report, as Chromium shows it on a phone."""

import pytest

from tests.render.readouts import HOSTILE, HOSTILE_ARM, MAKERS, readout

SCROLLING = """[document.documentElement, ...document.querySelectorAll('.grid, pre')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"""
# Chart labels that leave the screen, are too small to read, or lie on another label.
ILLEGIBLE = """[...document.querySelectorAll('svg')].flatMap(chart => {
    const labels = [...chart.querySelectorAll('text')].map(e => [e, e.getBoundingClientRect()]);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
    return labels.filter(([e, box]) => box.left < 0 || box.right > innerWidth || box.height < 9
        || labels.some(([other, its]) => other !== e && overlap(box, its)))
        .map(([e]) => e.textContent);
})"""


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """Opens a report, and requires that it loads nothing else and raises no complaint."""
    page, events = browser.new_page(viewport={"width": 390, "height": 844}), []
    page.on("request", lambda request: events.append(request.url))
    for complaint in ("console", "pageerror", "dialog"):
        page.on(complaint, lambda event: events.append(str(event)))

    def opened(name):
        path = tmp_path_factory.mktemp("report") / "report.html"
        readout(name).report(path)
        assert path.stat().st_size < 1_000_000
        events.clear()
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        return page

    return opened


@pytest.mark.parametrize("name", MAKERS)
def test_a_report_fits_a_phone_and_leads_with_the_verdict(visit, name):
    page = visit(name)
    assert page.evaluate(SCROLLING) == []
    assert page.evaluate(ILLEGIBLE) == []
    assert page.locator("script, img, link, iframe, object").count() == 0
    reason = page.locator(".reason")
    assert reason.text_content() == readout(name).verdict.reason
    assert sum(reason.bounding_box()[key] for key in ("y", "height")) < 500
    assert page.locator("figcaption:not(:empty)").count() == page.locator("svg").count()
    assert page.locator("#repeat pre").text_content() == readout(name).to_dict()["command"]


def test_names_stay_text_in_tables_and_charts(visit):
    page = visit("hostile")
    assert set(page.locator("td").all_text_contents()) >= set(HOSTILE)
    assert set(page.locator("svg text").all_text_contents()) >= {*HOSTILE, f"Mean in {HOSTILE_ARM}"}


def test_a_notebook_shows_the_table_with_names_as_text(browser):
    page = browser.new_page()
    page.set_content(readout("hostile")._repr_html_())
    assert set(page.locator("td").all_text_contents()) >= set(HOSTILE)
    assert page.locator("script, img").count() == 0
