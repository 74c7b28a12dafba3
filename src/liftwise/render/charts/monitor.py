"""The running effect of a monitored test, date by date."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from liftwise import wording
from liftwise.render.charts import marks
from liftwise.render.charts.canvas import ACCENT, MAIN, Chart
from liftwise.results.ab import AbResult
from liftwise.results.monitor import DateReading

_MOST_ARMS = 4
# The first days' bounds are so wide that they would flatten the rest.
_WIDTHS_SHOWN = 3


def by_date(result: AbResult) -> Iterator[Chart]:
    primaries = [effect for effect in result.overall if effect.metric == result.primary]
    for effect in primaries[:_MOST_ARMS]:
        readings = [own for own in result.by_date if own.arm == effect.arm]
        if not (readings and readings[-1].ci and np.isfinite(readings[-1].ci).all()):
            continue
        limit = effect.margin
        as_lift = readings[-1].has_bounded_lift and not (limit and limit.is_absolute)
        line = None
        if limit and (as_lift or limit.is_absolute):
            line = limit.loss if effect.metric in result.lower_is_better else -limit.loss
        caption = (
            f"The line is the {'lift' if as_lift else 'effect'} among the units that had been "
            f"counted by each date. The band is its {wording.level(result.spec.confidence)} "
            f"interval, which allows for every look: the test may stop once it is clear of "
            f"{'the dashed margin' if line else 'zero'}."
        )
        unit = "%" if as_lift else "pts" if effect.is_rate else ""
        title = f"{effect.metric} by date, for {effect.arm}"
        yield Chart("by_date", title, caption, partial(_draw, readings, unit, line), 2.8)


def _draw(readings: Sequence[DateReading], unit: str, margin: float | None, axes: Axes) -> None:
    days = [date.fromisoformat(own.date).toordinal() for own in readings]
    values = marks.floats(own.lift if unit == "%" else own.estimate for own in readings)
    ends = np.array([_ends(own, as_lift=unit == "%") for own in readings])
    width = (ends[-1, 1] - ends[-1, 0]) or 1.0
    bottom = min(ends[-1, 0], 0, margin or 0) - (_WIDTHS_SHOWN - 1) / 2 * width
    top = max(ends[-1, 1], 0, margin or 0) + (_WIDTHS_SHOWN - 1) / 2 * width
    low, high = np.clip(ends, bottom - 10 * width, top + 10 * width).T
    axes.fill_between(days, low, high, color=MAIN, alpha=0.2, linewidth=0)
    axes.plot(days, values, color=MAIN)
    marks.estimates(axes, days[-1:], values[-1:], ends[-1:].tolist())
    marks.zero_line(axes)
    if margin:
        axes.axhline(margin, color=ACCENT, linestyle="--", linewidth=1.4)
    axes.set(xlim=(days[0] - 1, days[-1] + 1), ylim=(bottom, top))
    marks.scale(axes.yaxis, unit, signed=True)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda day, _: f"{date.fromordinal(int(day)):%d %b}")
    )


def _ends(reading: DateReading, *, as_lift: bool) -> tuple[float, float]:
    if as_lift and reading.lift_set:
        return reading.lift_set[0][0], reading.lift_set[-1][1]
    return (None if as_lift else reading.ci) or (-np.inf, np.inf)
