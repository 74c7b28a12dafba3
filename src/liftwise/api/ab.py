"""`ab`, as a Python function."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import TYPE_CHECKING

from liftwise.api import (
    Adjust,
    ByName,
    Dash,
    Data,
    DateOrder,
    DecimalMark,
    IntervalMethod,
    Label,
    Metrics,
    Names,
    Share,
    Tables,
    run_verb,
    verb,
)
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.ab import AbResult


@verb
def ab(
    data: Data,
    *,
    arm: Names,
    metrics: Metrics,
    control: Label | Mapping[str, Label] = "control",
    experiment_column: str | None = None,
    experiment: Label | None = None,
    split: ByName | Mapping[str, ByName] = (),
    primary: str | None = None,
    lower_is_better: Names = (),
    guardrails: ByName = (),
    margin: Share | None = None,
    per_year: float | None = None,
    segments: Metrics = (),
    took: str | None = None,
    interval: IntervalMethod = "auto",
    planned_units: int | None = None,
    by_day: bool = True,
    count: str | None = None,
    sum_squares: Mapping[str, str] | Names = (),
    variances: Mapping[str, str] | Names = (),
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
) -> "Readout[AbResult]":
    """Read out a randomized test, from a table of units, from totals or from raw logs.

    Covariates from before the test reduce its variance, by CUPED or CUPAC. The lift's interval is
    Fieller's.

    Example:
        >>> totals = {"variant": ["control", "new"], "users": [9000, 9000], "buyers": [900, 1035]}
        >>> readout = ab(totals, arm="variant", metrics="buyers", count="users")
        >>> readout.verdict.decision, round(readout.effects[0].lift, 2)
        ('ship', 0.15)
    """
    return run_verb("ab", locals())
