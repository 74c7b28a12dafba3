"""The result of `surrogate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from liftwise.results import (
    Decision,
    Effect,
    Interval,
    Matrix,
    Reading,
    Result,
    view,
)
from liftwise.specs.surrogate import SurrogateSpec


@dataclass(frozen=True)
class VarianceParts:
    """The variance of an effect: from the units drawn, from their errors, and from learning."""

    sampling: float
    error: float
    model: float


@dataclass(frozen=True)
class Sensitivity:
    """The effect that would change the decision if it bypassed the signals."""

    direct_effect: float
    share_of_effect: float | None
    lift: float | None


@dataclass(frozen=True)
class ToSettle:
    """What would make the estimate significant; None where nothing would."""

    r2: float | None
    #: As multiples of today's units: just significant, and significant with `power`.
    traffic: float | None
    traffic_for_power: float | None
    power: float


@dataclass(frozen=True, kw_only=True)
class SurrogateEffect(Effect):
    """The corrected reading. The `naive` one takes the prediction for the outcome."""

    covariance: Matrix
    naive: Reading
    variance: VarianceParts
    sensitivity: Sensitivity | None = None
    to_settle: ToSettle | None = None
    #: The naive reading less the past tests' pooled bias, with that bias's error and spread.
    validated: Reading | None = None


@dataclass(frozen=True)
class SignalCoverage:
    name: str
    history_range: Interval | None
    missing_in_history: int | None
    missing_in_test: int
    outside_history: int


@dataclass(frozen=True)
class HistorySize:
    rows: int
    without_outcome: int


@dataclass(frozen=True)
class Recalibration:
    """The line that puts a team's own prediction on the scale of the outcome."""

    intercept: float
    slope: float


@dataclass(frozen=True)
class Bias:
    """The effect on the prediction, less that on the outcome."""

    estimate: float | None
    se: float | None
    ci: Interval | None
    p_value: float | None


@dataclass(frozen=True)
class PooledBias:
    """The bias of all past comparisons together."""

    comparisons: int
    estimate: float
    se: float
    p_value: float
    #: The standard deviation between comparisons that is allowed for, beyond their noise.
    spread: float
    spread_p_value: float | None


@dataclass(frozen=True, kw_only=True)
class PastComparison:
    """One arm of a finished test, read on the true outcome and on the prediction."""

    test: str
    arm: str
    n_control: int
    n_treated: int
    true: Reading
    naive: Reading
    corrected: Reading
    bias: Bias
    #: By the names of the three readings.
    t: Mapping[str, float | None]
    decisions: Mapping[str, Decision]
    #: Whether every plausible bias is smaller than every plausible effect on the prediction.
    is_informative: bool


@dataclass(frozen=True, kw_only=True)
class Bucket:
    """One arm's units whose prediction lies within `range`."""

    test: str
    bucket: int
    range: Interval
    arm: str
    n: int
    predicted: float
    outcome: float
    #: That outcome over the one of all arms together.
    ratio: float | None
    bias: Bias | None


@dataclass(frozen=True)
class Agreement:
    """In how many comparisons each reading came to the decision that the outcome did."""

    comparisons: int
    naive: int
    corrected: int


@dataclass(frozen=True, kw_only=True)
class SurrogateResult(Result):
    spec: SurrogateSpec
    effects: tuple[SurrogateEffect, ...] = ()
    outcome: str
    lower_is_better: tuple[str, ...]
    control: str
    units: Mapping[str, int]
    r2: float | None
    mse: float
    rmse: float
    #: Between the errors of two observations of one unit.
    error_correlation: float | None
    signals: tuple[SignalCoverage, ...]
    history: HistorySize | None
    recalibration: Recalibration | None
    validation: tuple[PastComparison, ...]
    calibration: tuple[Bucket, ...]
    agreement: Agreement | None
    pooled_bias: PooledBias | None = None

    @property
    def details(self) -> Mapping[str, Any]:
        naive = [{"arm": effect.arm, **view(effect.naive)} for effect in self.effects]
        return {**super().details, "naive": naive}
