"""Makes Ctrl-C prompt.

Python acts on a signal only between two of its own instructions, and a query is one instruction.
So a second thread hears the signal, and tells the engine to stop.
"""

import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack

#: Seconds that the work gets to unwind by itself.
_GRACE = 0.5
_RETRY = 0.02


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
    """Interrupt the embedded engine that the main thread waits in, and no other thread's."""
    engine = getattr(sys.modules.get("liftwise.data.embedded"), "Embedded", ())
    for frame, _ in walk_stack(sys._current_frames()[threading.main_thread().ident or 0]):
        if isinstance(owner := frame.f_locals.get("self"), engine):
            with suppress(Exception):  # it may be opening or closing
                owner.connection.interrupt()
            return
