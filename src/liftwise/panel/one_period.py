"""Whether a result rests on a single period, as it would after a bulk order or a late report."""

import numpy as np

from liftwise import wording
from liftwise.panel.estimators.curve import EventStudy
from liftwise.results import Check, Interval

_FEWEST_PERIODS = 4
#: The share of the whole effect beyond which one period is said to carry it.
_MOST_IN_ONE = 0.7


def one_period(study: EventStudy, ci: Interval | None) -> list[Check]:
    """It only warns, since a real effect may be as brief."""
    summaries = study.summaries
    weights = summaries.weight[summaries.events] * (summaries.event_times >= 0)
    if ci is None or ci[0] <= 0 <= ci[1] or np.count_nonzero(weights) < _FEWEST_PERIODS:
        return []
    parts = summaries.effects[summaries.events] * weights
    shares = parts / parts.sum()
    if shares.max() < _MOST_IN_ONE:
        return []
    since = int(summaries.event_times[shares.argmax()])
    when = f"{wording.counted(since, 'period')} after launch" if since else "the first"
    part = "all" if shares.max() >= 1 else f"{shares.max():.0%}"
    message = (
        f"One period, {when}, holds {part} of the effect. Unless the change was meant to act "
        "only then, look for a one-off event or a fault in that period's data."
    )
    return [Check("one_period", "warn", message)]
