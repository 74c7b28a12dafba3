"""The options of `plan`."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.did import BASELINES, UNIT_NAMES, DidSpec
from liftwise.specs.losses import Margin
from liftwise.specs.options import FRACTION, Data, Flag, Many, Number, Whole, option
from liftwise.specs.past import CHANGE, MOST_ARMS, PANEL_OPTIONS, WHO, PastSpec
from liftwise.specs.units import UnitSpec

USUAL_POWER = 0.8
MOST_DAYS = 3650
#: Of a monitored test whose days are not known.
USUAL_LOOKS = 28
_REDUCTION = Number(-1e-12, 1, "at least 0 and below 1, such as 0.3 or 30%", "SHARE")
#: From 40 treated units on, `did` runs no backtest.
MOST_CHOSEN = 39
_AMOUNT = Number(0, 1e100, "an amount above zero")
_SIZES = ("per_arm", "total", "days", "periods")
#: The options that a plan from numbers alone has no use for.
NEED_DATA = [entry.name for entry in fields(UnitSpec) if entry.name != "confidence"]
NEED_DATA += ["block", "washout", "since", *PANEL_OPTIONS]
NEED_DATA += ["choose", "include", "exclude", "cost_per_unit", "budget"]


class Folder(Data):
    """In a plan file, it is relative to that file, as data are."""

    metavar = "FOLDER"


class Baseline(Number):
    """A number or, as `did` has it, the name of the periods that change is measured from."""

    def read(self, value: Any) -> Any:
        try:
            return BASELINES.read(value)
        except ValueError:
            return super().read(value)

    def words(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else super().words(value)


@dataclass(frozen=True)
class PlanSpec(PastSpec):
    """Find the size, the power or the detectable effect of a test, whichever is left out."""

    verb = "plan"
    example = (
        "liftwise plan --baseline 5% --mde 10% --per-week 20000\n"
        "liftwise plan users.csv --metric revenue --covariate pre_revenue --mde 5%"
    )
    who = (*WHO, "choose")

    baseline: float | str | None = option(
        Baseline(-1e100, 1e100),
        "Without data: today's rate, or with `sd` today's mean. For a panel: average or last.",
    )
    sd: float | None = option(
        Number(1e-100, 1e100, "a number above zero and below 1e100"),
        "Without data: one unit's standard deviation.",
    )
    mde: float | None = option(CHANGE, "The smallest lift worth finding, such as 5%.")
    margin: float | None = option(
        Margin(1e100), "In place of `mde`, the loss that a do-no-harm test must rule out."
    )
    monitor: bool = option(Flag(), "The test will be read every day, with planned units.", False)
    power: float | None = option(FRACTION, "The chance of finding it; 80% if not given.")
    per_arm: int | None = option(Whole(2), "Units in each arm; in the smallest, if they differ.")
    total: int | None = option(Whole(4), "Units in all arms together.")
    days: int | None = option(Whole(1, MOST_DAYS), "How long the test may run.")
    per_week: float | None = option(
        Number(0, 1e12, "above zero and below a trillion"),
        "New units that enter the test each week.",
    )
    variance_reduction: float | None = option(
        _REDUCTION, "Without data: the share of the variance that covariates will remove."
    )
    arms: int | None = option(
        Whole(2, MOST_ARMS), "How many arms, with the control; 2 if not given."
    )
    sides: int = option(Whole(1, 2), "Whether the test is one-sided or two-sided.", 2)
    lower_is_better: tuple[str, ...] = option(
        DidSpec.options()["lower_is_better"].kind, "A metric whose fall to plan for, or true.", ()
    )
    project: str | None = option(
        Folder(), "A project whose past tests give the effect to plan for, and the baseline."
    )
    choose: tuple[int, ...] = option(
        Many(Whole(1, MOST_CHOSEN)), "For a panel: find the best sets of this many units.", ()
    )
    include: tuple[str, ...] = option(UNIT_NAMES, "A unit that every chosen set must hold.", ())
    exclude: tuple[str, ...] = option(UNIT_NAMES, "A unit that may only be a control.", ())
    cost_per_unit: float | None = option(
        _AMOUNT, "With `choose`: the spend that adds one to the metric, such as one order."
    )
    budget: float | None = option(_AMOUNT, "The most that a chosen design may cost.")

    @property
    def wanted_power(self) -> float:
        return self.power or USUAL_POWER

    @property
    def falling(self) -> list[str]:
        """The metrics that `lower_is_better` names."""
        return [name for name in self.lower_is_better if name.lower() not in ("true", "false")]

    def direction(self, metric: str) -> int:
        falls = {"true", wording.folded(metric)} & set(map(wording.folded, self.lower_is_better))
        return -1 if falls or (self.mde or 0) < 0 else 1

    @property
    def solved(self) -> Literal["size", "power", "mde"]:
        """Which of the three was left out."""
        return "mde" if not self.target else "power" if self.has_size else "size"

    @property
    def target(self) -> float | None:
        """The size of the effect to find, or of the loss to rule out."""
        return self.margin or (self.mde and abs(self.mde))

    @property
    def has_size(self) -> bool:
        return any(map(self._is_set, _SIZES))

    def validate(self) -> None:
        self._validate_margin()
        self._validate_question()
        self._validate_choice()
        if self.project:  # the rest is validated once the project has filled it in
            self.refuse(["absolute"], "does not go with `project`, whose lifts are relative")
            return
        if self.data is None:
            self._validate_numbers()
            return
        if self.block:
            self.validate_blocks("mde", "power", "days", "periods", "arms", "lower_is_better")
            if len(self.metrics) > 1:
                raise InputError("A switchback is planned for one of `metrics` at a time.")
            return
        measured = ["sd", "variance_reduction"]
        if not (self.is_panel and isinstance(self.baseline, str)):
            measured.append("baseline")
        self.refuse(measured, "is measured from the data; leave it out")
        if self.is_panel:
            sizes = ["per_arm", "total", "per_week", "arms", "sides"]
            self.refuse(sizes, "is not for a panel, whose size is `periods` or `days`")
            self.refuse(["margin", "monitor"], "is for a randomized test, not a panel")
        self.validate_past()

    def _validate_margin(self) -> None:
        margin: float | str | None = self.margin
        if isinstance(margin, str):  # an amount, as ab takes it
            object.__setattr__(self, "margin", float(margin.removesuffix(" abs")))
            object.__setattr__(self, "absolute", True)
        if self.margin and self.mde:
            raise InputError(
                "`margin` plans for a change that does nothing, and `mde` for one that gains. "
                "Give one of them."
            )
        if self.margin and self.margin >= 1 and not self.absolute:
            raise InputError(
                "`margin` is a share below 1, such as 0.03 or 3%, or needs `absolute`."
            )

    def _validate_choice(self) -> None:
        self._require_with("budget", "cost_per_unit")
        if not self.choose:
            self.refuse(["include", "exclude", "cost_per_unit"], "needs `choose`")
            return
        fixed = ["controls", "control_units", "baseline", "inference", "weights"]
        self.refuse(fixed, "does not go with `choose`, which ranks sets by the default's backtest")
        if len(self.include) > max(self.choose):
            raise InputError(
                f"`include` names {len(self.include)} units, but `choose` asks for at most "
                f"{max(self.choose)}."
            )

    def _validate_question(self) -> None:
        sizes = [f"`{name}`" for name in _SIZES if self._is_set(name)]
        if len(sizes) > 1:
            raise InputError(f"{wording.joined(sizes)} each set the size; give one of them.")
        if sizes and self.target and self.power:
            raise InputError(
                f"`{'margin' if self.margin else 'mde'}`, `power` and {sizes[0]} are all given, so "
                "there is nothing to solve for. Leave one out."
            )
        if self.wanted_power <= self.alpha + 1e-12:
            raise InputError(
                f"`power` must be above the significance level of {wording.level(self.alpha)}, "
                f"which chance alone reaches; got {wording.level(self.wanted_power)}."
            )
        if self.days and not (self.per_week or self.time):
            raise InputError("`days` needs `per_week`, or a log that shows how units arrive.")
        if self.arms and self.split and self.arms != len(self.split):
            raise InputError(f"`arms` is {self.arms}, but `split` has {len(self.split)} arms.")

    def _validate_numbers(self) -> None:
        self.refuse(NEED_DATA, "needs data: give a file or a table first")
        if not isinstance(self.baseline, float):
            raise InputError("Give `baseline`, such as 5%, or data to measure it from.")
        if self.falling:
            raise InputError("Without data there are no metrics, so `lower_is_better` takes true.")
        if not (self.target or self.has_size):
            raise InputError("Give `mde` to get the size, or `per_arm` to get the effect it finds.")
        if self.sd is None and not 0 < self.baseline < 1:
            raise InputError(
                f"`baseline` must be a rate between 0 and 100%, such as 0.05 or 5%; got "
                f"{self.baseline:g}. If it is a mean, give `sd` too."
            )
        if self.baseline == 0 and self.target and not self.absolute:
            raise InputError("A `baseline` of zero has no relative lift; set `absolute`.")
