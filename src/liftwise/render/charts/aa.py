"""The charts of `aa`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from liftwise.render.charts import marks
from liftwise.render.charts.canvas import FAINT, INK, MAIN, Chart
from liftwise.results.aa import AaResult

_MOST_METRICS = 8


def charts(result: AaResult) -> Iterator[Chart]:
    rates = [rate for rate in result.rates if np.any(rate.p_histogram) and not result.spec.monitor]
    caption = (
        "Nothing changed in these placebos, so every p-value should be as likely as any other: "
        "the bars should mostly end within the grey band. A tall bar at the left means too many "
        "false positives."
    )
    if len(rates) > _MOST_METRICS:
        rates.sort(key=lambda rate: -(rate.false_positive_rate or 0))
        caption += f" The {_MOST_METRICS} metrics with the most false positives are shown."
    for rate in rates[:_MOST_METRICS]:
        draw = partial(_histogram, rate.p_histogram)
        yield Chart("p_values", f"Placebo p-values for {rate.metric}", caption, draw, 2.6)


def _histogram(histogram: ArrayLike, axes: Axes) -> None:
    counts = np.asarray(histogram)
    even = 1 / len(counts)
    chance = 2 * np.sqrt(even * (1 - even) / counts.sum())
    axes.axhspan(max(even - chance, 0), even + chance, color=FAINT, linewidth=0)
    axes.bar((np.arange(len(counts)) + 0.5) * even, counts / counts.sum(), 0.7 * even, color=MAIN)
    axes.axhline(even, color=INK, linestyle=":", linewidth=1.2)
    axes.set(xlim=(0, 1), xlabel="p-value", ylabel="Share of placebos")
    marks.scale(axes.xaxis)
    marks.scale(axes.yaxis, "%")
