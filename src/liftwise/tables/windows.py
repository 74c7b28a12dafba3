"""Each metric's window: how long after a unit's exposure its events count."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.units import UnitSpec, as_timedelta
from liftwise.sql.expressions.formulas import DAYS_SINCE_EXPOSURE
from liftwise.sql.expressions.metrics import Metric, find_metric
from liftwise.sql.instants import DAY, HOUR, MICROSECOND
from liftwise.stats.arrays import Array
from liftwise.tables.coverage import next_midnight

#: Microseconds by metric. None runs to the end of the logs.
Windows = Mapping[str, int | None]

_MINUTE = HOUR // 60
_HORIZON = 1100 * DAY


def metric_windows(
    spec: UnitSpec, metrics: Sequence[Metric], dated: Collection[str], usual: str | None = None
) -> Windows:
    """Its own, or else `window`, or else the days that it reads, or else the `usual` one.

    `dated` are the event logs that have only dates.
    """
    names = [metric.name for metric in metrics]
    own = {find_metric(name, names, "windows"): span for name, span in spec.windows.items()}
    windows = {}
    for metric in metrics:
        window = length(own.get(metric.name, spec.window))
        if metric.reads_elapsed:
            window = _held_to_its_days(metric, window, metric.sources <= set(dated))
        windows[metric.name] = window or length(usual)
    return windows


def length(span: str | None) -> int | None:
    return as_timedelta(span) // MICROSECOND if span else None


def spelled_length(window: int) -> str:
    """As the option takes it."""
    for size, unit in ((DAY, "d"), (HOUR, "h")):
        if window % size == 0:
            return f"{window // size}{unit}"
    return f"{window / _MINUTE:g}min"


def shortest(windows: Windows) -> int | None:
    """How long a unit waits before any metric counts it."""
    return min(window or 0 for window in windows.values()) or None


def longest(windows: Windows) -> int | None:
    """Of those that close. The others run to the end of the logs."""
    return max(filter(None, windows.values()), default=None)


def first_read(metric: Metric) -> int:
    """How long after exposure the first event can come that a metric counts."""
    if not metric.reads_elapsed:
        return 0
    from liftwise.sql.expressions.days import days_read

    times = _instants(is_dated=False)
    return min(
        (int(times[part.argmax()]) for part in days_read(metric.text, times / DAY)), default=0
    )


def _held_to_its_days(metric: Metric, window: int | None, is_dated: bool) -> int | None:
    """A unit that has not lived through a metric's days would count as one that did nothing."""
    from liftwise.sql.expressions.days import days_read

    times, name = _instants(is_dated), wording.quoted(metric.name)
    # Just after each instant, as hardly any timed event falls exactly on one.
    parts = days_read(metric.text, (times + (0 if is_dated else 1)) / DAY)
    if not all(part.any() for part in parts):
        raise InputError(
            f"No event can meet the condition on {DAYS_SINCE_EXPOSURE} in {name}. It runs from 0, "
            f"{'in whole days' if is_dated else 'with fractions of a day'}; for day 7, write "
            f"floor({DAYS_SINCE_EXPOSURE}) = 7."
        )
    # A part that ends needs the window to reach its last day, and any other its first.
    needed = max((int(times[part][0 if part[-1] else -1]) for part in parts), default=0)
    if window and window > needed:
        return window
    if not window and parts and not any(part[-1] for part in parts):
        on_the_dot = np.any([*parts, *days_read(metric.text, times / DAY)], axis=0)
        return next_midnight(int(times[on_the_dot][-1]))
    if not needed:
        return None
    cause = f"its window of {spelled_length(window)} has closed" if window else "has no window"
    advice = wording.setting("windows", {metric.name: spelled_length(next_midnight(needed))})
    raise InputError(
        f"{name} reads events on day {needed // DAY} since exposure, counting from 0, but {cause}. "
        f"Give it at least {advice}."
    )


def _instants(is_dated: bool) -> Array:
    """The times since exposure at which a metric's conditions are tried."""
    if is_dated:
        return np.arange(0, _HORIZON + 1, DAY)
    return np.append(np.arange(0, 3 * DAY, _MINUTE), np.arange(3 * DAY, _HORIZON + 1, HOUR))
