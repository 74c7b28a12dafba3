"""Charts with a line for each name: forest plots and bars. Names stand above their marks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks
from liftwise.render.charts.canvas import FAINT, INK, MAIN, MUTED, Chart
from liftwise.render.text import shortened
from liftwise.results import Interval, Reading

MOST_ROWS = 18
MOST_PAGES = 10
_ROW_HEIGHT = 0.46
_LINE_WIDTH = 50
# An interval this many times wider than is usual leaves the chart, lest it flatten the others.
_FAR = 6


@dataclass(frozen=True)
class Lift:
    label: str
    reading: Reading
    #: Drawn beneath for comparison, such as the reading without adjustment.
    beside: Reading | None = None


def forests(
    name: str, title: str, caption: str, lifts: Sequence[Lift], names: tuple[str, str] = ("", "")
) -> Iterator[Chart]:
    """Forest plots on one scale, each short enough for a printed page. `names` are for the key."""
    drawn = [lift for lift in lifts if lift.reading.lift is not None]
    if not drawn:
        return
    limits = _limits(
        [reading for lift in drawn for reading in (lift.reading, lift.beside) if reading]
    )
    pages = math.ceil(len(lifts) / MOST_ROWS)
    for page in range(min(pages, MOST_PAGES)):
        rows = lifts[page * MOST_ROWS : (page + 1) * MOST_ROWS]
        text = "Read it as the first of these charts; the scale is the same." if page else caption
        if any(not limits[0] < end < limits[1] for row in rows for end in _ends(row)):
            text += " An arrow means that the interval goes on past the edge, perhaps without end."
        if page + 1 == MOST_PAGES < pages:
            text += " The remaining lifts are in the tables."
        is_paired = any(row.beside for row in rows)
        yield Chart(
            name,
            title if pages == 1 else f"{title} ({page + 1} of {min(pages, MOST_PAGES)})",
            text,
            partial(_forest, rows, limits, names if is_paired else None),
            0.5 + 0.3 * is_paired + (_ROW_HEIGHT + 0.12 * is_paired) * len(rows),
        )


def how_to_read(confidence: float) -> str:
    return (
        f"A dot is the best estimate and its bar the {wording.level(confidence)} interval. "
        "If the bar crosses the line at zero, the change may have done nothing."
    )


def _ends(row: Lift) -> list[float]:
    sets = [reading.lift_set or () for reading in (row.reading, row.beside) if reading]
    return [end for pieces in sets for piece in pieces for end in piece]


def _limits(readings: Sequence[Reading]) -> Interval:
    extents = [
        [value for value in values if value is not None and math.isfinite(value)] or [0.0]
        for reading in readings
        for values in [[reading.lift, *(end for piece in reading.lift_set or () for end in piece)]]
    ]
    sizes = [max(map(abs, reading)) for reading in extents]
    is_bounded = [np.isfinite(reading.lift_set or math.inf).all() for reading in readings]
    usual = np.quantile(list(compress(sizes, is_bounded)) or sizes, 0.75, method="lower")
    reach = max(_FAR * float(usual), sizes[0] * is_bounded[0]) or math.inf  # the first decides
    low = max(min(0.0, *map(min, extents)), -reach)
    high = min(max(0.0, *map(max, extents)), reach)
    margin = 0.08 * (high - low) or 0.01
    return low - margin, high + margin


def _forest(
    rows: Sequence[Lift], limits: Interval, names: tuple[str, str] | None, axes: Axes
) -> None:
    _name_rows(axes, [(row.label, _figures(row.reading)) for row in rows])
    places = np.arange(len(rows))
    axes.vlines(np.zeros(len(rows)), places + 0.46, places + 1, color=INK, linewidth=1)
    main = {"color": MAIN, "marker": "o", "markersize": 7, "label": names and names[0]}
    _intervals(axes, [row.reading for row in rows], 0.6 if names else 0.72, limits, 3, main)
    if names:
        look = {"color": MUTED, "marker": "D", "markersize": 5, "mfc": "white", "label": names[1]}
        _intervals(axes, [row.beside for row in rows], 0.83, limits, 1.4, look)
        marks.key(axes)
    axes.set_xlim(*limits)
    marks.scale(axes.xaxis, "%", signed=True)


def _figures(reading: Reading) -> str:
    if reading.lift is None:
        return "no lift"
    interval = wording.lifts(reading.lift_set) if reading.lift_set else "no interval"
    return f"{wording.percent(reading.lift, signed=True)} ({interval})"


def _intervals(
    axes: Axes,
    readings: Sequence[Reading | None],
    offset: float,
    limits: Interval,
    width: float,
    look: dict[str, Any],
) -> None:
    pieces = [
        (place + offset, *piece)
        for place, reading in enumerate(readings)
        if reading
        for piece in reading.lift_set or ()
    ]
    places, lows, highs = np.reshape(pieces, (-1, 3)).T
    colour = look["color"]
    axes.hlines(places, lows.clip(*limits), highs.clip(*limits), color=colour, linewidth=width)
    for edge, beyond, arrow in zip(
        limits, (lows < limits[0], highs > limits[1]), "<>", strict=True
    ):
        if beyond.any():
            axes.plot([edge] * beyond.sum(), places[beyond], arrow, color=colour, clip_on=False)
    lifts = marks.floats(reading and reading.lift for reading in readings)
    axes.plot(lifts, np.arange(len(readings)) + offset, linestyle="", **look)


def bars(name: str, title: str, caption: str, rows: Sequence[tuple[str, float, str]]) -> Chart:
    """A bar for each (label, share, the share in words)."""

    def draw(axes: Axes) -> None:
        shares = [share for _, share, _ in rows]
        _name_rows(axes, [(label, text) for label, _, text in rows])
        axes.barh(np.arange(len(rows)) + 0.7, shares, height=0.3, color=MAIN)
        axes.set_xlim(min(0, *shares), 1 if max(shares) > 0.25 else max(*shares, 0.01) * 1.2)
        marks.scale(axes.xaxis, "%")

    return Chart(name, title, caption, draw, 0.5 + _ROW_HEIGHT * len(rows))


def _name_rows(axes: Axes, rows: Sequence[tuple[str, str]]) -> None:
    across = axes.get_yaxis_transform()
    look: dict[str, Any] = {"transform": across, "va": "center", "in_layout": False}
    for place, (label, figures) in enumerate(rows):
        name = shortened(label, max(_LINE_WIDTH - len(figures), 8))
        axes.text(0, place + 0.26, name, **look)
        axes.text(1, place + 0.26, figures, ha="right", size=10, **look)
    axes.hlines(range(1, len(rows)), 0, 1, transform=across, color=FAINT, linewidth=0.8)
    axes.set_ylim(len(rows), 0)
    axes.set_yticks([])
