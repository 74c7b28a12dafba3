"""The charts of `switchback`."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import ACCENT, Chart
from liftwise.render.text import shortened
from liftwise.results.switchback import BuildUp, SwitchbackEffect, SwitchbackResult

_MOST_ARMS = 4


def charts(result: SwitchbackResult) -> Iterator[Chart]:
    confidence, has_arms = result.spec.confidence, len(result.blocks) > 2
    effects = sorted(result.effects, key=lambda effect: effect.metric != result.primary)
    lifts = [
        rows.Lift(
            f"{shortened(effect.arm, 12)}: {effect.metric}" if has_arms else effect.metric,
            effect.decisive,
            effect.immediate if effect.lags and not has_arms else None,
        )
        for effect in effects
    ]
    caption = rows.how_to_read(confidence)
    if any(lift.beside for lift in lifts):
        caption += " The thin bar leaves out what carries over into later blocks."
    if result.lower_is_better:
        caption += f" Lower is better for {wording.examples(result.lower_is_better)}."
    names = "Staying on", "First block alone"
    yield from rows.forests("forest", f"Lift over {result.control}", caption, lifts, names)

    caption = (
        f"Each dot is the effect once the arm has been on for so many blocks of {result.block}, "
        f"with its {wording.level(confidence)} interval. Without carry-over the dots lie level. "
        "If they are still moving at the right, the effect takes longer than that to settle."
    )
    for effect in [effect for effect in effects if effect.metric == result.primary][:_MOST_ARMS]:
        points = [point for point in result.build_up if point.arm == effect.arm]
        if len(points) > 1 and effect.estimate is not None:
            title = f"How the effect of {effect.arm} on {effect.metric} builds up"
            yield Chart("build_up", title, caption, partial(_build_up, points, effect), 2.9)


def _build_up(points: Sequence[BuildUp], effect: SwitchbackEffect, axes: Axes) -> None:
    marks.zero_line(axes)
    axes.axhline(
        effect.estimate or 0, color=ACCENT, linestyle="--", linewidth=1.2, label="Estimate"
    )
    places, values = [point.blocks for point in points], [point.estimate for point in points]
    marks.estimates(axes, places, values, [point.ci for point in points], label="Effect so far")
    marks.scale(axes.xaxis, whole=True)
    marks.change_scale(axes.yaxis, effect.is_rate)
    axes.set_xlabel("Blocks since the switch")
    marks.key(axes)
