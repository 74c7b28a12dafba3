"""The charts of `ab`."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import Chart
from liftwise.render.charts.geometry import fieller
from liftwise.render.charts.monitor import by_date
from liftwise.render.charts.rows import Lift
from liftwise.render.text import shortened
from liftwise.results import Effect
from liftwise.results.ab import AbEffect, AbResult, DayReading

#: Of the charts that are drawn for each arm or segment column.
_MOST_OF_A_KIND = 4


def charts(result: AbResult) -> Iterator[Chart]:
    if not result.effects:
        return
    confidence = result.spec.confidence
    order = [result.primary, *result.metrics]
    overall = sorted(result.overall, key=lambda effect: order.index(effect.metric))
    yield from by_date(result)
    yield from _forests(result, overall)
    yield from _combinations(result)
    yield from _savings([effect for effect in overall if effect.arm == overall[0].arm])
    if result.primary not in result.quantiles:
        primaries = [effect for effect in overall if effect.metric == result.primary]
        clearest = min(
            primaries, key=lambda effect: 1 if effect.p_value is None else effect.p_value
        )
        yield from fieller(clearest, result.control_of(clearest.arm), confidence)
    yield from _segments(result)
    for arm in list(result.verdict.arms)[:_MOST_OF_A_KIND]:
        if days := [day for day in result.by_day if day.arm == arm]:
            yield _by_day(days, confidence)


def _label(result: AbResult, name: str, effect: Effect) -> str:
    if any(check.status == "fail" and check.metric == effect.metric for check in result.checks):
        name = f"Void: {name}"
    return (
        f"{shortened(effect.arm, 24 if result.factors else 12)}: {name}"
        if len(result.units) > 2
        else name
    )


def _forests(result: AbResult, effects: Sequence[AbEffect]) -> Iterator[Chart]:
    lifts = [
        Lift(
            _label(result, effect.metric, effect),
            effect.decisive,
            # Beside an interval that is corrected for several arms, a plain one would mislead.
            effect.unadjusted if effect.adjustment and len(result.units) == 2 else None,
        )
        for effect in effects
    ]
    caption = rows.how_to_read(result.spec.confidence)
    if any(lift.beside for lift in lifts):
        caption += " The thin bar is the same test without the help of covariates."
    if lower := result.lower_is_better:
        caption += f" Lower is better for {wording.examples(lower)}."
    title = "Lift from each factor" if result.factors else f"Lift over {result.control}"
    return rows.forests("forest", title, caption, lifts, ("Adjusted", "Unadjusted"))


def _combinations(result: AbResult) -> Iterator[Chart]:
    cells = [Lift(own.arm, own.decisive) for own in result.cells if own.metric == result.primary]
    caption = f"{rows.how_to_read(result.spec.confidence)} Each is against {result.control}."
    return rows.forests("cells", f"Lift in {result.primary} by combination", caption, cells)


def _savings(effects: Sequence[AbEffect]) -> Iterator[Chart]:
    adjusted = [effect for effect in effects if effect.adjustment]
    shares = [
        (effect.metric, share, f"{wording.percent(share)} saved")
        for effect in adjusted[: rows.MOST_ROWS]
        for share in [round(effect.variance_reduction or 0.0, 3)]
    ]
    caption = (
        "Covariates remove noise. Each bar is the share of the traffic that the adjusted test can "
        "do without and still be as precise as an unadjusted one."
    )
    if len(shares) < len(adjusted):
        caption += f" The first {len(shares)} of {len(adjusted):,} metrics are shown."
    if shares:
        yield rows.bars("traffic_saved", "Traffic saved by adjustment", caption, shares)


def _segments(result: AbResult) -> Iterator[Chart]:
    primary = result.primary
    by_column: dict[str, list[Lift]] = {}
    for effect in result.effects:
        if effect.column and effect.value and effect.metric == primary:
            lift = Lift(_label(result, effect.value, effect), effect)
            by_column.setdefault(effect.column, []).append(lift)
    caption = (
        f"{rows.how_to_read(result.spec.confidence)} Among many segments, some stand out by "
        "chance: take a difference as an idea for the next test."
    )
    for column, lifts in list(by_column.items())[:_MOST_OF_A_KIND]:
        yield from rows.forests("segments", f"Lift in {primary} by {column}", caption, lifts)


def _by_day(days: Sequence[DayReading], confidence: float) -> Chart:
    caption = (
        f"Each dot is the unadjusted lift on one day, with its {wording.level(confidence)} "
        "interval. Single days are noisy, so look at the drift: a lift that fades may be novelty."
    )
    if not all(np.isfinite(day.lift_set or np.inf).all() for day in days):
        caption += " A dot without a bar could be a lift of almost any size."
    title = f"Lift in {days[0].metric} by day, for {days[0].arm}"
    return Chart("by_day", title, caption, partial(_draw_days, days), 2.8)


def _draw_days(days: Sequence[DayReading], axes: Axes) -> None:
    places = [(day.day + day.last_day) / 2 for day in days]
    ends = [day.lift_set[0] if day.lift_set else None for day in days]
    marks.zero_line(axes)
    marks.estimates(axes, places, [day.lift for day in days], ends)
    marks.scale(axes.xaxis, whole=True)
    marks.scale(axes.yaxis, "%", signed=True)
    axes.set_xlabel("Day since each unit's first exposure")
