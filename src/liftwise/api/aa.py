"""`aa`, as a Python function."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING

from liftwise.api import (
    Absent,
    Adjust,
    Baseline,
    ByName,
    Controls,
    Dash,
    Data,
    DateOrder,
    DecimalMark,
    Inference,
    IntervalMethod,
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
    from liftwise.results.aa import AaResult


@verb
def aa(
    data: Data,
    *,
    metrics: Metrics = (),
    effect: Share | None = None,
    monitor: bool = False,
    interval: IntervalMethod = "auto",
    baseline: Baseline = "auto",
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
) -> "Readout[AaResult]":
    """Count false positives in placebo splits or rollouts of data that holds no test.

    `metric`, as `did` spells it, may stand for `metrics`.

    Example:
        >>> readout = aa({"revenue": list(range(1000))}, metrics="revenue")
        >>> 0.03 < readout.result.rates[0].false_positive_rate < 0.07
        True
    """
    return run_verb("aa", locals())
