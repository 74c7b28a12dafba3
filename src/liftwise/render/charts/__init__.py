"""One module per design. Each has `charts(result)`, which lists them, the most telling first."""

from importlib import import_module

from liftwise.render.charts.canvas import Chart
from liftwise.results import Result


def charts_of(result: Result) -> list[Chart]:
    return list(import_module(f"{__name__}.{result.design}").charts(result))
