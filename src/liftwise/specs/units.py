"""The options that turn rows or logs into one row for each randomized unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from liftwise.errors import InputError
from liftwise.specs.base import DataSpec
from liftwise.specs.options import (
    COLUMN,
    DATA,
    FRACTION,
    POSITIVE,
    TEXT,
    Choice,
    Kind,
    Many,
    Named,
    NamedData,
    Object,
    Text,
    option,
)

MOST_METRICS = 1000
MOST_COVARIATES = 500

METRIC = Text("[NAME=]SQL")
_SPANS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) *(m(?=in)|h|d|w)(?:in|inute|our|ay|eek)?s?")


def as_timedelta(text: str) -> timedelta:
    match = _SPAN.fullmatch(text)
    if not match or not 0 < float(match[1]) < 1e5:
        raise ValueError("a length of time, such as 14d, 2w, 36h or 30min")
    return timedelta(**{_SPANS[match[2]]: float(match[1])})


def as_datetime(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("a date or time, such as 2026-03-02 or 2026-03-02T12:00+01:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class Span(Kind):
    metavar = "LENGTH"

    def read(self, value: Any) -> str:
        if isinstance(value, timedelta):
            value = f"{value / timedelta(days=1):.12f}".rstrip("0").rstrip(".") + "d"
        text = str(value).strip().lower()
        as_timedelta(text)
        return text


class Spans(Named):
    """A length for each metric that is named. One without a name is kept under ""."""

    def __init__(self) -> None:
        super().__init__(Span(), "[METRIC=]LENGTH")

    def _pair(self, text: Any) -> tuple[str, str]:
        name, _, length = str(text).rpartition("=")
        return name, length


class Moment(Kind):
    metavar = "TIME"

    def read(self, value: Any) -> str:
        text = value.isoformat() if isinstance(value, date) else str(value).strip()
        as_datetime(text)
        return text


class Covariates(Many):
    """Columns for every metric, or METRIC=COLUMN for one. A mapping is read as the latter."""

    def __init__(self) -> None:
        super().__init__(Text("[METRIC=]COLUMN"), most=10 * MOST_METRICS)

    def read(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, Mapping):
            columns = Many(COLUMN)
            value = [f"{name}={column}" for name in value for column in columns.read(value[name])]
        return super().read(value)


def _shares_in(text: str) -> list[str]:
    """a=90,b=10 is two shares, and price=1, banner=0=25 is that of one cell."""
    parts = re.split(r"(?<=[\d%]), *(?=.+=)", text)
    is_cell = ", " in text and [part.count("=") for part in parts[-2:]] == [1, 2]
    return [text] if is_cell else parts


class Split(Named):
    """Each arm's planned share, in any units. On the command line also a=90,b=10.

    A mapping for each factor of a factorial test is read as FACTOR=LEVEL=SHARE.
    """

    def __init__(self) -> None:
        super().__init__(POSITIVE, "ARM=SHARE")

    def read(self, value: Any) -> dict[str, float]:
        if not isinstance(value, Mapping):
            texts = value if isinstance(value, list | tuple) else [value]
            value = [part for text in texts for part in _shares_in(str(text))]
        elif all(isinstance(shares, Mapping) for shares in value.values()):
            value = {
                f"{factor}={TEXT.read(level)}": share
                for factor, shares in value.items()
                for level, share in shares.items()
            }
        return super().read(value)


class Cap(Named):
    """One quantile for every metric, or one for each metric that is named."""

    def __init__(self) -> None:
        super().__init__(FRACTION, "[METRIC=]QUANTILE")

    def read(self, value: Any) -> Any:
        single = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
        if isinstance(single, Mapping | list | tuple) or "=" in str(single):
            return super().read(value)
        text = str(single).strip().lower()
        return FRACTION.read(text[1:] + "%" if text.startswith("p") else single)

    def words(self, value: Any) -> list[str]:
        return super().words(value) if isinstance(value, Mapping) else FRACTION.words(value)


@dataclass(frozen=True)
class UnitSpec(DataSpec):
    """The options of every verb that works on randomized units."""

    metrics: tuple[str, ...] = option(
        Many(METRIC, MOST_METRICS),
        "A column or SQL expression to measure, such as revenue or aov=revenue/orders.",
        (),
        flag="metric",
    )
    unit: str | None = option(COLUMN, "What was randomized. Rows that share it are one cluster.")
    covariates: tuple[str, ...] = option(
        Covariates(), "A column from before the test, to reduce variance.", (), flag="covariate"
    )
    adjust: str = option(
        Choice("auto", "none", "cuped", "cupac"), "How covariates adjust the effect.", "auto"
    )
    model: Any = option(
        Object(), "For CUPAC, a scikit-learn regressor or classifier to use as the learner."
    )
    history: Any = option(DATA, "For CUPAC, an earlier period with the same columns to train on.")
    strata: tuple[str, ...] = option(
        Many(COLUMN, 10), "A column within whose groups the split was fixed.", (), flag="stratum"
    )
    cap: float | Mapping[str, float] | None = option(
        Cap(), "Cap each unit's value at this quantile of the non-zero values, such as 0.99."
    )
    trigger: str | None = option(
        Text("SQL"), "Count only the units that met this condition; in logs, from then on."
    )
    events: Any = option(NamedData(), "An event log. The data is then the exposure log.")
    attributes: Any = option(DATA, "A table with one row for each unit, joined on `unit`.")
    time: str | None = option(COLUMN, "The time of each row of a log.")
    event_time: str | None = option(COLUMN, "The time of an event, if not named as `time` is.")
    window: str | None = option(
        Span(), "How long after its exposure a unit's events count, such as 14d."
    )
    windows: Mapping[str, str] = option(
        Spans(),
        "How long after its exposure a unit's events count: 14d, or for one metric activated=1d.",
        (),
        flag="window",
    )
    until: str | None = option(
        Moment(), "Count nothing from this instant on. By default, the end of the logs' last day."
    )
    features_before: str | None = option(
        Moment(), "Build features only from events before this instant."
    )

    def __post_init__(self) -> None:
        """On the command line, `windows` reads the flag that it shares with `window`."""
        windows = self._read("windows", self.options()["windows"])
        if "" in windows and self.window is None:
            object.__setattr__(self, "window", windows.pop(""))
        object.__setattr__(self, "windows", windows)
        super().__post_init__()

    def validate_units(self) -> None:
        self.require_data()
        if not self.metrics:
            raise InputError("`metrics` is needed: name a column or an expression to measure.")
        self._require_with("events", "unit", "time")
        self._require_with("attributes", "unit")
        for name in ("event_time", "window", "windows", "until", "features_before"):
            self._require_with(name, "events")
        for name in ("model", "history"):
            if self._is_set(name) and self.adjust in ("none", "cuped"):
                raise InputError(f"`{name}` is for CUPAC; set `adjust` to cupac or auto.")
        wants_covariates = self.adjust in ("cuped", "cupac") or any(
            map(self._is_set, ("model", "history"))
        )
        if wants_covariates and not (self.covariates or self.events):
            raise InputError(
                "There is nothing to adjust with: name `covariates` from before the test."
            )
        if self.events and self._is_set("history"):
            raise InputError("`history` is not used with `events`, whose past gives the features.")

    def _require_with(self, name: str, *others: str) -> None:
        for other in others:
            if self._is_set(name) and not self._is_set(other):
                raise InputError(f"`{name}` needs `{other}`. {self.options()[other].help}")
