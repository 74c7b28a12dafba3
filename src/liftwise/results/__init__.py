"""What an analysis found, as plain frozen data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from liftwise.specs.base import Spec

Decision = Literal["ship", "reject", "inconclusive", "untrustworthy"]
Status = Literal["pass", "warn", "fail"]
Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """An effect with its uncertainty. A number that does not exist is None; `note` says why."""

    baseline: float | None = None
    estimate: float | None = None
    se: float | None = None
    ci: Interval | None = None
    p_value: float | None = None
    lift: float | None = None
    lift_set: tuple[Interval, ...] | None = None
    note: str | None = None

    @property
    def has_bounded_lift(self) -> bool:
        ends = [end for piece in self.lift_set or () for end in piece]
        return self.lift is not None and bool(ends) and all(map(math.isfinite, ends))


@dataclass(frozen=True, kw_only=True)
class Effect(Reading):
    """One metric's reading for one arm, overall or within a segment."""

    metric: str
    arm: str
    segment: str | None = None
    method: str
    n_control: int
    n_treated: int
    p_adjusted: float | None = None
    variance_reduction: float | None = None
    unadjusted: Reading | None = None
    is_rate: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def decisive_p(self) -> float | None:
        """The corrected p-value where there is one."""
        return self.p_value if self.p_adjusted is None else self.p_adjusted


@dataclass(frozen=True)
class Check:
    """One reason to trust or doubt the result. With `metric`, it concerns that metric alone."""

    name: str
    status: Status
    message: str
    p_value: float | None = None
    metric: str | None = None


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str
    arms: Mapping[str, Decision] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Result:
    """Everything that a verb returns. `notes` say how the data were read and what was left out."""

    spec: Spec
    verdict: Verdict
    effects: tuple[Effect, ...] = ()
    checks: tuple[Check, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()

    @property
    def design(self) -> str:
        return self.spec.verb


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: lists, dicts, and None for what is not finite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {entry.name: plain(getattr(value, entry.name)) for entry in fields(value)}
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)
