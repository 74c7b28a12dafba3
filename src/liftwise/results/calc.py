"""The result of `calc`."""

from dataclasses import dataclass, field

from liftwise.results import OPTIONAL, NaiveReadings, Result
from liftwise.specs.calc import CalcSpec


@dataclass(frozen=True, kw_only=True)
class CalcResult(Result):
    spec: CalcSpec
    #: The control's, then the treatment's.
    rates: tuple[float, float]
    #: The pooled z statistic of a randomized test.
    z: float | None = None
    rates_before: tuple[float, float] | None = field(default=None, metadata=OPTIONAL)
    naive: NaiveReadings | None = field(default=None, metadata=OPTIONAL)
