"""What `took` adds to an effect of `ab`."""

from dataclasses import dataclass

from liftwise.results import Interval


@dataclass(frozen=True, kw_only=True)
class Adopters:
    """The effect on those who took the change up because of their arm, in the metric's units."""

    #: The share of the control that took it up, and how much higher it is in this arm.
    control_uptake: float | None = None
    added_uptake: float | None = None
    estimate: float | None = None
    se: float | None = None
    #: The least interval that holds Fieller's `set`, which may be two rays.
    ci: Interval | None = None
    set: tuple[Interval, ...] | None = None
    #: Corrected for the number of arms.
    ci_adjusted: Interval | None = None
    note: str | None = None
