"""Long work, each piece on a thread of its own, so that pages are served meanwhile."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from liftwise.errors import InputError, refusing_what_cannot_fit
from liftwise.runs import CancelledError, Run

CANCELLED = "Cancelled. Nothing was lost, and you can start it again."
_FAULT = "Something went wrong inside liftwise. Its terminal has the details; please report them."


class Job:
    """`back` is the page that asked for it, and `onward` where to go once it is done."""

    def __init__(self, title: str, work: Callable[[], Any], back: str, onward: str | None) -> None:
        self.title, self.back, self.onward = title, back, onward
        self.run, self.began = Run(), time.monotonic()
        self.outcome: Any = None
        #: Why there is no outcome, with options spelled as in Python.
        self.refusal: str | None = None
        self._ended = threading.Event()
        # As a daemon, so that a library which cannot be stopped does not hold up the exit.
        self.thread = threading.Thread(target=self._do, args=[work], daemon=True)
        self.thread.start()

    def has_ended(self, wait: float = 0) -> bool:
        return self._ended.wait(wait)

    def cancel(self) -> None:
        """It ends at once for whoever waits. The work itself stops at its next query or step."""
        if not self.has_ended():
            self.refusal = CANCELLED
            self._ended.set()
            self.run.cancel()

    def _do(self, work: Callable[[], Any]) -> None:
        try:
            with self.run, refusing_what_cannot_fit():
                self.outcome = work()
        except CancelledError:
            pass
        except InputError as error:
            self.refusal = self.refusal or str(error)
        except Exception:
            logging.getLogger(__name__).exception("A fault in liftwise")
            self.refusal = self.refusal or _FAULT
        finally:
            self._ended.set()
