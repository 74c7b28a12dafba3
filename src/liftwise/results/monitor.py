"""What `planned_units` adds to the result of `ab`."""

from dataclasses import dataclass
from typing import Literal

from liftwise.results import Reading


@dataclass(frozen=True)
class Monitor:
    #: The units that are enrolled, over the number that was planned.
    progress: float
    action: Literal["continue", "stop"]
    #: Until the planned units' windows have closed. Only logs with recent arrivals can tell.
    days_left: int | None
    #: The share of the plan that the deciding metrics have measured. Open windows add nothing to
    #: it, and the lopsided stretches of a ramp little.
    measured: float
    #: While it runs, the chance of a verdict at the planned size.
    chance_to_settle: float | None = None


@dataclass(frozen=True, kw_only=True)
class DateReading(Reading):
    """The primary metric's effect by the end of a UTC day, corrected for looks and arms."""

    metric: str
    arm: str
    date: str
    #: The share of the plan that had been measured.
    measured: float
