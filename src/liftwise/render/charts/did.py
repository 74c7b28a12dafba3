"""The charts of `did`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import ACCENT, FAINT, INK, MAIN, MUTED, Chart
from liftwise.render.text import shortened
from liftwise.results import Effect
from liftwise.results.did import Bacon, DidResult, Permutation, Series, UnitWeight

_MOST_LAUNCH_LINES = 12
_MOST_WEIGHTS = 10


def charts(result: DidResult) -> Iterator[Chart]:
    effect = result.effects[0]
    launch = "Each upright line is a launch" if len(result.cohorts) > 1 else ""
    caption = (
        f"{launch or 'The upright line is the launch'}. The dashed line is what the treated units "
        "would have done had they moved with the controls. It should follow them before launch; "
        "the gap afterwards is the effect."
    )
    draw = partial(_series, result.series, effect)
    cell = f" in {wording.quoted(effect.arm)}" if result.spec.arm else ""
    yield Chart("series", f"{effect.metric}{cell} over time", caption, draw)
    if result.event_study:
        yield _event_study(result)
    if result.permutation:
        yield _permutation(result.permutation, effect)
    if result.bacon and len(result.bacon.comparisons) > 1:
        yield _bacon(result.bacon, effect)
    if result.synthetic:
        yield _synthetic(result.synthetic.units)


def _series(series: Series, effect: Effect, axes: Axes) -> None:
    periods = list(series.periods)
    is_few = len(periods) <= marks.CROWDED
    launches = [periods.index(launch) for launch in series.launches if launch in periods]
    axes.axvspan(min(launches) - 0.5, len(periods) - 0.5, color=FAINT, alpha=0.45, linewidth=0)
    for place in launches[:_MOST_LAUNCH_LINES]:
        axes.axvline(place - 0.5, color=MUTED, linewidth=0.8)
    look: dict[str, Any] = {
        "marker": "o" if is_few else "",
        "markersize": 4,
        "linewidth": 1.2 + is_few,
    }
    axes.plot(marks.floats(series.treated), color=MAIN, label="Treated", zorder=3, **look)
    axes.plot(
        marks.floats(series.counterfactual),
        "--",
        color=ACCENT,
        linewidth=1.6,
        label="Without change",
    )
    axes.plot(marks.floats(series.control), color=MUTED, linewidth=1.2, label="Controls")
    labels = [shortened(str(period), 16) for period in periods]
    step = -(-len(periods) // min(8, 36 // (max(map(len, labels)) + 2)))
    ticks = range(min(launches) % step, len(periods), step)
    axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    axes.set_xlim(-0.5, len(periods) - 0.5)
    marks.level_scale(axes.yaxis, effect.is_rate)
    marks.key(axes)


def _event_study(result: DidResult) -> Chart:
    points, noun = result.event_study, result.spec.period or "period"
    before = [point for point in points if point.period < 0]
    after = [point for point in points if point.period >= 0]
    bounds = result.sensitivity
    move = bounds.largest_move * (bounds.breakdown or 0) if bounds else 0

    def draw(axes: Axes) -> None:
        marks.zero_line(axes)
        axes.axvline(-0.5, color=MUTED, linewidth=0.8)
        hollow = {"color": MUTED, "mfc": "white", "label": "Before launch"}
        for own, look in ((before, hollow), (after, {"label": "After launch"})):
            times, values = [point.period for point in own], [point.estimate for point in own]
            marks.estimates(axes, times, values, [point.band for point in own], **look)
        if move:
            ends = np.array([-1, after[-1].period])
            reach = move * (ends + 1)
            label = "Harmless drift"
            axes.fill_between(ends, -reach, reach, color=ACCENT, alpha=0.2, lw=0, label=label)
        marks.scale(axes.xaxis, signed=True, whole=True)
        marks.change_scale(axes.yaxis, result.effects[0].is_rate)
        axes.set_xlabel(f"{noun.capitalize()}s since launch")
        marks.key(axes)

    caption = (
        "Before launch the estimates should sit near zero; a slope there means that the groups "
        "were already drifting apart. After launch they trace the effect."
    )
    if any(point.band for point in points):
        level = wording.level(result.spec.confidence)
        caption += f" The {level} bands hold for all {noun}s at once."
    if bounds and move:
        caption += (
            " The result stands unless the gap would have left the shaded wedge without the "
            f"change. It widens each {noun} by {wording.number(bounds.breakdown, digits=2)} times "
            "the largest move before launch."
        )
    return Chart("event_study", "The effect before and after launch", caption, draw)


def _permutation(placebos: Permutation, effect: Effect) -> Chart:
    def draw(axes: Axes) -> None:
        shares = np.asarray(placebos.counts) / placebos.draws
        axes.stairs(shares, placebos.edges, fill=True, color=MUTED, alpha=0.5, label="Placebos")
        axes.axvline(placebos.observed, color=MAIN, label="The real rollout")
        marks.change_scale(axes.xaxis, effect.is_rate)
        marks.scale(axes.yaxis, "%")
        axes.set_xlabel("Estimated effect")
        marks.key(axes)

    caption = (
        f"The hill is what {wording.counted(placebos.draws, 'placebo rollout')} found where "
        "nothing had changed. The further the real rollout stands out in a tail, the harder it "
        f"is to put down to chance ({wording.p_equals(effect.p_value)})."
    )
    return Chart("permutation", "The estimate among placebos", caption, draw, 2.8)


def _bacon(bacon: Bacon, effect: Effect) -> Chart:
    def draw(axes: Axes) -> None:
        colours = (MAIN, ACCENT, MUTED, INK)
        for kind, marker, colour in zip(bacon.by_kind, marks.MARKERS, colours, strict=False):
            own = [pair for pair in bacon.comparisons if pair.kind == kind.kind]
            points = [pair.weight for pair in own], [pair.estimate for pair in own]
            axes.plot(*points, marker, color=colour, alpha=0.8, label=kind.kind.capitalize())
        axes.axhline(bacon.twfe, color=INK, linestyle="--", linewidth=1, label="Regression")
        axes.axhline(effect.estimate or 0, color=MAIN, linewidth=1, label="This report")
        marks.scale(axes.xaxis, "%")
        marks.change_scale(axes.yaxis, effect.is_rate)
        axes.set_xlabel("Weight in the regression")
        marks.key(axes, 2)

    caption = (
        "A two-way fixed effects regression averages these two-group comparisons, with Bacon's "
        "weights. Those whose controls were already treated can mislead, and carry "
        f"{wording.percent(bacon.already_treated_weight)} of the weight. This report's own "
        "estimate never uses such controls."
    )
    return Chart("bacon", "What a plain regression would average", caption, draw, 3.8)


def _synthetic(units: Sequence[UnitWeight]) -> Chart:
    weights = [(str(unit.unit), unit.weight) for unit in units[:_MOST_WEIGHTS]]
    if rest := units[_MOST_WEIGHTS:]:
        weights.append((wording.counted(len(rest), "other"), sum(unit.weight for unit in rest)))
    caption = (
        "The control is a blend of untreated units, in these shares. If one unit carries most of "
        "it, ask whether anything else happened there."
    )
    shares = [(name, weight, wording.percent(weight)) for name, weight in weights]
    return rows.bars("synthetic", "What the blend of controls is made of", caption, shares)
