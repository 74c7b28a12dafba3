"""The options of `surrogate`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from liftwise.errors import InputError
from liftwise.specs.base import DataSpec
from liftwise.specs.options import COLUMN, DATA, Many, NamedData, Number, Object, Text, option
from liftwise.specs.units import METRIC, Split

MOST_SIGNALS = 200
_SQUARED_ERROR = Number(-1e-300, math.inf, "a mean squared error of zero or more")


@dataclass(frozen=True)
class SurrogateSpec(DataSpec):
    """Read out a running test on a prediction of an outcome that has not arrived yet."""

    verb = "surrogate"
    example = (
        "liftwise surrogate test.csv --arm variant --outcome hired \\\n"
        "  --surrogate applies --surrogate replies \\\n"
        "  --history past_users.csv --validation past_test.csv"
    )

    arm: str = option(COLUMN, "The column that says which arm a row was in.", required=True)
    control: str = option(Text("ARM"), "The arm to compare with.", "control")
    outcome: str | None = option(METRIC, "The late outcome, a column of `history`.")
    surrogates: tuple[str, ...] = option(
        Many(COLUMN, MOST_SIGNALS), "An early signal to predict from.", (), flag="surrogate"
    )
    history: Any = option(DATA, "Past units with both the signals and the outcome.")
    validation: Any = option(NamedData(), "A finished test with both the signals and the outcome.")
    prediction: str | None = option(COLUMN, "A prediction of your own, in place of `surrogates`.")
    mse: float | None = option(
        _SQUARED_ERROR, "The mean squared error of `prediction`, in place of `history`."
    )
    events: Any = option(DATA, "The test's events. Each gets a prediction, summed for each unit.")
    validation_events: Any = option(NamedData(), "The events of each test in `validation`.")
    unit: str | None = option(COLUMN, "What was randomized. Rows that share it are one cluster.")
    covariates: tuple[str, ...] = option(
        Many(COLUMN), "A column from before the test, to reduce variance.", (), flag="covariate"
    )
    strata: tuple[str, ...] = option(
        Many(COLUMN, 10), "A column within whose groups the split was fixed.", (), flag="stratum"
    )
    split: Mapping[str, float] = option(Split(), "An arm's planned share; equal if not given.", ())
    lower_is_better: tuple[str, ...] = option(
        Many(Text("METRIC")), "The outcome's name, if it should fall.", ()
    )
    model: Any = option(Object(), "A scikit-learn regressor in place of the built-in learner.")

    def validate(self) -> None:
        self.require_data()
        self._validate_prediction()
        if not self.outcome and (self.history is not None or self.validation):
            raise InputError("`outcome` is needed: name the late outcome, such as hired.")
        if self.draws:
            raise InputError("`draws` is not used: surrogate does no resampling.")
        self._validate_events()

    def _validate_prediction(self) -> None:
        if bool(self.surrogates) == bool(self.prediction):
            raise InputError(
                "Name either the early signals in `surrogates` or your own `prediction`"
                + (", not both." if self.prediction else ".")
            )
        if self.surrogates and self.history is None:
            raise InputError("`history` is needed: past units with the signals and the outcome.")
        if self.surrogates and self.mse is not None:
            raise InputError("`mse` is for `prediction`; a learned error is measured on `history`.")
        if self.prediction and (self.history is None) == (self.mse is None):
            raise InputError(
                "`prediction` needs its error: give either `history` to measure it, or `mse`."
            )
        if self.prediction and self.model is not None:
            raise InputError("`model` learns from `surrogates`; it is not used with `prediction`.")

    def _validate_events(self) -> None:
        if self.events is None:
            if self.validation_events:
                raise InputError("`validation_events` needs `events`, those of the running test.")
        elif not self.unit:
            raise InputError("`events` needs `unit`, the column that says whose event it is.")
        elif len(self.validation or ()) != len(self.validation_events or ()):
            raise InputError(
                "With `events`, give one table of `validation_events` for each of `validation`, "
                "in the same order."
            )
