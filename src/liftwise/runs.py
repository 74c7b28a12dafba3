"""A run: one piece of work, with its own progress and its own way to be cancelled.

Work finds its run through a context variable, so runs on different threads do not meet.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_RETRY_SECONDS = 0.02


class CancelledError(Exception):
    """Raised in the work of a run that was cancelled."""


class Run:
    """Use it around the work, as `with Run() as run:`. Any thread may watch or cancel it."""

    def __init__(self) -> None:
        #: What is being done, and since when on the monotonic clock.
        self.step, self.step_began = "Starting", time.monotonic()
        self.is_cancelled = False
        self.stop_query: Callable[[], object] | None = None

    def cancel(self) -> None:
        """Stop the running query. The work raises CancelledError there, or at its next step."""
        self.is_cancelled = True
        # A query that is only just starting does not hear the first call.
        while stop_query := self.stop_query:
            stop_query()
            time.sleep(_RETRY_SECONDS)

    def __enter__(self) -> "Run":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Run | None] = ContextVar("run", default=None)


def current_run() -> Run | None:
    return _current.get()


def step(description: str) -> None:
    """Say what is about to be done, such as "Reading orders.csv"."""
    if run := current_run():
        run.step, run.step_began = description, time.monotonic()
    stop_if_cancelled()


def stop_if_cancelled() -> None:
    if (run := current_run()) and run.is_cancelled:
        raise CancelledError


@contextmanager
def stoppable(stop_query: Callable[[], object]) -> Iterator[None]:
    """Around a wait for an engine. `stop_query` ends it from another thread."""
    run = current_run() or Run()
    run.stop_query = stop_query
    try:
        stop_if_cancelled()
        yield
    finally:
        run.stop_query = None
        stop_if_cancelled()  # in place of whatever the engine raises on being stopped
