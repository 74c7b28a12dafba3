"""Long steps announce themselves here; whoever is listening decides what to show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def step(description: str) -> None:
    """Say what is about to be done, such as "Reading orders.csv"."""
    if listener := _listener.get():
        listener(description)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
