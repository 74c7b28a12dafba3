"""The result of `review`, and the past lifts that it starts from."""

from dataclasses import dataclass

from liftwise.results import Interval, Result
from liftwise.specs.review import ReviewSpec

#: With fewer tests of a metric, nothing is shrunk.
FEWEST_TESTS = 10
#: The name of the metric in a table that names none.
ONLY_METRIC = "lift"


@dataclass(frozen=True, kw_only=True)
class PastLift:
    """One arm's lift on one metric. A test's arms are taken to share a control."""

    test: str
    arm: str | None = None
    metric: str = ONLY_METRIC
    lift: float
    #: Of the lift, and above zero.
    se: float
    #: None where it is not known. The test's best arm then counts as shipped if it won.
    shipped: bool | None = None
    lower_is_better: bool = False
    #: Whether its own readout found it significantly better. If None, that is judged from `se`.
    won: bool | None = None

    @property
    def name(self) -> str:
        return self.test if self.arm is None else f"{self.test}/{self.arm}"


@dataclass(frozen=True, kw_only=True)
class ReviewedLift(PastLift):
    """With `shipped` and `won` settled."""

    shrunk_lift: float | None = None
    shrunk_interval: Interval | None = None
    #: That the true lift is in the good direction, given all the tests of its metric.
    chance_better: float | None = None


@dataclass(frozen=True, kw_only=True)
class MetricReview:
    metric: str
    lower_is_better: bool
    tests: int
    #: Tests in which an arm won.
    wins: int
    win_rate: float
    #: How many lifts the totals add up.
    shipped: int
    claimed_total: float
    shrunk_total: float | None = None
    shrunk_total_interval: Interval | None = None
    #: Half of all the true gain came from lifts at least this large. None if all could be noise.
    effect_to_plan: float | None = None


@dataclass(frozen=True, kw_only=True)
class ReviewResult(Result):
    spec: ReviewSpec
    tests: tuple[ReviewedLift, ...]
    metrics: tuple[MetricReview, ...]
    #: Whether it was told what was shipped, or else took the winners.
    knows_shipped: bool
