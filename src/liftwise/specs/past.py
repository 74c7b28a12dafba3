"""The options that `plan` and `aa` share: both rehearse a test on data that holds none."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.did import FIRST_DEFAULTS, DidSpec
from liftwise.specs.options import Flag, Number, Whole, option
from liftwise.specs.switchback import BlockSpec, Length
from liftwise.specs.units import Moment, Split, UnitSpec

WEEK = 7
MOST_ARMS = 200
#: Any of these makes the data a panel.
WHO = ("n_treated", "treated_units", "treated", "start")
PANEL_OPTIONS = [*WHO, "periods", "launch", "control_units", "end", "period"]
PANEL_OPTIONS += ["controls", "scale", "inference", "weights", "cluster", "first_period", "absent"]
_SMALLEST_SHARE = 1e-6


class Change(Number):
    def read(self, value: Any) -> float:
        number = super().read(value)
        if abs(number) < 1e-100:
            raise ValueError(self.wanted)
        return number


CHANGE = Change(-1e100, 1e100, "a change other than zero, such as 0.05 or 5%")


class Shares(Split):
    """As a split, but the arms need no names: 90/10, or a list of shares."""

    def read(self, value: Any) -> dict[str, float]:
        listed = value if isinstance(value, list | tuple) else [value]
        if not isinstance(value, Mapping) and not any("=" in str(given) for given in listed):
            shares = [part for given in listed for part in re.split("[/:,]", str(given))]
            value = dict(zip(arm_names(len(shares)), shares, strict=True))
        split = super().read(value)
        if split and not 2 <= len(split) <= MOST_ARMS:
            raise ValueError(f"the shares of 2 to {MOST_ARMS} arms, such as 90/10")
        if split and min(split.values()) < _SMALLEST_SHARE * sum(split.values()):
            raise ValueError("shares of at least a millionth of the whole")
        return split


def arm_names(count: int) -> list[str]:
    others = ["treatment"] if count == 2 else [f"treatment {n}" for n in range(1, count)]
    return ["control", *others][:count]


def as_in_did(name: str, help: str | None = None) -> Any:
    declared = DidSpec.options()[name]
    text = f"For a panel: {help or declared.help[0].lower() + declared.help[1:]}"
    return option(declared.kind, text, getattr(DidSpec, name), flag=declared.flag)


@dataclass(frozen=True)
class PastSpec(UnitSpec):
    """The data is a table of units, exposures with `events`, an event log alone, or a panel.

    With `block`, it is rows over time, on which a switchback is rehearsed.
    """

    who: ClassVar[tuple[str, ...]] = WHO

    split: Mapping[str, float] = option(
        Shares(), "The arms' shares, the control's first, such as 90/10; equal if not given.", ()
    )
    absolute: bool = option(
        Flag(), "The effect is in the metric's own units, not relative to the baseline.", False
    )
    since: str | None = option(
        Moment(), "In an event log, when to pretend that the test began; by default halfway."
    )
    n_treated: int | None = option(Whole(1), "For a panel: how many units to treat, at random.")
    periods: int | None = option(Whole(1), "For a panel: how many periods the rollout lasts.")
    treated_units: tuple[str, ...] = as_in_did("treated_units", "a unit that would be treated.")
    treated: str | None = as_in_did("treated", "a 0/1 column that marks those units.")
    start: str | None = as_in_did("start")
    launch: str | None = as_in_did("launch", "the real launch, from which on the data is left out.")
    control_units: tuple[str, ...] = as_in_did("control_units")
    end: str | None = as_in_did("end", "the last period to use.")
    period: str | None = as_in_did("period")
    first_period: str | None = as_in_did("first_period")
    absent: str | None = as_in_did("absent")
    controls: str = as_in_did("controls")
    scale: str = as_in_did("scale")
    inference: str = as_in_did("inference")
    weights: str | None = as_in_did("weights")
    cluster: str | None = as_in_did("cluster")
    block: str | None = option(Length(), "For a switchback: how long an arm stays on, such as 4h.")
    washout: str = option(
        BlockSpec.options()["washout"].kind, "For a switchback: how long an effect lingers.", "auto"
    )

    @classmethod
    def build(cls, options: Mapping[str, Any]) -> Self:
        """`metric`, as `did` spells it, stands for `metrics`."""
        options = dict(options)
        if (metric := options.pop("metric", None)) is not None:
            if options.get("metrics"):
                raise InputError("metric is another name for `metrics`. Give only one of them.")
            options["metrics"] = metric
        return super().build(options)

    @property
    def is_panel(self) -> bool:
        return any(map(self._is_set, self.who))

    @property
    def is_lone_log(self) -> bool:
        """Whether the data is an event log, which must then supply the exposures too."""
        return bool(self.time) and not self.events and not self.is_panel

    def shares(self, arms: int = 2) -> dict[str, float]:
        """Each arm's share of 1. The control is the arm of that name, or else the first."""
        split = self.split or dict.fromkeys(arm_names(arms), 1.0)
        names = sorted(split, key=lambda name: name.casefold() != "control")
        return {name: split[name] / math.fsum(split.values()) for name in names}

    def unit_spec(self) -> UnitSpec:
        """The options that `ab` would be given."""
        shared = {entry.name: getattr(self, entry.name) for entry in fields(UnitSpec)}
        if self.is_lone_log:
            shared["events"] = {"1": self.data}
        return UnitSpec(**shared)

    def did_spec(self) -> DidSpec:
        """The options that `did` would be given. Placebos choose their own units and launch."""
        names = {*DidSpec.options()} & {*self.options()} - {"draws", "lower_is_better"}
        shared = {name: getattr(self, name) for name in names}
        if not (self.treated or self.start):
            shared |= {"treated_units": ("placebo",), "launch": "placebo"}
        return DidSpec(metric=self.metrics[0], **shared)

    def block_spec(self) -> BlockSpec:
        """The options that `switchback` would be given, but for its arms."""
        return BlockSpec(**{name: getattr(self, name) for name in BlockSpec.options()})

    def validate_blocks(self, *own: str) -> None:
        """`own` are the verb's options that a switchback can use."""
        usable = {*BlockSpec.options(), "split", "absolute", *own}
        others = [name for name in self.options() if name not in usable]
        self.refuse(others, "is not for a switchback, which `block` implies")
        self.block_spec()

    def validate_past(self) -> None:
        self.require_data()
        self._require_with("washout", "block")
        if self.is_panel:
            self._validate_panel()
            return
        self.refuse(PANEL_OPTIONS, "is for a panel, which needs `treated_units` or `n_treated`")
        self._require_with("time", "unit")
        self.unit_spec().validate_units()
        if not self.is_lone_log:
            self.refuse(["since"], "is for an event log on its own, given with `unit` and `time`")

    def _validate_panel(self) -> None:
        ways = [f"`{name}`" for name in self.who if self._is_set(name)]
        if len(ways) > 1:
            raise InputError(f"{wording.joined(ways)} each say who is treated. Give only one.")
        if len(self.metrics) != 1:
            raise InputError("A panel needs exactly one of `metrics`, as did measures one.")
        of_units = {entry.name for entry in fields(UnitSpec)} - {*DidSpec.options(), "metrics"}
        if "choose" in self.who and self._is_set("choose"):
            self.refuse(
                ["covariates", "strata", "cluster"], "turns the backtest off, which `choose` needs"
            )
        self.refuse(
            [*sorted(of_units), "split", "since"], f"is not for a panel, which {ways[0]} implies"
        )
        self.did_spec()

    def refuse(self, names: list[str], reason: str) -> None:
        for name in filter(self._is_set, names):
            if self.is_panel or (name, getattr(self, name)) not in FIRST_DEFAULTS:
                raise InputError(f"`{name}` {reason}.")
