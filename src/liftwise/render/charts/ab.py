"""The charts of `ab`."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import Chart
from liftwise.render.charts.geometry import fieller
from liftwise.render.charts.rows import Fields, Lift
from liftwise.render.text import shortened
from liftwise.results import Effect, Result

#: Of the charts that are drawn for each arm or segment column.
_MOST_OF_A_KIND = 4


def charts(result: Result) -> Iterator[Chart]:
    details, confidence = result.details, result.spec.confidence
    order = [details["primary"], *details["metrics"]]
    overall = [effect for effect in result.effects if effect.segment is None]
    overall.sort(key=lambda effect: order.index(effect.metric))
    yield from _forests(result, overall)
    yield from _savings([each for each in overall if each.arm == overall[0].arm])
    if details["primary"] not in details["quantiles"]:
        primaries = [each for each in overall if each.metric == details["primary"]]
        clearest = min(primaries, key=lambda each: 1 if each.p_value is None else each.p_value)
        yield from fieller(clearest, details["control"], confidence)
    yield from _segments(result)
    for arm in list(details["units"])[1 : 1 + _MOST_OF_A_KIND]:
        if days := [day for day in details["by_day"] if day["arm"] == arm]:
            yield _by_day(days, confidence)


def _label(result: Result, name: str, effect: Effect) -> str:
    if any(each.status == "fail" and each.metric == effect.metric for each in result.checks):
        name = f"Void: {name}"
    return f"{shortened(effect.arm, 12)}: {name}" if len(result.details["units"]) > 2 else name


def _forests(result: Result, effects: Sequence[Effect]) -> Iterator[Chart]:
    lifts = [
        Lift(
            _label(result, each.metric, each),
            vars(each),
            vars(each.unadjusted) if "theta" in each.details else None,
        )
        for each in effects
    ]
    caption = rows.how_to_read(result.spec.confidence)
    if any(lift.beside for lift in lifts):
        caption += " The thin bar is the same test without the help of covariates."
    if lower := result.details["lower_is_better"]:
        caption += f" Lower is better for {wording.examples(lower)}."
    title = f"Lift over {result.details['control']}"
    return rows.forests("forest", title, caption, lifts, ("Adjusted", "Unadjusted"))


def _savings(effects: Sequence[Effect]) -> Iterator[Chart]:
    adjusted = [each for each in effects if "theta" in each.details]
    shares = [
        (each.metric, share, f"{wording.percent(share)} saved")
        for each in adjusted[: rows.MOST_ROWS]
        for share in [round(each.variance_reduction or 0.0, 3)]
    ]
    caption = (
        "Covariates remove noise. Each bar is the share of the traffic that the adjusted test can "
        "do without and still be as precise as an unadjusted one."
    )
    if len(shares) < len(adjusted):
        caption += f" The first {len(shares)} of {len(adjusted):,} metrics are shown."
    if shares:
        yield rows.bars("traffic_saved", "Traffic saved by adjustment", caption, shares)


def _segments(result: Result) -> Iterator[Chart]:
    primary = result.details["primary"]
    by_column: dict[str, list[Lift]] = {}
    for each in result.effects:
        if each.segment and each.metric == primary:
            lift = Lift(_label(result, each.details["value"], each), vars(each))
            by_column.setdefault(each.details["column"], []).append(lift)
    caption = (
        f"{rows.how_to_read(result.spec.confidence)} Among many segments, some stand out by "
        "chance: take a difference as an idea for the next test."
    )
    for column, lifts in list(by_column.items())[:_MOST_OF_A_KIND]:
        yield from rows.forests("segments", f"Lift in {primary} by {column}", caption, lifts)


def _by_day(days: Sequence[Fields], confidence: float) -> Chart:
    caption = (
        f"Each dot is the unadjusted lift on one day, with its {wording.level(confidence)} "
        "interval. Single days are noisy, so look at the drift: a lift that fades may be novelty."
    )
    if not all(np.isfinite(day["lift_set"] or np.inf).all() for day in days):
        caption += " A dot without a bar could be a lift of almost any size."
    title = f"Lift in {days[0]['metric']} by day, for {days[0]['arm']}"
    return Chart("by_day", title, caption, partial(_draw_days, days), 2.8)


def _draw_days(days: Sequence[Fields], axes: Axes) -> None:
    places = [(day["day"] + day["last_day"]) / 2 for day in days]
    ends = [day["lift_set"] and day["lift_set"][0] for day in days]
    marks.zero_line(axes)
    marks.estimates(axes, places, [day["lift"] for day in days], ends)
    marks.scale(axes.xaxis, whole=True)
    marks.scale(axes.yaxis, "%", signed=True)
    axes.set_xlabel("Day since each unit's first exposure")
