"""The pages of a project. Each is content without a shell, so that a server can show it too."""

from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from liftwise import wording
from liftwise.render.blocks import TextTable
from liftwise.render.page import environment
from liftwise.render.views.update import days_left, decision, lift, remarks
from liftwise.results import Result
from liftwise.results.update import TestLine, UpdateResult
from liftwise.specs.spelling import fingerprint

#: From a test's name to the address of its page.
Link = Callable[[str], str]
_SECTIONS = {"index.html": "Tests", "metrics.html": "Metrics", "review.html": "Review"}


def page(project: str, name: str, title: str, content: Markup, stamp: str) -> str:
    """A whole page of the static site. `name` is its path there."""
    return environment().get_template("site.html").render(
        project=project,
        name=name,
        title=title,
        content=content,
        stamp=stamp,
        root="../" * name.count("/"),
        sections=_SECTIONS,
    )  # fmt: skip


def index(result: UpdateResult, link: Link) -> Markup:
    return _part("index", result, link, remarks(result))


def listing(lines: Sequence[TestLine], link: Link) -> Markup:
    return _part("tests", lines, link)


def concerns(result: UpdateResult) -> Markup:
    return _part("concerns", result, remarks(result))


def metrics(result: UpdateResult, link: Link) -> Markup:
    return _part("metrics", result, link)


def test(line: TestLine, report: Markup | None, past: Sequence[tuple[TestLine, Result]]) -> Markup:
    lines = [dated for dated, _ in past[::-1]]
    history: dict[str, list[str]] = {
        "Data to": [dated.date or "" for dated in lines],
        "State": [dated.state for dated in lines],
        "Decision": list(map(decision, lines)),
        "Units": [f"{dated.units:,}" if dated.units else "" for dated in lines],
        "Lift": [lift(dated.lift) for dated in lines],
        "Interval": [wording.lifts(dated.lift_set) if dated.lift_set else "" for dated in lines],
        "Plan": [fingerprint(result.spec)[:6] for _, result in past[::-1]],
    }
    return _part("test", line, report, TextTable.of(history, labels=3))


def no_review() -> Markup:
    return _part("no_review")


def _part(name: str, *arguments: Any) -> Markup:
    words = {"decision": decision, "lift": lift, "days_left": days_left, "wording": wording}
    macros = environment().get_template("project.html").make_module(words)
    return Markup(getattr(macros, name)(*arguments))
