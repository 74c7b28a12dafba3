"""`plan`, as a Python function."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Literal

from liftwise.api import (
    Absent,
    Adjust,
    ByName,
    Controls,
    Dash,
    Data,
    DateOrder,
    DecimalMark,
    Inference,
    Labels,
    Metrics,
    Names,
    Period,
    PeriodLength,
    Scale,
    Share,
    Tables,
    run_verb,
    verb,
)
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.plan import PlanResult, RolloutPlanResult, SwitchbackPlanResult


@verb
def plan(
    data: Data | None = None,
    *,
    metrics: Metrics = (),
    baseline: Share | None = None,
    sd: float | None = None,
    mde: Share | None = None,
    margin: Share | None = None,
    monitor: bool = False,
    power: Share | None = None,
    per_arm: int | None = None,
    total: int | None = None,
    days: int | None = None,
    per_week: float | None = None,
    variance_reduction: Share | None = None,
    arms: int | None = None,
    sides: Literal[1, 2] = 2,
    lower_is_better: Names | bool = (),
    split: ByName | Sequence[Share] = (),
    absolute: bool = False,
    unit: str | None = None,
    covariates: Names | Mapping[str, Names] = (),
    adjust: Adjust = "auto",
    model: object = None,
    history: Data | None = None,
    strata: Names = (),
    cap: Share | Mapping[str, Share] | None = None,
    trigger: str | None = None,
    events: Tables | None = None,
    attributes: Data | None = None,
    time: str | None = None,
    event_time: str | None = None,
    window: str | timedelta | None = None,
    windows: Mapping[str, str | timedelta] | Names = (),
    until: str | date | None = None,
    features_before: str | date | None = None,
    since: str | date | None = None,
    n_treated: int | None = None,
    project: str | PathLike[str] | None = None,
    choose: int | Sequence[int] = (),
    include: Labels = (),
    exclude: Labels = (),
    budget: float | None = None,
    cost_per_unit: float | None = None,
    periods: int | None = None,
    treated_units: Labels = (),
    treated: str | None = None,
    start: str | None = None,
    launch: Period | None = None,
    control_units: Labels = (),
    end: Period | None = None,
    period: PeriodLength | None = None,
    first_period: Period | None = None,
    absent: Absent | None = None,
    controls: Controls = "auto",
    scale: Scale = "auto",
    inference: Inference = "auto",
    weights: str | None = None,
    cluster: str | None = None,
    block: str | int | timedelta | None = None,
    washout: str | int | timedelta = "auto",
    metric: str | None = None,
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[PlanResult | RolloutPlanResult | SwitchbackPlanResult]":
    """Find the size, the power or the detectable effect of a test, whichever is left out.

    Give a `baseline`, or past units, logs or a panel to measure it from. `metric`, as `did` spells
    it, may stand for `metrics`.

    Example:
        >>> plan(baseline="5%", mde="10%").details["per_arm"]
        31234
    """
    return run_verb("plan", locals())
