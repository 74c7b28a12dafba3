"""What an analysis found, as frozen data. Each verb's module adds what is particular to it.

Results hold no engine and no unit's data. Their `details` and JSON are views of their fields.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, Self

from liftwise.specs.base import Spec
from liftwise.version import __version__

Decision = Literal["ship", "reject", "inconclusive", "untrustworthy"]
Status = Literal["pass", "warn", "fail"]
Interval = tuple[float, float]
Matrix = tuple[tuple[float, ...], ...]
#: How the reason of a ledger's line begins if its rows were used.
USED = "used"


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

    def reading(self) -> dict[str, Any]:
        """The fields of a Reading alone, to build another kind of reading from."""
        return {entry.name: getattr(self, entry.name) for entry in fields(Reading)}

    @property
    def has_bounded_lift(self) -> bool:
        ends = [end for piece in self.lift_set or () for end in piece]
        return self.lift is not None and bool(ends) and all(map(math.isfinite, ends))


@dataclass(frozen=True)
class Yearly:
    """The change in a metric's total over a year's units."""

    estimate: float
    ci: Interval | None


@dataclass(frozen=True, kw_only=True)
class Effect(Reading):
    """One metric's reading for one arm, overall or within a segment."""

    metric: str
    arm: str
    segment: str | None = None
    method: str
    n_control: int
    n_treated: int
    #: Corrected for the number of arms, these three decide. A segment has only the p-value.
    p_adjusted: float | None = None
    ci_adjusted: Interval | None = None
    lift_set_adjusted: tuple[Interval, ...] | None = None
    variance_reduction: float | None = None
    unadjusted: Reading | None = None
    is_rate: bool = False
    #: The baseline plus the effect, and so adjusted as the effect is. It follows from them.
    treated_value: float | None = None
    #: The one-sided confidence that the effect is a gain.
    chance_better: float | None = None
    yearly: Yearly | None = None

    def __post_init__(self) -> None:
        baseline, estimate = self.baseline, self.estimate
        treated = None if baseline is None or estimate is None else baseline + estimate
        object.__setattr__(self, "treated_value", treated)

    @property
    def details(self) -> Mapping[str, Any]:
        """The fields that the verb's own kind of effect adds, as a dict."""
        return _viewed(self, without=Effect)

    @property
    def decisive_p(self) -> float | None:
        """The corrected p-value where there is one."""
        return self.p_value if self.p_adjusted is None else self.p_adjusted

    @property
    def decisive(self) -> Self:
        """With the corrected p-value and intervals in place of the plain ones."""
        return replace(
            self,
            p_value=self.decisive_p,
            ci=self.ci_adjusted or self.ci,
            lift_set=self.lift_set_adjusted or self.lift_set,
        )

    def as_only_comparison(self) -> Self:
        """With one arm there is nothing to correct for."""
        return replace(
            self, p_adjusted=self.p_value, ci_adjusted=self.ci, lift_set_adjusted=self.lift_set
        )


@dataclass(frozen=True)
class NaiveReadings:
    """The two comparisons that mislead in a rollout."""

    before_after: float
    treated_vs_control: float


@dataclass(frozen=True)
class Check:
    """One reason to trust or doubt the result. With `metric`, it concerns that metric alone."""

    name: str
    status: Status
    message: str
    p_value: float | None = None
    metric: str | None = None


@dataclass(frozen=True)
class Presumption:
    """A guess that could change the answer: its option, and what in the data settled it."""

    option: str
    value: str
    evidence: str


@dataclass(frozen=True)
class LedgerLine:
    """What became of some of a table's rows. Each row is in exactly one line."""

    table: str
    #: "used", or why they were left out.
    reason: str
    count: int
    #: Empty where the rows have no arm.
    by_arm: Mapping[str, int] = field(default_factory=dict)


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
    notes: tuple[str, ...] = ()
    ledger: tuple[LedgerLine, ...] = ()
    presumptions: tuple[Presumption, ...] = ()
    queries: tuple[str, ...] = ()
    #: Of the liftwise that computed it.
    version: str = __version__
    #: Of the test, for the head of its report.
    name: str | None = None

    @property
    def design(self) -> str:
        return self.spec.verb

    @property
    def details(self) -> Mapping[str, Any]:
        """The fields that the verb's own kind of result adds, as a dict."""
        return _viewed(self, without=Result)

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """With each message that may mention an option passed through `reword`."""
        checks = tuple(replace(check, message=reword(check.message)) for check in self.checks)
        ledger = tuple(replace(line, reason=reword(line.reason)) for line in self.ledger)
        return replace(self, checks=checks, notes=tuple(map(reword, self.notes)), ledger=ledger)


#: How a field appears in a view: only if it is not None; as its own fields; or never.
OPTIONAL, INLINE, HIDDEN = ({"view": how} for how in ("optional", "inline", "hidden"))


def view(value: Any) -> Any:
    """The value with each dataclass in it as a dict."""
    if isinstance(value, Effect):
        own = {entry.name: view(getattr(value, entry.name)) for entry in fields(Effect)}
        return own | {"details": value.details}
    if isinstance(value, tuple):
        return tuple(map(view, value))
    if isinstance(value, Mapping):
        return {key: view(item) for key, item in value.items()}
    return _viewed(value) if is_dataclass(value) else value


def _viewed(value: Any, without: Any = None) -> dict[str, Any]:
    viewed: dict[str, Any] = {}
    for entry in fields(value)[len(fields(without)) if without else 0 :]:
        item, how = view(getattr(value, entry.name)), entry.metadata.get("view")
        if how == "inline":
            viewed |= item or {}
        elif not how or (how == "optional" and item is not None):
            viewed[entry.metadata.get("key", entry.name)] = item
    return viewed


def plain(value: Any, not_finite: Callable[[float], Any] = lambda _: None) -> Any:
    """Nested dicts and tuples as strict JSON holds them; by default with null for inf and NaN."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else not_finite(value)
    if isinstance(value, Mapping):
        return {key: plain(item, not_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, not_finite) for item in value]
    return value
