"""The charts of `review`."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from liftwise import wording
from liftwise.render.charts import marks, rows
from liftwise.render.charts.canvas import INK, MAIN, MUTED, Chart
from liftwise.render.views.review import of_metric, ranked
from liftwise.results import Interval, Reading
from liftwise.results.review import MetricReview, ReviewedLift, ReviewResult

_MOST_METRICS = 4
_MOST_TESTS = 10
_MOST_POINTS = 1000


def charts(result: ReviewResult) -> Iterator[Chart]:
    shrunk = [metric for metric in result.metrics if metric.shrunk_total is not None]
    chosen = "Shipped" if result.knows_shipped else "Winners"
    how = (
        f"A dot is the shrunk figure and its bar the {wording.level(result.spec.confidence)} "
        "interval. The diamond is what was claimed."
    )
    names = "Shrunk", "Claimed"
    totals = [_total(metric) for metric in shrunk if metric.shipped]
    yield from rows.forests("totals", f"{chosen}, in total", how, totals, names)
    for metric in shrunk[:_MOST_METRICS]:
        arms = ranked(result, metric)
        best = [
            _pair(arm.name, arm.lift, arm.shrunk_lift, arm.shrunk_interval)
            for arm in arms[:_MOST_TESTS]
        ]
        yield from rows.forests("forest", of_metric("The best claims", metric), how, best, names)
        caption = (
            "Each mark is a lift. On the dotted line it keeps all that it claimed. The noisier a "
            "test, the further it is pulled towards what is usual."
        )
        step = 1 + (len(arms) - 1) // _MOST_POINTS
        if step > 1:
            caption += f" One lift in {step} is drawn."
        draw = partial(_scatter, arms[::step], chosen)
        yield Chart("shrinkage", of_metric("Claimed and shrunk", metric), caption, draw)


def _total(metric: MetricReview) -> rows.Lift:
    return _pair(
        metric.metric, metric.claimed_total, metric.shrunk_total, metric.shrunk_total_interval
    )


def _pair(name: str, claimed: float, shrunk: float | None, ends: Interval | None) -> rows.Lift:
    reading = Reading(lift=shrunk, lift_set=(ends,) if ends else None)
    return rows.Lift(name, reading, Reading(lift=claimed))


def _scatter(arms: Sequence[ReviewedLift], chosen: str, axes: Axes) -> None:
    for is_shipped, label, colour, face in (
        (False, "The rest", MUTED, "none"),
        (True, chosen, MAIN, MAIN),
    ):
        group = [arm for arm in arms if arm.shipped == is_shipped]
        claimed = marks.floats(arm.lift for arm in group)
        shrunk = marks.floats(arm.shrunk_lift for arm in group)
        axes.plot(claimed, shrunk, "o", color=colour, mfc=face, markersize=4, label=label)
    axes.axline((0, 0), slope=1, color=INK, linestyle=":", linewidth=1.2)
    marks.zero_line(axes)
    axes.set(xlabel="Claimed lift", ylabel="Shrunk lift")
    marks.scale(axes.xaxis, "%", signed=True)
    marks.scale(axes.yaxis, "%", signed=True)
    marks.key(axes)
