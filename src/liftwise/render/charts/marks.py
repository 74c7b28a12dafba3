"""Scales, keys and marks that several charts use."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from liftwise.render.charts.canvas import INK, MAIN
from liftwise.render.text import shortened

#: Markers that tell series apart without their colour.
MARKERS = "osD^vP"
#: With more points than this, markers and whiskers would run together.
CROWDED = 40


def floats(values: Iterable[Any]) -> NDArray[np.float64]:
    """The values, with NaN, which is not drawn, for those that are missing or infinite."""
    numbers = np.array(list(values), dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def scale(
    axis: XAxis | YAxis, unit: str = "", *, signed: bool = False, whole: bool = False
) -> None:
    """A few round ticks. The units "%" and "pts" are hundredths."""

    def written(value: float, _: int) -> str:
        shown = value * (100 if unit else 1)
        low, high = axis.get_view_interval()
        if abs(value) < 1e-9 * abs(high - low):
            return "0"
        size, suffix = next(
            (step for step in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if high - low >= 5 * step[0]),
            (1, ""),
        )
        digits = f"{shown / size:{'+' if signed else ''},.8g}{suffix}"
        return digits + {"pts": " pts"}.get(unit, unit)

    is_upright = axis.axis_name == "y"
    axis.set_major_locator(
        MaxNLocator(7 if is_upright else 6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    )
    axis.set_major_formatter(FuncFormatter(written))
    axis.grid(is_upright)


def level_scale(axis: XAxis | YAxis, is_rate: bool) -> None:
    scale(axis, "%" if is_rate else "")


def change_scale(axis: XAxis | YAxis, is_rate: bool) -> None:
    scale(axis, "pts" if is_rate else "", signed=True)


def zero_line(axes: Axes) -> None:
    axes.axhline(0, color=INK, linewidth=0.8)


def key(axes: Axes, columns: int = 3) -> None:
    """The legend, above the plot where it hides nothing."""
    axes.figure.legend(loc="outside upper left", ncols=columns, borderaxespad=0.2)


def series_name(name: object, width: int = 18) -> str:
    """A user's name as a legend shows it: matplotlib would leave out one that starts with _."""
    text = shortened(str(name), width)
    return " " + text if text.startswith("_") else text


def estimates(
    axes: Axes,
    places: Sequence[float],
    values: Iterable[float | None],
    ends: Iterable[Sequence[float] | None],
    **look: Any,
) -> None:
    """Points with their intervals; as a line within a band when there are many."""
    low, high = floats(pair or (None, None) for pair in ends).reshape(-1, 2).T
    look = {"color": MAIN, "marker": "o", **look}
    if len(places) > CROWDED:
        axes.fill_between(places, low, high, color=look["color"], alpha=0.2, linewidth=0)
        axes.plot(places, floats(values), color=look["color"], label=look.get("label"), lw=1.2)
    else:
        axes.vlines(places, low, high, color=look["color"], linewidth=1.6)
        axes.plot(places, floats(values), linestyle="", markersize=6, **look)
