"""Makes Ctrl-C prompt.

Python acts on a signal only between two of its own instructions, and a query is one instruction.
So a second thread hears the signal, and tells the engine to stop.
"""

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

#: Seconds that the work gets to unwind by itself.
_GRACE = 0.5
_RETRY = 0.02

#: How to stop each query that the main thread is waiting for, the innermost last.
_stoppers: list[Callable[[], None]] = []


@contextmanager
def stoppable(stop: Callable[[], None]) -> Iterator[None]:
    """Around a query: `stop` may be called from another thread to end it."""
    stoppers = _stoppers if threading.current_thread() is threading.main_thread() else []
    stoppers.append(stop)
    try:
        yield
    finally:
        stoppers.remove(stop)


@contextmanager
def interruptible(give_up: Callable[[], None] | None = None) -> Iterator[None]:
    """Turn Ctrl-C into KeyboardInterrupt at once, or failing that call `give_up` from a thread."""
    heard, finished = threading.Event(), threading.Event()
    with _signals() as pair:
        if pair is None:
            yield
            return
        watcher = threading.Thread(
            target=_watch, args=(pair[0], heard, finished, give_up), daemon=True
        )
        watcher.start()
        try:
            try:
                yield
            finally:
                finished.set()
                pair[1].send(b"\0")
                watcher.join()
        except Exception:
            if heard.is_set():  # each library reports being interrupted as an error of its own
                raise KeyboardInterrupt from None
            raise


@contextmanager
def _signals() -> Iterator[tuple[socket.socket, socket.socket] | None]:
    """A pair whose first end receives each signal's number; None if signals are another's."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield None
        return
    receiver, sender = socket.socketpair()
    with receiver, sender:
        sender.setblocking(False)
        previous = signal.set_wakeup_fd(sender.fileno())
        try:
            if previous != -1:
                signal.set_wakeup_fd(previous)
            yield (receiver, sender) if previous == -1 else None
        finally:
            signal.set_wakeup_fd(previous)


def _watch(
    receiver: socket.socket,
    heard: threading.Event,
    finished: threading.Event,
    give_up: Callable[[], None] | None,
) -> None:
    while (number := receiver.recv(1)) != bytes([signal.SIGINT]):
        if number in (b"\0", b""):
            return
    heard.set()
    deadline = time.monotonic() + _GRACE
    while not finished.is_set():
        _stop_query()
        if not finished.wait(_RETRY) and give_up and time.monotonic() > deadline:
            give_up()


def _stop_query() -> None:
    for stop in _stoppers[-1:]:
        with suppress(Exception):  # the query may be ending by itself
            stop()
