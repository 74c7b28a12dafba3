"""The results of `plan`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from liftwise.results import (
    INLINE,
    OPTIONAL,
    Result,
    view,
)
from liftwise.results.aa import PlaceboRollouts, PlaceboSchedules
from liftwise.specs.plan import PlanSpec

Solved = Literal["size", "power", "mde"]


@dataclass(frozen=True, kw_only=True)
class Detectable:
    """An effect, as a lift and in the metric's units, and a power."""

    mde: float | None
    mde_absolute: float | None
    power: float | None


@dataclass(frozen=True, kw_only=True)
class AtSize(Detectable):
    """At one size: the effect that can be found, and the power for the plan's own effect."""

    total: int
    days: int | None


@dataclass(frozen=True, kw_only=True)
class Sizing(AtSize):
    """A plan's answer under one adjustment."""

    adjust: str
    variance_reduction: float
    #: In the smallest arm, and in each.
    per_arm: int
    units: Mapping[str, int]
    #: Whole weeks.
    recommended_days: int | None
    method: str | None = field(default=None, metadata=OPTIONAL)
    #: Of the covariate index with the metric, out of fold.
    correlation: float | None = field(default=None, metadata=OPTIONAL)
    #: At the size of the data that it was measured on.
    as_measured: AtSize | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class PowerCurve:
    adjust: str
    points: tuple[AtSize, ...]


@dataclass(frozen=True)
class ModelWorth:
    """What CUPAC saves over CUPED: a share of the units, and days."""

    earns_its_keep: bool
    saved: float
    days_saved: int | None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One metric's plan. `answer` is under the adjustment that `ab` would use."""

    answer: Sizing = field(metadata=INLINE)
    solved: Solved
    baseline: float
    sd: float
    is_rate: bool
    #: Of the estimate.
    skewness: float
    adjustments: tuple[Sizing, ...]
    curves: tuple[PowerCurve, ...]
    by_length: tuple[AtSize, ...]
    measured_units: int | None = None
    model: ModelWorth | None = None
    #: Whether simulated tests set the formula right.
    is_simulated: bool = False
    #: If the test is monitored, the daily looks that are allowed for.
    looks: int | None = None
    #: Whether the effects are losses to rule out, when the true effect is zero.
    is_margin: bool = False


@dataclass(frozen=True)
class MetricPlan:
    """A plan, or a note that says why the metric has none."""

    metric: str | None
    plan: Plan | None = field(default=None, metadata=INLINE)
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class PlanResult(Result):
    spec: PlanSpec
    kind: Literal["numbers", "units", "log"]
    metrics: tuple[MetricPlan, ...]
    window: str | None = None
    #: From logs, the new units of each day.
    arrivals: tuple[int, ...] = ()

    @property
    def plan(self) -> Plan:
        """That of the first metric, which always has one."""
        assert self.metrics[0].plan
        return self.metrics[0].plan

    @property
    def details(self) -> Mapping[str, Any]:
        return {**super().details, **view(self.metrics[0])}

    def reworded(self, reword: Callable[[str], str]) -> Self:
        metrics = (replace(plan, note=plan.note and reword(plan.note)) for plan in self.metrics)
        return replace(super().reworded(reword), metrics=tuple(metrics))


@dataclass(frozen=True, kw_only=True)
class AtLength(Detectable):
    periods: int
    days: int | None


@dataclass(frozen=True, kw_only=True)
class Design(AtLength):
    units: tuple[str, ...]
    #: What the detectable effect would cost, at `cost_per_unit`.
    budget: float | None


@dataclass(frozen=True, kw_only=True)
class RolloutPlanResult(Result):
    spec: PlanSpec
    kind: Literal["rollout"] = "rollout"
    metric: str
    placebos: PlaceboRollouts = field(metadata=INLINE)
    answer: AtLength = field(metadata=INLINE)
    recommended_days: int | None
    solved: Solved
    baseline: float
    is_rate: bool
    #: What `did` chose most often, and how it fared.
    method: str | None
    false_positive_rate: float | None
    by_length: tuple[AtLength, ...]
    power_by_effect: tuple[Detectable, ...]
    #: How often the named or chosen units themselves were tried, at the answer's length.
    own_launches: int | None = None
    #: With `choose`: those within the budget, best first.
    designs: tuple[Design, ...] = ()

    @property
    def details(self) -> Mapping[str, Any]:
        return {**super().details, "per_arm": self.placebos.treated, "total": self.placebos.units}


@dataclass(frozen=True, kw_only=True)
class SwitchbackPlanResult(Result):
    spec: PlanSpec
    kind: Literal["switchback"] = "switchback"
    metric: str
    placebos: PlaceboSchedules = field(metadata=INLINE)
    answer: AtLength = field(metadata=INLINE)
    recommended_days: int | None
    solved: Solved
    baseline: float
    is_rate: bool
    false_positive_rate: float | None
    by_length: tuple[AtLength, ...]
