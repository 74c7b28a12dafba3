"""Does a command's work on a second thread, so that the first always hears a signal."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from liftwise.render.progress import watched
from liftwise.runs import Run

T = TypeVar("T")

#: Seconds that cancelled work gets to tidy up before the command exits without it.
_GRACE = 0.5


def wait_for(work: Callable[[], T]) -> T:
    run, outcome = Run(), Future[T]()

    def worker() -> None:
        try:
            with run:
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # As a daemon, so that a library which cannot be stopped does not hold up the exit.
    thread = threading.Thread(target=worker, daemon=True)
    try:
        with watched(run):
            thread.start()
            return outcome.result()
    except (KeyboardInterrupt, SystemExit):
        run.cancel()
        if thread.is_alive():
            thread.join(_GRACE)
        raise
