"""The results of `aa`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from liftwise.results import (
    INLINE,
    Interval,
    Result,
)
from liftwise.specs.aa import AaSpec


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    """How a method fared on one metric's placebos. Intervals are the simulation's own error."""

    metric: str
    method: str | None
    false_positive_rate: float | None
    ci: Interval | None
    #: Of the true lift, which is the planted one if there is any.
    coverage: float | None
    coverage_ci: Interval | None
    power: float | None
    power_ci: Interval | None
    mean_lift: float | None
    #: The share of comparisons without a p-value.
    untestable: float
    p_histogram: tuple[int, ...]
    variance_reduction: float | None = None
    #: If another `interval` was tried, the false-positive rate of the default on the same splits.
    default_rate: float | None = None
    #: With a monitor and a planted effect, the average share of the units used before it stopped.
    share_used: float | None = None


@dataclass(frozen=True)
class PlaceboRollouts:
    """Each of so many `draws` treats `treated` of the `units` for so many `periods`."""

    draws: int
    units: int
    treated: int
    #: Whether the treated units were named, so that placebos treat them or their look-alikes.
    is_named: bool
    periods: int
    #: The untreated periods that launches are drawn from.
    history: int
    #: Whether they are drawn at random within `strata`, or by `cluster`, instead.
    is_by_design: bool = False


@dataclass(frozen=True)
class PlaceboSchedules:
    """Each of so many `draws` switches the `markets` at random, for so many `periods`."""

    draws: int
    markets: int
    #: The length of a period, in words.
    block: str
    periods: int
    #: The periods of the past that there are.
    history: int


@dataclass(frozen=True, kw_only=True)
class AaResult(Result):
    spec: AaSpec
    kind: Literal["splits", "rollouts", "schedules"]
    effect: float | None
    rates: tuple[ErrorRates, ...]


@dataclass(frozen=True, kw_only=True)
class AaSplitsResult(AaResult):
    draws: int
    units: int
    split: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class AaRolloutsResult(AaResult):
    placebos: PlaceboRollouts = field(metadata=INLINE)


@dataclass(frozen=True, kw_only=True)
class AaSwitchbackResult(AaResult):
    placebos: PlaceboSchedules = field(metadata=INLINE)
