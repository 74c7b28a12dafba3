"""The result of `ab`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from liftwise import wording
from liftwise.results import (
    HIDDEN,
    INLINE,
    OPTIONAL,
    Effect,
    Matrix,
    Reading,
    Result,
)
from liftwise.results.factorial import Factor, Interaction, combinations
from liftwise.results.monitor import DateReading, Monitor
from liftwise.results.uptake import Adopters
from liftwise.specs.ab import AbSpec

GuardrailState = Literal["held", "in doubt", "broken"]


@dataclass(frozen=True)
class Adjustment:
    """How covariates were used: theta times the index's arm difference came off the effect."""

    theta: float
    #: Of the index with the metric.
    correlation: float | None
    #: How many units would be as precise without it.
    equivalent_units: int


@dataclass(frozen=True, kw_only=True)
class CupedReading(Reading):
    """Beside CUPAC, what plain CUPED on the best single covariate gives."""

    method: str
    variance_reduction: float | None


@dataclass(frozen=True)
class Guardrail:
    #: The loss that is tolerated: relative, unless it is in the metric's own units.
    loss: float
    state: GuardrailState
    is_absolute: bool = False

    @property
    def tolerance(self) -> str:
        return f"{self.loss:g}" if self.is_absolute else wording.percent(self.loss)


@dataclass(frozen=True, kw_only=True)
class AbEffect(Effect):
    #: Of (effect, baseline).
    covariance: Matrix
    adjustment: Adjustment | None = field(default=None, metadata=INLINE)
    cuped: CupedReading | None = field(default=None, metadata=OPTIONAL)
    guardrail: Guardrail | None = field(default=None, metadata=OPTIONAL)
    #: In a do-no-harm test, how the primary metric stands against its margin.
    margin: Guardrail | None = field(default=None, metadata=OPTIONAL)
    adopters: Adopters | None = field(default=None, metadata=OPTIONAL)
    #: Under a trigger, the effect over all units, corrected for the number of arms.
    overall: Reading | None = field(default=None, metadata=OPTIONAL)
    #: The two halves of `segment`.
    column: str | None = field(default=None, metadata=OPTIONAL)
    value: str | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class Heterogeneity:
    """The tests that absolute effects, and that lifts, differ between a column's segments."""

    column: str
    metric: str
    arm: str
    p_value: float | None
    lift_p_value: float | None


@dataclass(frozen=True, kw_only=True)
class DayReading(Reading):
    """The unadjusted effect from `day` to `last_day` since exposure, both included."""

    metric: str
    arm: str
    day: int
    last_day: int


@dataclass(frozen=True)
class Timeline:
    """How far a test has got, by its logs. Times are ISO 8601, in UTC."""

    #: The earliest and the latest of the units' first exposures.
    first_exposure: str
    last_exposure: str
    #: The first instant that the data do not cover.
    end: str
    #: The units exposed by then, and those of them whose window has closed.
    exposed: int
    finished: int
    #: From the day it began in earnest to the last day that was measured.
    dates: tuple[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class AbResult(Result):
    spec: AbSpec
    effects: tuple[AbEffect, ...] = ()
    control: str
    #: Units in each arm.
    units: Mapping[str, int]
    primary: str
    lower_is_better: tuple[str, ...]
    #: What each metric means, in words.
    metrics: Mapping[str, str]
    quantiles: tuple[str, ...]
    #: Those that were built from events.
    features: tuple[str, ...]
    segments: tuple[Heterogeneity, ...] = ()
    by_day: tuple[DayReading, ...] = ()
    #: In a factorial test, `effects` are the main effects, and `cells` those of each combination.
    factors: tuple[Factor, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    cells: tuple[AbEffect, ...] = ()
    monitor: Monitor | None = field(default=None, metadata=OPTIONAL)
    by_date: tuple[DateReading, ...] = ()
    timeline: Timeline | None = field(default=None, metadata=OPTIONAL)
    #: Totals of the unit table, by which an export knows that the data are still the same.
    checksums: tuple[float, ...] = field(default=(), metadata=HIDDEN)

    def size(self, arm: str) -> int:
        """The units in an arm, or in all cells that have a factor's level."""
        if arm in self.units:
            return self.units[arm]
        cells = combinations(self.factors)
        return sum(self.units[cell] for cell, arms in cells.items() if arm in arms)

    def control_of(self, arm: str) -> str:
        """What an effect's arm was compared with."""
        return next((own.arms[0] for own in self.factors if arm in own.arms), self.control)

    @property
    def overall(self) -> list[AbEffect]:
        """The effects over all units, without those of segments."""
        return [effect for effect in self.effects if effect.segment is None]
