"""Turns a chart into a matplotlib figure or inline SVG, the same whatever the user's settings."""

import html
import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from liftwise.render.text import shortened

# Okabe and Ito's blue and vermilion. No chart tells things apart by colour alone.
MAIN, ACCENT, MUTED, INK, FAINT = "#0072b2", "#d55e00", "#767f89", "#1f2933", "#e4e7eb"
#: In inches. Narrow, so that the text is still legible when a phone shows the whole width.
_WIDTH = 5.0
_TITLE_HEIGHT = 0.35
_EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei")
_STYLE = {
    "font.size": 11,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 2,
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    "xtick.color": MUTED,
    "ytick.left": False,
}
# matplotlib takes its settings from one table, which is lent to one chart at a time and put back.
_settings_lock = threading.RLock()


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    #: How to read it.
    caption: str
    draw: Callable[[Axes], None]
    height: float = 3.2


class ChartFigure(Figure):
    """Shows itself in a notebook, which a plain figure does only once pyplot is loaded."""

    def _repr_html_(self) -> str:
        return f'<div style="max-width:32rem">{_inline(self, self.get_label(), "")}</div>'


class Figures(list[Figure]):
    """A list that a notebook shows as its pictures."""

    def _repr_html_(self) -> str:
        return "".join(drawn._repr_html_() for drawn in self if isinstance(drawn, ChartFigure))


def figure(chart: Chart, *, titled: bool = True) -> Figure:
    with _styled():
        size = _WIDTH, chart.height + _TITLE_HEIGHT * titled
        drawn = ChartFigure(figsize=size, layout="constrained")
        drawn.set_label(chart.name)
        # The legend belongs to an inner figure, or it would take the same place as the title.
        chart.draw(drawn.add_subfigure(drawn.add_gridspec()[0]).add_subplot())
        if titled:
            drawn.suptitle(shortened(chart.title, 48), x=0.01, ha="left", size=12, weight="bold")
    return drawn


def svg(chart: Chart, place: int) -> str:
    """`place` keeps the ids of one chart apart from those of the others on the page."""
    return _inline(figure(chart, titled=False), chart.title, str(place))


def _inline(drawn: Figure, label: object, salt: str) -> str:
    buffer = io.StringIO()
    with _styled(**{"svg.hashsalt": salt}), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawn.savefig(buffer, format="svg")
    text = buffer.getvalue()
    width, height = 72 * drawn.get_size_inches()
    body = re.sub(r'<g id="[^"]*"', "<g", text[text.index("<g ") :])
    body = re.sub(r"\s*\n\s*", " ", body)
    return (
        f'<svg viewBox="0 0 {width:g} {height:g}" role="img" stroke-linejoin="round" '
        f'aria-label="{html.escape(shortened(str(label), 200))}">{body}'
    )


@contextmanager
def _styled(**settings: Any) -> Iterator[None]:
    with _settings_lock, style.context(["default", {**_STYLE, **_fonts(), **settings}]):
        yield


@cache
def _fonts() -> dict[str, Any]:
    installed = set(font_manager.get_font_names())
    return {"font.family": ["DejaVu Sans", *filter(installed.__contains__, _EAST_ASIAN_FONTS)]}
