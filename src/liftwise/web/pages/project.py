"""A project's tests, metrics and review: the static site's pages, with filters and an update."""

from functools import partial
from typing import Any

from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from liftwise import wording
from liftwise.render import site
from liftwise.results.update import TestLine
from liftwise.web.pages import refusal, start, work, workspace
from liftwise.web.projects import OpenProject

pages = Blueprint("project", __name__, url_prefix="/projects/<key>")

#: Each filter's values, with their names on the page.
_FILTERS = {
    "state": {
        "running": "Running",
        "finished": "Finished",
        "planned": "Planned",
        "error": "Not read",
    },
    "decision": {
        name: name.capitalize() for name in ("ship", "reject", "inconclusive", "untrustworthy")
    },
}


@pages.get("/tests")
def tests(key: str) -> ResponseReturnValue:
    result = _project(key).overview().result
    lines = list(filter(_is_wanted, result.tests))
    return _page(
        "project_tests.html",
        key,
        title="Tests",
        result=result,
        filters=_FILTERS,
        shown=len(lines),
        listing=site.listing(lines, partial(_link, key)),
        concerns=site.concerns(result),
    )


@pages.get("/tests/<name>")
def test(key: str, name: str) -> ResponseReturnValue:
    from liftwise.project.site import test_content

    overview = _project(key).overview()
    line = next((line for line in overview.result.tests if line.test == name), None) or abort(404)
    return _page(
        "project_test.html", key, title=name, line=line, content=test_content(overview, line)
    )


@pages.get("/tests/<name>/<any('report.html', 'effects.csv'):file>")
def download(key: str, name: str, file: str) -> ResponseReturnValue:
    return work.attachment(_project(key).overview().test(name), file)


@pages.get("/metrics")
def metrics(key: str) -> ResponseReturnValue:
    content = site.metrics(_project(key).overview().result, partial(_link, key))
    return _page("project_page.html", key, title="Metrics", content=content)


@pages.get("/review")
def review(key: str) -> ResponseReturnValue:
    from liftwise.project.site import review_content

    content = review_content(_project(key).overview())
    return _page("project_page.html", key, title="Review", content=content)


@pages.post("/update")
def update(key: str) -> ResponseReturnValue:
    index = url_for(".tests", key=key)
    return start("Updating the tests", _project(key).update, index, f"{index}&updated=1")


def _project(key: str) -> OpenProject:
    return workspace().projects.get(key) or abort(404)


def _link(key: str, name: str) -> str:
    return url_for(".test", key=key, name=name)


def _page(template: str, key: str, **parts: Any) -> ResponseReturnValue:
    return render_template(template, key=key, project=_project(key), refusal=refusal(), **parts)


def _is_wanted(line: TestLine) -> bool:
    text = _plain(f"{line.test} {line.description} {line.metric or ''}")
    has_words = all(word in text for word in _plain(request.args.get("search", "")).split())
    chosen = {name: value for name in _FILTERS if (value := request.args.get(name))}
    return has_words and all(getattr(line, name) == value for name, value in chosen.items())


def _plain(text: str) -> str:
    return wording.folded(text).replace("_", " ")
