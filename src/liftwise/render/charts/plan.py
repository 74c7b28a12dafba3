"""The charts of `plan`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis

from liftwise import wording
from liftwise.render.charts import marks
from liftwise.render.charts.canvas import ACCENT, INK, MAIN, MUTED, Chart
from liftwise.results.plan import Detectable, PlanResult, RolloutPlanResult, SwitchbackPlanResult

_LOOKS: dict[str, dict[str, Any]] = {
    "none": {"label": "Unadjusted", "color": MUTED, "linestyle": "--"},
    "given": {"label": "Adjusted", "color": MAIN},
    "cuped": {"label": "CUPED", "color": ACCENT, "linestyle": "-.", "zorder": 3},
    "cupac": {"label": "CUPAC", "color": MAIN},
}
#: The fields of a point that can be an axis.
_NAMES = {
    "mde": "Lift",
    "mde_absolute": "Effect",
    "total": "Units in all arms",
    "days": "Days",
    "periods": "Periods since launch",
}
_FOR_EFFECT = "finding the effect", "it is real", "effect that a test of each size finds"
_FOR_MARGIN = "ruling out the loss", "nothing changed", "loss that a test of each size rules out"


@dataclass(frozen=True)
class _Lines:
    """Points by adjustment, and the plan's own point if it lies on one of their lines."""

    curves: Mapping[str, Sequence[Detectable]]
    marked: Detectable | None
    is_rate: bool

    def values(self, name: str) -> list[float | None]:
        return [getattr(point, name) for points in self.curves.values() for point in points]


def charts(result: PlanResult | RolloutPlanResult | SwitchbackPlanResult) -> Iterator[Chart]:
    spec, wanted = result.spec, wording.level(result.spec.wanted_power)
    if isinstance(result, RolloutPlanResult):
        lines, size = _Lines({"": result.by_length}, result.answer, result.is_rate), "periods"
    elif isinstance(result, SwitchbackPlanResult):
        lines = _Lines({"": result.by_length}, result.answer, result.is_rate)
        size = "days" if result.answer.days else "periods"
    else:
        curves = {curve.adjust: curve.points for curve in result.plan.curves}
        lines, size = _Lines(curves, result.plan.answer, result.plan.is_rate), "total"
    length = "days" if size == "total" and all(lines.values("days")) else size
    effect = "mde_absolute" if spec.absolute or not any(lines.values("mde")) else "mde"
    aim, premise, reach = _FOR_MARGIN if spec.margin else _FOR_EFFECT
    if any(lines.values("power")):
        caption = (
            f"Power is the chance of {aim} if {premise}. The dotted line is {wanted}, and the dot "
            "is this plan."
        )
        if len(lines.curves) > 1:
            caption += " A curve that gets there sooner needs less traffic."
        draw = partial(_power, lines, spec.wanted_power, size)
        yield Chart("power", f"The chance of {aim}", caption, draw)
    if isinstance(result, RolloutPlanResult) and result.power_by_effect:
        caption = (
            "The share of placebo rollouts that would have found an effect of each size, in "
            f"{wording.counted(result.answer.periods, 'period')}. The dotted line is {wanted}."
        )
        by_effect = replace(lines, curves={"": result.power_by_effect})
        draw = partial(_power, by_effect, spec.wanted_power, effect)
        yield Chart("power", "Power for each size of effect", caption, draw)
    if any(lines.values(effect)):
        caption = (
            f"The smallest {reach} with {wanted} power. Where the curve flattens, running on gains "
            "little."
        )
        if lines.marked and lines.marked.power != spec.wanted_power:
            lines = replace(lines, marked=None)
        draw = partial(_detectable, lines, length, effect)
        yield Chart("duration", "What a longer test can find", caption, draw)


def _power(lines: _Lines, wanted: float, across: str, axes: Axes) -> None:
    axes.axhline(wanted, color=INK, linestyle=":", linewidth=1.2)
    _draw(axes, lines, across, "power")
    axes.set_ylim(0, 1.03)
    marks.scale(axes.yaxis, "%")


def _detectable(lines: _Lines, across: str, effect: str, axes: Axes) -> None:
    _draw(axes, lines, across, effect)
    effects = list(filter(None, lines.values(effect)))
    sizes = sorted(map(abs, effects))
    # The tiniest tests find only huge effects, which would flatten the part that matters.
    reach = 1.1 * min(sizes[-1], 3 * sizes[len(sizes) // 2])
    axes.set_ylim((0, reach) if effects[0] > 0 else (-reach, 0))
    _scale(axes.yaxis, effect, lines.is_rate)


def _scale(axis: XAxis | YAxis, name: str, is_rate: bool) -> None:
    if name == "mde":
        marks.scale(axis, "%", signed=True)
    elif name == "mde_absolute":
        marks.change_scale(axis, is_rate)
    else:
        marks.scale(axis, whole=True)
    axis.set_label_text(_NAMES[name])


def _draw(axes: Axes, lines: _Lines, across: str, value: str) -> None:
    coordinates = attrgetter(across, value)
    for adjust, points in lines.curves.items():
        # Several sizes can fall on one day, by whose end the last of them is reached.
        line = dict(map(coordinates, points))
        look = _LOOKS[adjust] if len(lines.curves) > 1 else {"color": MAIN}
        axes.plot(
            list(line), marks.floats(line.values()), **look, marker="." if len(line) < 9 else ""
        )
    if lines.marked and all(coordinates(lines.marked)):
        axes.plot(*coordinates(lines.marked), "o", color=INK, markersize=7, zorder=4)
    _scale(axes.xaxis, across, lines.is_rate)
    if len(lines.curves) > 1:
        marks.key(axes)
