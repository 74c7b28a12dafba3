"""The charts of `plan`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis

from liftwise import wording
from liftwise.render.charts import marks
from liftwise.render.charts.canvas import ACCENT, INK, MAIN, MUTED, Chart
from liftwise.results import Result
from liftwise.specs.plan import PlanSpec

Plan = Mapping[str, Any]

_LOOKS: dict[str, dict[str, Any]] = {
    "none": {"label": "Unadjusted", "color": MUTED, "linestyle": "--"},
    "given": {"label": "Adjusted", "color": MAIN},
    "cuped": {"label": "CUPED", "color": ACCENT, "linestyle": "-.", "zorder": 3},
    "cupac": {"label": "CUPAC", "color": MAIN},
}
_NAMES = {
    "mde": "Lift",
    "mde_absolute": "Effect",
    "total": "Units in all arms",
    "days": "Days",
    "periods": "Periods since launch",
}


def charts(result: Result) -> Iterator[Chart]:
    spec, plan = cast(PlanSpec, result.spec), result.details
    curves = [{"points": plan["by_length"]}] if spec.is_panel else plan["curves"]
    points = [point for curve in curves for point in curve["points"]]
    size = "periods" if spec.is_panel else "total"
    length = "days" if not spec.is_panel and all(point["days"] for point in points) else size
    effect = "mde_absolute" if spec.absolute or not any(each["mde"] for each in points) else "mde"
    wanted = wording.level(spec.wanted_power)
    if any(point["power"] for point in points):
        caption = (
            f"Power is the chance of finding the effect if it is real. The dotted line is {wanted}"
            ", and the dot is this plan."
        )
        if len(curves) > 1:
            caption += " A curve that gets there sooner needs less traffic."
        draw = partial(_power, spec, plan, curves, size)
        yield Chart("power", "The chance of finding the effect", caption, draw)
    if plan.get("power_by_effect"):
        caption = (
            "The share of placebo rollouts that would have found an effect of each size, in "
            f"{wording.counted(plan['periods'], 'period')}. The dotted line is {wanted}."
        )
        by_effect = [{"points": plan["power_by_effect"]}]
        draw = partial(_power, spec, plan, by_effect, effect)
        yield Chart("power", "Power for each size of effect", caption, draw)
    if any(point[effect] for point in points):
        caption = (
            f"The smallest effect that a test of each size finds with {wanted} power. Where the "
            "curve flattens, running on gains little."
        )
        # A plan with any other power lies on none of these curves, and gets no dot.
        marked = plan if plan["power"] == spec.wanted_power else {**plan, effect: None}
        draw = partial(_detectable, marked, curves, length, effect)
        yield Chart("duration", "What a longer test can find", caption, draw)


def _power(spec: PlanSpec, plan: Plan, curves: Sequence[Plan], across: str, axes: Axes) -> None:
    axes.axhline(spec.wanted_power, color=INK, linestyle=":", linewidth=1.2)
    _curves(axes, plan, curves, across, "power")
    axes.set_ylim(0, 1.03)
    marks.scale(axes.yaxis, "%")


def _detectable(plan: Plan, curves: Sequence[Plan], across: str, effect: str, axes: Axes) -> None:
    _curves(axes, plan, curves, across, effect)
    found = [point[effect] for curve in curves for point in curve["points"] if point[effect]]
    # The tiniest tests find only huge effects, which would flatten the part that matters.
    reach = 1.1 * min(max(map(abs, found)), 3 * sorted(map(abs, found))[len(found) // 2])
    axes.set_ylim((0, reach) if found[0] > 0 else (-reach, 0))
    _scale(axes.yaxis, plan, effect)


def _scale(axis: XAxis | YAxis, plan: Plan, key: str) -> None:
    if key == "mde":
        marks.scale(axis, "%", signed=True)
    elif key == "mde_absolute":
        marks.change_scale(axis, plan["is_rate"])
    else:
        marks.scale(axis, whole=True)
    axis.set_label_text(_NAMES[key])


def _curves(axes: Axes, plan: Plan, curves: Sequence[Plan], across: str, value: str) -> None:
    for curve in curves:
        # Several sizes can fall on one day, by whose end the last of them is reached.
        points = {point[across]: point[value] for point in curve["points"]}
        look = _LOOKS[curve["adjust"]] if len(curves) > 1 else {"color": MAIN}
        axes.plot(
            list(points), marks.floats(points.values()), **look, marker="." * (len(points) < 9)
        )
    if plan.get(across) and plan.get(value):
        axes.plot(plan[across], plan[value], "o", color=INK, markersize=7, zorder=4)
    _scale(axes.xaxis, plan, across)
    if len(curves) > 1:
        marks.key(axes)
