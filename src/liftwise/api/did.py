"""`did`, as a Python function."""

from datetime import timedelta
from typing import TYPE_CHECKING

from liftwise.api import (
    Absent,
    Baseline,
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
    run_verb,
    verb,
)
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.did import DidResult


@verb
def did(
    data: Data,
    *,
    unit: str,
    time: str,
    metric: Metrics,
    treated_units: Labels = (),
    treated: str | None = None,
    start: str | None = None,
    launch: Period | None = None,
    control_units: Labels = (),
    end: Period | None = None,
    cooldown: str | int | timedelta | None = None,
    spend: str | float | None = None,
    arm: str | None = None,
    period: PeriodLength | None = None,
    first_period: Period | None = None,
    absent: Absent | None = None,
    controls: Controls = "auto",
    scale: Scale = "auto",
    inference: Inference = "auto",
    weights: str | None = None,
    covariates: Names = (),
    strata: Names = (),
    cluster: str | None = None,
    baseline: Baseline = "auto",
    placebo_metrics: Metrics = (),
    lower_is_better: Names | bool = (),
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
) -> "Readout[DidResult]":
    """Measure a rollout that could not be randomized, by difference-in-differences.

    Say who was treated when in one of three ways: a 0/1 column in `treated`; a column of launch
    dates in `start`; or one `launch` for `treated_units` or for a group flag in `treated`.

    Example:
        >>> panel = {"city": list("aabb"), "week": [1, 2, 1, 2], "sales": [10, 15, 20, 22]}
        >>> options = {"treated_units": "a", "launch": 2, "scale": "level"}
        >>> did(panel, unit="city", time="week", metric="sales", **options).effects[0].estimate
        3.0
    """
    return run_verb("did", locals())
