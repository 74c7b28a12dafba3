"""The charts of `calc`."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import ACCENT, MAIN, MUTED, Chart
from liftwise.results.calc import CalcResult


def charts(result: CalcResult) -> Iterator[Chart]:
    if result.rates_before:
        caption = (
            "The dashed line is where the treatment would have gone had it moved as the control "
            "did. The gap between it and the treatment's own line is the effect."
        )
        yield Chart(
            "series", "Before and after", caption, partial(_rollout, result, result.rates_before)
        )
        return
    lifts = [rows.Lift(effect.metric, effect) for effect in result.effects]
    caption = rows.how_to_read(result.spec.confidence)
    yield from rows.forests("forest", "Lift over the control", caption, lifts)


def _rollout(result: CalcResult, before: Sequence[float], axes: Axes) -> None:
    control, treated = zip(before, result.rates, strict=True)
    axes.plot(treated, "o-", color=MAIN, label="Treatment")
    axes.plot(control, "s-", color=MUTED, linewidth=1.2, label="Control")
    expected = marks.floats([treated[0], result.effects[0].baseline])
    axes.plot(expected, "--", color=ACCENT, label="Expected")
    axes.set_xticks([0, 1], ["Before", "After"])
    marks.level_scale(axes.yaxis, is_rate=True)
    marks.key(axes)
