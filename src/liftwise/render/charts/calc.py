"""The charts of `calc`."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import ACCENT, MAIN, MUTED, Chart
from liftwise.results import Result


def charts(result: Result) -> Iterator[Chart]:
    if "naive" in result.details:
        caption = (
            "The dashed line is where the treatment would have gone had it moved as the control "
            "did. The gap between it and the treatment's own line is the effect."
        )
        yield Chart("series", "Before and after", caption, partial(_rollout, result))
        return
    lifts = [rows.Lift(each.metric, vars(each)) for each in result.effects]
    caption = rows.how_to_read(result.spec.confidence)
    yield from rows.forests("forest", "Lift over the control", caption, lifts)


def _rollout(result: Result, axes: Axes) -> None:
    control, treated = zip(result.details["rates_before"], result.details["rates"], strict=True)
    axes.plot(treated, "o-", color=MAIN, label="Treatment")
    axes.plot(control, "s-", color=MUTED, linewidth=1.2, label="Control")
    expected = marks.floats([treated[0], result.effects[0].baseline])
    axes.plot(expected, "--", color=ACCENT, label="Expected")
    axes.set_xticks([0, 1], ["Before", "After"])
    marks.level_scale(axes.yaxis, is_rate=True)
    marks.key(axes)
