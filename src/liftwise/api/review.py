"""`review`, as a Python function."""

from typing import TYPE_CHECKING, Literal

from liftwise.api import Dash, Data, DateOrder, DecimalMark, Labels, Names, Share, run_verb, verb
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.review import ReviewResult


@verb
def review(
    data: Data,
    *,
    lower_is_better: Names = (),
    shipped: Labels = (),
    lift_unit: Literal["fraction", "percent"] | None = None,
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
) -> "Readout[ReviewResult]":
    """Learn from past tests: the win rate, each lift shrunk, and the honest total.

    The data are a project folder, or a table with the columns test, lift and se, and perhaps arm,
    metric, shipped and lower_is_better.

    Example:
        >>> lifts = [0.05, 0.01, -0.01, 0.02, -0.03, 0.0, 0.01, -0.02, 0.02, -0.01]
        >>> metric = review({"test": range(10), "lift": lifts, "se": [0.02] * 10}).result.metrics[0]
        >>> metric.win_rate, metric.claimed_total, metric.shrunk_total < 0.03
        (0.1, 0.05, True)
    """
    return run_verb("review", locals())
