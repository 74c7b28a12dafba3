"""`calc`, as a Python function."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from liftwise.api import Counts, Share, run_verb, verb
from liftwise.readout import Readout

if TYPE_CHECKING:
    from liftwise.results.calc import CalcResult


@verb
def calc(
    control: Counts,
    treatment: Counts,
    *,
    before: Sequence[Counts] | Mapping[str, Counts] | None = None,
    lower_is_better: bool = False,
    confidence: Share = 0.95,
) -> "Readout[CalcResult]":
    """Compare two conversion rates from four numbers.

    Example:
        >>> round(calc((900, 18_000), (972, 18_000)).effects[0].lift, 2)
        0.08
    """
    return run_verb("calc", locals())
