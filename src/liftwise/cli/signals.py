"""Turns the signals that end a command into an exit that tidies up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
    if hasattr(signal, name)
]


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Left to itself, Python dies at SIGTERM with its temporary copies of the data in place."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # What the caller ignores, as nohup does, stays ignored.
    heard = [number for number in _ENDINGS if signal.getsignal(number) != signal.SIG_IGN]

    def leave(number: int, _: object) -> None:
        earlier.clear()
        for ending in heard:  # a second signal would cut the tidying short
            signal.signal(ending, signal.SIG_IGN)
        raise SystemExit(128 + number)

    earlier = {number: signal.getsignal(number) for number in heard}
    try:
        for number in heard:
            signal.signal(number, leave)
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
