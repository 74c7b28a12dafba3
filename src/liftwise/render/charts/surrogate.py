"""The charts of `surrogate`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from statistics import NormalDist

from matplotlib.axes import Axes

from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import ACCENT, FAINT, INK, MAIN, MUTED, Chart
from liftwise.results.surrogate import Bucket, PastComparison, SurrogateResult

_MOST_TESTS = 4


def charts(result: SurrogateResult) -> Iterator[Chart]:
    lifts = [rows.Lift(effect.arm, effect, effect.naive) for effect in result.effects]
    caption = (
        f"{rows.how_to_read(result.spec.confidence)} The naive bar takes the prediction for the "
        "truth, so it is too narrow. Decide on the corrected one."
    )
    title = f"Predicted lift in {result.outcome}"
    yield from rows.forests("forest", title, caption, lifts, ("Corrected", "Naive"))
    tests = list(dict.fromkeys(row.test for row in result.calibration))
    for test in tests[:_MOST_TESTS]:
        buckets = [row for row in result.calibration if row.test == test]
        caption = (
            "Units are put in buckets by their prediction. On the dotted line, the prediction came "
            "true. An arm that runs above or below the others had an effect that the signals miss."
        )
        draw = partial(_calibration, buckets, result.effects[0].is_rate)
        yield Chart("calibration", f"Prediction against outcome in past test {test}", caption, draw)
    if result.validation:
        caption = (
            "Each pair of marks is one past comparison; a t-value outside the grey band is "
            "significant. Marks near the dotted line agree with what the true outcome showed. "
            "Naive ones tend to overshoot it, and can claim wins that were not there."
        )
        draw = partial(_t_values, result.validation, result.spec.alpha)
        yield Chart("t_values", "Would it have called past tests correctly?", caption, draw, 3.6)


def _diagonal(axes: Axes, through: float) -> None:
    axes.axline((through, through), slope=1, color=INK, linestyle=":", linewidth=1.2)


def _calibration(buckets: Sequence[Bucket], is_rate: bool, axes: Axes) -> None:
    arms = dict.fromkeys(row.arm for row in buckets)
    looks = zip(arms, cycle(marks.MARKERS), cycle((MUTED, MAIN, ACCENT, INK)))
    for arm, marker, colour in looks:
        own = [row for row in buckets if row.arm == arm]
        points = [row.predicted for row in own], [row.outcome for row in own]
        name = marks.series_name(arm, 12)
        axes.plot(*points, marker=marker, color=colour, markersize=5, linewidth=1, label=name)
    _diagonal(axes, buckets[0].predicted or 0)
    for axis, text in ((axes.xaxis, "Predicted"), (axes.yaxis, "True")):
        marks.level_scale(axis, is_rate)
        axis.set_label_text(text)
    marks.key(axes)


def _t_values(comparisons: Sequence[PastComparison], alpha: float, axes: Axes) -> None:
    true, corrected, naive = (
        marks.floats(row.t[key] for row in comparisons) for key in ("true", "corrected", "naive")
    )
    critical = NormalDist().inv_cdf(1 - alpha / 2)
    axes.axhspan(-critical, critical, color=FAINT, linewidth=0)
    _diagonal(axes, 0)
    axes.vlines(true, corrected, naive, color=MUTED, linewidth=0.8)
    axes.plot(true, corrected, "o", color=MAIN, label="Corrected", zorder=3)
    axes.plot(true, naive, "D", color=MUTED, mfc="white", markersize=5, label="Naive")
    for axis, text in ((axes.xaxis, "true outcome"), (axes.yaxis, "prediction")):
        marks.scale(axis, signed=True)
        axis.set_label_text(f"t-value of the {text}")
    marks.key(axes)
