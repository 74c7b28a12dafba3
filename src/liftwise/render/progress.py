"""Shows a person who is waiting which step of a run is taking long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from liftwise.runs import Run, current_run, step

#: Seconds that a run lasts before its steps are shown.
PATIENCE = 1.0


@contextmanager
def showing(first_step: str) -> Iterator[None]:
    """Start a run that shows its steps, unless the caller has one of its own."""
    if current_run():
        step(first_step)
        yield
        return
    with Run() as run, watched(run):
        step(first_step)
        yield


@contextmanager
def watched(run: Run) -> Iterator[None]:
    """Show the run's step on standard error if that is a terminal, or in a notebook's widget."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel") and find_spec("ipywidgets")
    if not (is_notebook or (sys.stderr and sys.stderr.isatty())):
        yield
        return
    finished = threading.Event()
    watcher = threading.Timer(PATIENCE, _show, (run, finished))
    watcher.start()
    try:
        yield
    finally:
        watcher.cancel()
        finished.set()
        watcher.join()


def _show(run: Run, finished: threading.Event) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from liftwise.wording import printable

    def line() -> Text:
        seconds = int(time.monotonic() - run.step_began)
        return Text(f"{printable(run.step)}... {seconds} s", no_wrap=True, overflow="ellipsis")

    console = Console(stderr=True)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False):
        finished.wait()
