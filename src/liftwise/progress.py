"""Long steps announce themselves here. A person who is waiting sees the one that is running."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

#: Seconds that a step runs before it is shown.
PATIENCE = 1.0
_TICK = 0.1
_LONGEST = 32


class _Line:
    """One line that names the running step, and is wiped when the work is over."""

    def __init__(self, stream: TextIO, first_step: str) -> None:
        self.stream, self.shown = stream, ""
        self.finished = threading.Event()
        self.begin(first_step)

    def begin(self, description: str) -> None:
        self.step = description, time.monotonic()

    def watch(self) -> None:
        while not self.finished.wait(_TICK):
            description, start = self.step
            seconds = time.monotonic() - start
            self._show(f"{_brief(description)}... {int(seconds)} s" if seconds >= PATIENCE else "")
        self._show("")

    def _show(self, text: str) -> None:
        if text != self.shown:
            # Spaces, as notebooks know no code to clear a line. A character may be two wide.
            blank = " " * sum(1 if char.isascii() else 2 for char in self.shown)
            self.stream.write(f"\r{blank}\r{text}")
            self.stream.flush()
            self.shown = text


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


def step(description: str) -> None:
    """Say what is about to be done, such as "Reading orders.csv"."""
    if line := _line.get():
        line.begin(description)


@contextmanager
def showing(first_step: str) -> Iterator[None]:
    """Show slow steps on standard error, if that is a terminal or a notebook."""
    stream = sys.stderr
    if not (stream and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))):
        yield
        return
    line = _Line(stream, first_step)
    watcher = threading.Thread(target=line.watch, daemon=True)
    token = _line.set(line)
    watcher.start()
    try:
        yield
    finally:
        _line.reset(token)
        line.finished.set()
        watcher.join()


def _brief(description: str) -> str:
    """Short enough for one line, and free of control characters: it may hold a file's name."""
    text = "".join(char if char.isprintable() else " " for char in description)
    return text[: 2 * _LONGEST if text.isascii() else _LONGEST]
