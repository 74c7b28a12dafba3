"""The real command, and a real browser on the link that it prints."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    link: str
    #: Its TMPDIR.
    scratch: Path

    @property
    def origin(self):
        return self.link.partition("/?")[0]


@contextmanager
def serving(scratch, *arguments, **settings):
    command = [sys.executable, "-m", "liftwise", "serve", *map(str, arguments)]
    settings = {**os.environ, "TMPDIR": str(scratch), **settings}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as process:
        try:
            yield Server(process, process.stdout.readline().strip(), scratch)
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("scratch"), "--no-browser") as running:
        yield running


@pytest.fixture
def page(browser, server):
    """On the first screen. The test fails if the page calls another host, or has a complaint."""
    page, requests, complaints = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    for complaint in ("console", "pageerror", "dialog"):
        page.on(complaint, lambda event: complaints.append(str(event)))
    page.goto(server.link)
    yield page
    page.close()
    assert [url for url in requests if not url.startswith(server.origin + "/")] == []
    assert complaints == []


_FAULTS = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const ids = all("[id]:not(svg *)").map((element) => element.id);
    const isNamed = (box) => box.labels.length || box.ariaLabel || box.ariaLabelledByElements;
    return [
        ...(document.documentElement.scrollWidth > innerWidth ? ["it scrolls sideways"] : []),
        ...(all("h1").length === 1 ? [] : ["it has not one title"]),
        ...ids.filter((id, place) => ids.indexOf(id) !== place).map((id) => `two of #${id}`),
        ...all("input:not([type=hidden]), select, textarea, progress")
            .filter((box) => !isNamed(box)).map((box) => `no label on ${box.name}`),
        ...all("a, button, summary").filter((control) => !control.textContent.trim())
            .map((control) => `no text in ${control.outerHTML}`),
    ];
}"""


def require_finished(page):
    """The screen fits the narrowest phone, and a screen reader can name all that is on it."""
    size = page.viewport_size
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate(_FAULTS) == []
    page.set_viewport_size(size)
