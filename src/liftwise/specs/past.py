"""The options that `plan` and `aa` share: both rehearse a test on data that holds none."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from liftwise.errors import InputError
from liftwise.specs.options import Flag, Number, Text, option
from liftwise.specs.units import Split, UnitSpec, as_datetime

MOST_ARMS = 200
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
        if not isinstance(value, Mapping) and not any("=" in str(each) for each in listed):
            shares = [part for each in listed for part in re.split("[/:,]", str(each))]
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


@dataclass(frozen=True)
class PastSpec(UnitSpec):
    """The data is a table of units, exposures with `events`, an event log alone, or a panel."""

    split: Mapping[str, float] = option(
        Shares(), "The arms' shares, the control's first, such as 90/10; equal if not given.", ()
    )
    absolute: bool = option(
        Flag(), "The effect is in the metric's own units, not relative to the baseline.", False
    )
    launch: Any = option(Text("TIME"), "In a log or a panel, when to pretend that the test began.")

    @classmethod
    def build(cls, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Self:
        """`metric`, as `did` spells it, stands for `metrics`."""
        if "metric" in options and "metrics" not in options:
            options = {"metrics" if name == "metric" else name: options[name] for name in options}
        return super().build(arguments, options)

    @property
    def is_panel(self) -> bool:
        return False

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

    def validate_past(self) -> None:
        self.require_data()
        self._require_with("time", "unit")
        self.unit_spec().validate_units()
        if self.launch is None:
            return
        if not self.is_lone_log:
            raise InputError("`launch` is for an event log on its own, or for a panel.")
        try:
            as_datetime(self.launch)
        except ValueError as wanted:
            raise InputError(f"`launch` must be {wanted}.") from None

    def refuse(self, names: list[str], reason: str) -> None:
        for name in filter(self._is_set, names):
            raise InputError(f"`{name}` {reason}.")
