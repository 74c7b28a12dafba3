"""Whether the gap between treated and control units jumped in the last periods before launch.

A baseline averages over such a jump, so most of it is counted as effect. Tests of a trend miss it,
and so do placebos among units, which include the one that jumped.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from liftwise import wording
from liftwise.panel.checks import LEVEL
from liftwise.panel.estimators.curve import EventStudy
from liftwise.panel.estimators.rollout import row_means
from liftwise.results import Check, Interval, Status
from liftwise.stats.arrays import Array, divide
from liftwise.stats.rules import Student

_FEWEST_PERIODS = 12
#: How many last periods are tried, each against at least `_REFERENCE` that come before them.
_LENGTHS, _REFERENCE = (1, 2, 4, 8), 4
_MOST_CONTROLS = 200


def early_start(study: EventStudy, ci: Interval | None, *, is_rate: bool) -> list[Check]:
    """Nothing, unless the gap clearly jumped. It fails if the jump could explain the result."""
    from scipy.special import stdtr

    summaries, rollout = study.summaries, study.summaries.comparisons.rollout
    before = (summaries.event_times < 0) & (summaries.weight[summaries.events] > 0)
    if ci is None or len(rollout.starts) > 1 or before.sum() < _FEWEST_PERIODS:
        return []
    gaps = summaries.effects[summaries.events][before]
    controls = rollout.members[-1][:_MOST_CONTROLS]
    paths = rollout.values[controls][:, np.flatnonzero(before)]
    paths = paths / rollout.unit_scale[controls, None]
    lengths = [length for length in _LENGTHS if 6 * length <= len(gaps)]
    jumps = []
    for length in lengths:
        steps = _steps(gaps, length)
        sd = float(np.sqrt(np.mean(steps[:-length] ** 2))) * _roughness(paths, length)
        if sd > rollout.rounding:
            df = max((len(steps) - length) / length, 2)
            jumps.append((2 * float(stdtr(df, -abs(steps[-1]) / sd)), length, steps[-1], sd, df))
    if not jumps or (p := min(jumps)[0] * len(lengths)) >= LEVEL:
        return []

    _, length, jump, sd, df = min(jumps)
    sign = np.sign(jump)
    carried = sign * gaps[-length:].mean() + sd * float(Student(df).multiplier(0.05))
    status: Status = "fail" if 0 < min(sign * ci[0], sign * ci[1]) <= carried else "warn"
    message = (
        f"In the last {wording.counted(length, 'period')} before launch, the gap to the controls "
        f"jumped by {wording.amount(float(jump), rate=is_rate, signed=True)} "
        f"({wording.p_equals(p)}). If that lasted, it "
        f"{'could explain the result' if status == 'fail' else 'is partly counted as effect'}. "
        "Find out whether the change began early, or something else happened in a treated unit."
    )
    return [Check("early_start", status, message, p)]


def _steps(gaps: Array, length: int) -> Array:
    """At each time, the mean of the latest periods less that of those before them."""
    windows = sliding_window_view(gaps, length + max(length, _REFERENCE), axis=-1)
    return np.asarray(windows[..., -length:].mean(axis=-1) - windows[..., :-length].mean(axis=-1))


def _roughness(paths: Array, length: int) -> float:
    """How much more than usual the controls parted at the last step, as they do at a holiday."""
    steps = _steps(paths, length).T
    spread = np.nan_to_num(row_means(np.abs(steps - row_means(steps)[:, None])))
    return max(float(divide(spread[-1], spread.mean(), otherwise=1.0)), 1.0)
