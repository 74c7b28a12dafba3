"""Fieller's interval as a picture: the lines through the origin that touch an ellipse."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from liftwise import wording
from liftwise.render.charts import marks
from liftwise.render.charts.canvas import ACCENT, INK, MAIN, Chart
from liftwise.render.text import shortened
from liftwise.results import Effect
from liftwise.results.ab import AbEffect

Points = NDArray[np.float64]

#: From (effect, baseline) to (control mean, treated mean).
_TO_MEANS = np.array([[0.0, 1.0], [1.0, 1.0]])


def fieller(effect: AbEffect, control: str, confidence: float) -> Iterator[Chart]:
    if not (effect.ci and effect.se and np.isfinite(effect.ci).all()):
        return
    centre = _TO_MEANS @ marks.floats([effect.estimate, effect.baseline])
    variances, directions = np.linalg.eigh(_TO_MEANS @ np.array(effect.covariance) @ _TO_MEANS.T)
    if not variances[0] > 1e-12 * variances[1]:  # an arm without noise has no ellipse
        return
    critical = (effect.ci[1] - effect.ci[0]) / (2 * effect.se)
    shape = critical * directions * np.sqrt(variances)
    touching = _touching(centre, shape)
    caption = (
        f"The ellipse holds the two arms' plausible means, at {wording.level(confidence)}. A line "
        "through the origin is one ratio between them, and the dotted line is a ratio of 1: if it "
        "misses the ellipse, the arms differ. "
    )
    if len(touching):
        caption += (
            "The two dashed lines just touch the ellipse. Their slopes bound the ratio, which is "
            "Fieller's interval before any correction for skew."
        )
    else:
        caption += "The origin lies inside the ellipse, so no ratio can be ruled out."
    draw = partial(_draw, effect, control, centre, shape, touching)
    yield Chart("fieller", f"Where the interval for {effect.metric} comes from", caption, draw, 4.0)


def _on_ellipse(centre: Points, shape: Points, angles: Points) -> Points:
    return np.asarray(centre + (shape @ np.array([np.cos(angles), np.sin(angles)])).T)


def _touching(centre: Points, shape: Points) -> Points:
    """Where lines from the origin touch the ellipse, found where the ellipse is a unit circle."""
    x, y = np.linalg.solve(shape, -centre)
    if np.hypot(x, y) <= 1:
        return np.empty((0, 2))
    turn = np.arccos(1 / np.hypot(x, y))
    return _on_ellipse(centre, shape, np.arctan2(y, x) + np.array([-turn, turn]))


def _draw(
    effect: Effect, control: str, centre: Points, shape: Points, touching: Points, axes: Axes
) -> None:
    outline = _on_ellipse(centre, shape, np.linspace(0, 2 * np.pi, 90))
    axes.fill(*outline.T, facecolor=MAIN + "30", edgecolor=MAIN)
    axes.plot(*centre, "o", color=MAIN, label="Estimate")
    for place, point in enumerate(touching):
        label = None if place else "Tangents"
        axes.axline((0, 0), tuple(point), color=ACCENT, linestyle="--", linewidth=1.3, label=label)
    axes.axline((0, 0), (1, 1), color=INK, linestyle=":", linewidth=1.5, label="No effect")
    # Close in on the ellipse, but keep the line at 1 in sight.
    seen = np.vstack([outline, np.full(2, centre.mean())])
    middle, reach = (seen.max(axis=0) + seen.min(axis=0)) / 2, 0.85 * np.ptp(seen, axis=0)
    for axis, arm in ((axes.xaxis, control), (axes.yaxis, effect.arm)):
        marks.level_scale(axis, effect.is_rate)
        axis.set_label_text(f"Mean in {shortened(arm, 28)}")
    axes.set_xlim(middle[0] - reach[0], middle[0] + reach[0])
    axes.set_ylim(middle[1] - reach[1], middle[1] + reach[1])
    marks.key(axes)
