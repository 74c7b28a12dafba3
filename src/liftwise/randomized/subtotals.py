"""Refuses a unit table in which a row adds up the others."""

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.stats.arrays import Array
from liftwise.stats.moments import Moments

# A total is often of values that were rounded afterwards.
_ROUNDING = 1e-4
# A few small counts or equal prices often add up to another. This many seldom do.
_FEWEST_PARTS, _FEWEST_IN_EVERY_ARM = 10, 2.5


def refuse_totals(metric: str, by_arm: Moments, shift: float, largest: Array) -> None:
    """`by_arm` is of (numerator less `shift` times denominator, denominator)."""
    uncentred = np.array([1, shift])
    sums = by_arm.power_sum(0, 1) + shift * by_arm.power_sum(1, 1)
    squares = by_arm.products[:, :2, :2] @ uncentred @ uncentred
    parts = [*map(_parts, largest, sums, squares)]
    overall = _parts(largest.max(), sums.sum(), squares.sum())
    if overall >= _FEWEST_PARTS:
        total, others = largest.max(), "all the other rows"
    elif max(parts) >= _FEWEST_PARTS or (len(parts) > 1 and min(parts) >= _FEWEST_IN_EVERY_ARM):
        total, others = largest[np.argmax(parts)], "its arm's other rows"
    else:
        return
    raise InputError(
        f"One row of {wording.quoted(metric)} holds {total:,.12g}, the sum of {others}, so it is a "
        "total and not a unit. Delete the rows of totals, or leave them out with `where`. If it "
        "is a real unit, name the column of ids as `unit`."
    )


def _parts(largest: float, total: float, squares: float) -> float:
    """If the largest value is the sum of the rest, their effective number; otherwise 0."""
    rest = squares - largest**2
    is_total = largest > 0 and abs(total - 2 * largest) <= _ROUNDING * largest
    return largest**2 / rest if is_total and rest > 0 else 0.0
