"""The result of `switchback`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from liftwise.results import OPTIONAL, Effect, Interval, Reading, Result
from liftwise.results.ab import Guardrail
from liftwise.specs.switchback import SwitchbackSpec


@dataclass(frozen=True, kw_only=True)
class SwitchbackEffect(Effect):
    """The effect of staying on. Its counts are of blocks."""

    #: How many earlier blocks' arms the estimate allows for, and the far end of its interval.
    lags: int
    far_lags: int
    #: The reading if nothing carried over.
    immediate: Reading
    adjusted_for: tuple[str, ...]
    #: Of the noise in neighbouring blocks.
    autocorrelation: float
    guardrail: Guardrail | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class BuildUp:
    """The effect on the primary metric once an arm has been on for so many blocks."""

    arm: str
    blocks: int
    estimate: float | None
    ci: Interval | None


@dataclass(frozen=True, kw_only=True)
class SwitchbackResult(Result):
    spec: SwitchbackSpec
    effects: tuple[SwitchbackEffect, ...] = ()
    control: str
    #: Blocks in each arm.
    blocks: Mapping[str, int]
    markets: int
    #: Markets that switch together have one schedule.
    schedules: int
    #: The length of a block, and of the start of each that was left out, in words.
    block: str
    washout: str | None
    primary: str
    lower_is_better: tuple[str, ...]
    #: What each metric means, in words.
    metrics: Mapping[str, str]
    build_up: tuple[BuildUp, ...]
