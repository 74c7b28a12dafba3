"""`switchback`, as a Python function."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from liftwise.api import (
    ByName,
    Dash,
    Data,
    DateOrder,
    DecimalMark,
    Label,
    Metrics,
    Names,
    Share,
    run_verb,
    verb,
)
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.switchback import SwitchbackResult


@verb
def switchback(
    data: Data,
    *,
    time: str,
    arm: str,
    metrics: Metrics,
    control: Label = "control",
    unit: str | None = None,
    block: str | int | timedelta | None = None,
    washout: str | int | timedelta = "auto",
    covariates: Names | Mapping[str, Names] = (),
    split: ByName = (),
    primary: str | None = None,
    lower_is_better: Names = (),
    guardrails: ByName = (),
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
) -> "Readout[SwitchbackResult]":
    """Read out a test in which whole markets were switched on and off, block by block.

    The effect is that of leaving the change on, with what carries over into later blocks.

    Example:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> on = rng.integers(2, size=400)
        >>> wait = rng.normal(20, 0.5, 400) - 2 * on - np.roll(on, 1)
        >>> hours = {"hour": range(400), "on": on, "wait": wait}
        >>> readout = switchback(hours, time="hour", arm="on", control=0, metrics="wait")
        >>> round(readout.effects[0].estimate)
        -3
    """
    return run_verb("switchback", locals())
