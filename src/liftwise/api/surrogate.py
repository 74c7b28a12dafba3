"""`surrogate`, as a Python function."""

from typing import TYPE_CHECKING

from liftwise.api import (
    ByName,
    Dash,
    Data,
    DateOrder,
    DecimalMark,
    Label,
    Names,
    Share,
    Tables,
    run_verb,
    verb,
)
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.surrogate import SurrogateResult


@verb
def surrogate(
    data: Data,
    *,
    arm: str,
    outcome: str | None = None,
    surrogates: Names = (),
    history: Data | None = None,
    validation: Tables | None = None,
    control: Label = "control",
    prediction: str | None = None,
    mse: float | None = None,
    events: Data | None = None,
    validation_events: Tables | None = None,
    unit: str | None = None,
    covariates: Names = (),
    strata: Names = (),
    split: ByName = (),
    lower_is_better: Names = (),
    model: object = None,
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
) -> "Readout[SurrogateResult]":
    """Read out a running test on a prediction of an outcome that has not arrived yet.

    The prediction is learned from `surrogates` on `history`, or is your own. Its error widens the
    interval, and finished tests in `validation` show whether it can be trusted.

    Example:
        >>> test = {"variant": ["control", "new"] * 50, "score": [0.2, 0.3, 0.4, 0.5] * 25}
        >>> readout = surrogate(test, arm="variant", prediction="score", mse=0.2)
        >>> readout.verdict.decision, round(readout.effects[0].estimate, 2)
        ('inconclusive', 0.1)
    """
    return run_verb("surrogate", locals())
