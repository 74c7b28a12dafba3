"""The chart of `update`."""

from collections.abc import Iterator

from liftwise.render.charts import rows
from liftwise.render.charts.canvas import Chart
from liftwise.results import Reading
from liftwise.results.update import UpdateResult


def charts(result: UpdateResult) -> Iterator[Chart]:
    lifts = [
        rows.Lift(line.test, Reading(lift=line.lift, lift_set=line.lift_set))
        for line in result.tests
        if line.lift is not None
    ]
    caption = "A dot is a test's lift on its primary metric, and the bar its interval."
    return rows.forests("forest", "Each test's lift", caption, lifts)
