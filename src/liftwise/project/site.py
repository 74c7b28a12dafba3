"""Writes a project's static site. A page whose test has nothing new is not drawn again."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from liftwise import runs
from liftwise.errors import InputError
from liftwise.io.paths import expanded
from liftwise.io.writing import OVERWRITE, File, target_of, write_text
from liftwise.project.checksums import digest
from liftwise.project.overview import Overview, require_outside, with_result
from liftwise.render import progress, site
from liftwise.render.page import report_content
from liftwise.results import plain, view
from liftwise.results.update import TestLine
from liftwise.version import __version__

#: What a page is called, what it is made from, and the function that makes its content.
Page = tuple[str, object, Callable[[], Markup]]
_STAMP = re.compile(rb'<meta name="generator" content="liftwise (\w+)">')


def write_site(overview: Overview, path: File, *, overwrite: bool = False) -> None:
    overview = overview.whole()
    folder, pages = expanded(path), dict(_pages(overview))
    for name in pages:
        require_outside(overview.result.spec.folder, folder / name)
        if target_of(folder / name) != target_of(folder) / name:
            raise InputError(f"Cannot write {folder / name}: a link leads it to another place.")
        if (folder / name).exists() and not (overwrite or _stamp(folder / name)):
            raise InputError(
                f"Cannot write {folder / name}: it is not a page that liftwise wrote. "
                f"To replace it, add {OVERWRITE}."
            )
    try:
        (folder / "tests").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write the site to {path}: {error.strerror}.") from error
    with progress.showing("Drawing the site"):
        for name, (title, made_from, content) in pages.items():
            stamp = digest([__version__, overview.result.project, plain(view(made_from))])
            if _stamp(folder / name) != stamp:
                runs.step(f"Drawing {name}")
                page = site.page(overview.result.project, name, title, content(), stamp)
                write_text(folder / name, page)
    for old in (folder / "tests").glob("*.html"):
        if f"tests/{old.name}" not in pages and _stamp(old):
            old.unlink()


def _pages(overview: Overview) -> Iterator[tuple[str, Page]]:
    result = overview.result
    yield (
        "index.html",
        ("Tests", (result.details, result.checks), partial(site.index, result, _link)),
    )
    yield "metrics.html", ("Metrics", result.metrics, partial(site.metrics, result, _link))
    review = overview.review()
    yield "review.html", ("Review", review and review.details, partial(review_content, overview))
    for line in result.tests:
        files = tuple(stored.path.name for stored in overview.history(line.test))
        made_from = {**vars(line), "was_computed": None, "files": files}
        yield (
            f"tests/{line.test}.html",
            (line.test, made_from, partial(test_content, overview, line)),
        )


def _link(test: str) -> str:
    return f"tests/{quote(test, safe='')}.html"


def test_content(overview: Overview, line: TestLine) -> Markup:
    """A test's report, and a line for each of its stored results."""
    history = [
        (with_result(TestLine(test=line.test, state=stored.entry.state), stored), stored.result)
        for stored in overview.history(line.test)
    ]
    report = None
    if line.file:
        result = overview.test(line.test).result
        # For a test that is running blind, its verb's command would show what is held back.
        report = report_content(result, can_repeat=line.state == "finished" or bool(result.effects))
    return site.test(line, report, history)


def review_content(overview: Overview) -> Markup:
    review = overview.review()
    return report_content(review.result) if review else site.no_review()


def _stamp(path: Path) -> str | None:
    """None unless the file is one of our pages."""
    with suppress(OSError), path.open("rb") as file:
        if stamp := _STAMP.search(file.read(1024)):
            return stamp[1].decode()
    return None
