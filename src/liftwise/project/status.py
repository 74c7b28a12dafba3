"""What an update found out about one test."""

from dataclasses import dataclass

from liftwise.io.history import History, Stored
from liftwise.results import Check
from liftwise.results.update import State
from liftwise.specs.project import TestFile


@dataclass
class Status:
    name: str
    state: State = "planned"
    file: TestFile | None = None
    history: History | None = None
    #: Its current result.
    stored: Stored | None = None
    #: Why it has no result, or no new one.
    reason: str = ""
    #: Those that no stored result holds.
    checks: tuple[Check, ...] = ()
    days_left: int | None = None
    was_computed: bool = False
    #: The shared metrics that it uses.
    metrics: tuple[str, ...] = ()

    def take(self, stored: Stored | None) -> None:
        self.stored = stored
        if stored:
            self.state, self.days_left = stored.entry.state, stored.entry.days_left
