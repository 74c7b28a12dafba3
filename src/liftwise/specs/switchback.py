"""The options of `switchback`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from liftwise.errors import InputError
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import DataSpec
from liftwise.specs.options import COLUMN, TEXT, Kind, option
from liftwise.specs.units import Span


class Length(Kind):
    """A length of time, a whole number of periods, or one of some words."""

    metavar = "LENGTH"

    def __init__(self, *words: str) -> None:
        self.others = words

    def read(self, value: Any) -> str:
        if isinstance(value, timedelta):
            value = f"{TEXT.read(value / timedelta(minutes=1))}min" if value else 0
        text = TEXT.read(value).strip().lower()
        if text in self.others or (text.isdecimal() and 0 < int(text) < 10**12):
            return text
        try:
            return Span().read(text)
        except ValueError as wanted:
            raise ValueError(
                ", or ".join([str(wanted), "a count of periods", *self.others])
            ) from None


def _as_in_ab(name: str) -> Any:
    declared = AbSpec.options()[name]
    default, flag = getattr(AbSpec, name), declared.flag
    return option(declared.kind, declared.help, default, flag=flag, required=declared.required)


@dataclass(frozen=True)
class BlockSpec(DataSpec):
    """The options that turn rows into one for each market and block of time."""

    time: str = option(COLUMN, "The column of timestamps, dates or period numbers.", required=True)
    metrics: tuple[str, ...] = _as_in_ab("metrics")
    unit: str | None = option(COLUMN, "The column that names each market, if there are several.")
    block: str | None = option(
        Length(), "How long an arm stays on, such as 4h; by default, read from the switches."
    )
    washout: str = option(
        Length("auto", "0"), "How long the effect lingers after a switch, such as 30min.", "auto"
    )
    covariates: tuple[str, ...] = option(
        AbSpec.options()["covariates"].kind,
        "A column that the change cannot move, such as rain, to reduce variance.",
        (),
        flag="covariate",
    )

    def validate(self) -> None:
        self.require_data()
        if not self.metrics:
            raise InputError("`metrics` is needed: name a column or an expression to measure.")


@dataclass(frozen=True)
class SwitchbackSpec(BlockSpec):
    """Read out a test in which whole markets were switched on and off, block by block."""

    verb = "switchback"
    example = (
        "liftwise switchback orders.csv --unit city --time ts --block 4h \\\n"
        "  --arm dispatch --control old --metric minutes --lower-is-better minutes"
    )

    arm: str = _as_in_ab("arm")
    control: str = _as_in_ab("control")
    split: Mapping[str, float] = _as_in_ab("split")
    primary: str | None = _as_in_ab("primary")
    lower_is_better: tuple[str, ...] = _as_in_ab("lower_is_better")
    guardrails: Mapping[str, float | str] = _as_in_ab("guardrails")

    def validate(self) -> None:
        super().validate()
        if self.draws:
            raise InputError("`draws` is not used: switchback draws nothing at random.")
