"""The result of `did`. Effects are in the metric's units, and nothing grows with the units."""

import math
from dataclasses import dataclass, field
from typing import Literal

from liftwise import wording
from liftwise.results import INLINE, OPTIONAL, Effect, Interval, NaiveReadings, Result
from liftwise.specs.did import DidSpec

#: A period, as the data name it.
Period = str | int | float
#: A value for each period, or None where there is none.
Path = tuple[float | None, ...]
Scale = Literal["level", "proportional"]


@dataclass(frozen=True)
class BeforeAfter:
    before: float
    after: float


@dataclass(frozen=True)
class FourCells:
    treated: BeforeAfter
    control: BeforeAfter


@dataclass(frozen=True)
class OtherScale:
    scale: Scale
    estimate: float
    lift: float | None


@dataclass(frozen=True)
class Cumulative:
    """The effect times `over`, the count `of` treated cells or of their denominators."""

    estimate: float
    ci: Interval | None
    over: float
    of: str
    #: What it is a total of.
    quantity: str = field(metadata={"key": "in"})


@dataclass(frozen=True)
class AddedSpend:
    estimate: float
    ci: Interval


@dataclass(frozen=True)
class Ratio:
    """One total over another, with its confidence set."""

    estimate: float | None
    set: tuple[Interval, ...] | None

    @property
    def plausible(self) -> str:
        if not self.set:
            return wording.MISSING
        low, high = self.set[0][0], self.set[-1][1]
        if math.isinf(low) or (low == 0 and math.isinf(high)):
            return "any amount"
        first, last = (wording.number(end, digits=3) for end in (low, high))
        return f"{first} or more" if math.isinf(high) else f"{first} to {last}"


@dataclass(frozen=True, kw_only=True)
class DidEffect(Effect):
    """With its totals. Their intervals are corrected for the number of treatment cells."""

    cumulative: Cumulative | None = field(default=None, metadata=OPTIONAL)
    added_spend: AddedSpend | None = field(default=None, metadata=OPTIONAL)
    return_on_spend: Ratio | None = field(default=None, metadata=OPTIONAL)
    cost_per_added: Ratio | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class ExplainingTrend:
    """The drift a period that would give the whole effect, and that would undo its significance."""

    whole: float
    significance: float | None


@dataclass(frozen=True)
class TrendBound:
    """The interval if the gap may move, in each period, by `m` times its largest earlier move."""

    m: float
    ci: Interval


@dataclass(frozen=True)
class Sensitivity:
    #: The least `m` whose interval holds zero; None if the gap never moved before launch.
    breakdown: float | None
    bounds: tuple[TrendBound, ...]
    largest_move: float


@dataclass(frozen=True)
class EventTime:
    #: Since launch; 0 is the first treated period.
    period: int
    estimate: float
    se: float | None
    ci: Interval | None
    #: Holds for all periods at once.
    band: Interval | None
    n_treated: int


@dataclass(frozen=True)
class Cohort:
    launch: Period
    n_treated: int
    #: Its share of the overall effect.
    weight: float
    estimate: float
    se: float | None
    ci: Interval | None


@dataclass(frozen=True)
class CohortSeries:
    launch: Period
    treated: Path
    counterfactual: Path


@dataclass(frozen=True)
class Series:
    periods: tuple[Period, ...]
    launches: tuple[Period, ...]
    treated: Path
    control: Path
    #: What the treated would have done had they followed the controls.
    counterfactual: Path
    cohorts: tuple[CohortSeries, ...]


@dataclass(frozen=True)
class Permutation:
    """The placebo estimates under no effect, as a histogram."""

    draws: int
    exact: bool
    smallest_p: float
    observed: float
    edges: tuple[float, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class BaconComparison:
    """One two-by-two comparison or, without the two launches, all those of one kind."""

    kind: str
    estimate: float
    weight: float
    treated: Period | None = None
    control: Period | None = None


@dataclass(frozen=True)
class Bacon:
    """Two-way fixed effects, and the comparisons that it averages (Goodman-Bacon 2021)."""

    twfe: float
    already_treated_weight: float
    by_kind: tuple[BaconComparison, ...]
    comparisons: tuple[BaconComparison, ...]


@dataclass(frozen=True)
class UnitWeight:
    unit: str
    weight: float


@dataclass(frozen=True)
class PeriodWeight:
    period: Period
    weight: float


@dataclass(frozen=True)
class SyntheticWeights:
    units: tuple[UnitWeight, ...]
    periods: tuple[PeriodWeight, ...]


@dataclass(frozen=True)
class Backtest:
    """Fake launches before the real one. On the proportional scale, errors are shares."""

    launches: int
    periods: int
    #: A typical unit's root mean square error, for "plain" and for "blend".
    errors: dict[str, float]
    chosen: str
    #: That of the treated units together, as chosen.
    treated_error: float


@dataclass(frozen=True)
class PreTrend:
    #: The gap between treated and controls grew by this much each period.
    slope: float
    p_value: float
    smallest_p: float
    #: Of the slope alone.
    slope_p_value: float | None = None


@dataclass(frozen=True)
class PlaceboPeriod:
    estimate: float
    p_value: float


@dataclass(frozen=True)
class PlaceboMetric:
    metric: str
    estimate: float
    p_adjusted: float


@dataclass(frozen=True)
class Composition:
    """How far the launch moved the metric's denominator."""

    lift: float
    p_value: float


@dataclass(frozen=True)
class Diagnostics:
    """The figures behind the checks."""

    pre_trend: PreTrend | None
    placebo_period: PlaceboPeriod | None
    placebo_metrics: tuple[PlaceboMetric, ...]
    composition: Composition | None


@dataclass(frozen=True, kw_only=True)
class DidResult(Result):
    """The fields after `effects` describe the first of them: the first metric's leading cell."""

    spec: DidSpec
    effects: tuple[DidEffect, ...] = ()
    cells: FourCells
    naive: NaiveReadings
    meaning: str
    weighted_by: str | None
    inference: str
    inference_reason: str
    scale: Scale
    scale_reason: str
    other_scale: OtherScale | None
    cumulative: Cumulative
    explaining_trend: ExplainingTrend
    event_study: tuple[EventTime, ...]
    cohorts: tuple[Cohort, ...]
    series: Series
    permutation: Permutation | None
    synthetic: SyntheticWeights | None
    bacon: Bacon | None
    diagnostics: Diagnostics = field(metadata=INLINE)
    sensitivity: Sensitivity | None = None
    backtest: Backtest | None = None
    #: Why `controls="auto"` ran none.
    no_backtest_reason: str | None = None
    added_spend: AddedSpend | None = field(default=None, metadata=OPTIONAL)
    return_on_spend: Ratio | None = field(default=None, metadata=OPTIONAL)
    cost_per_added: Ratio | None = field(default=None, metadata=OPTIONAL)
