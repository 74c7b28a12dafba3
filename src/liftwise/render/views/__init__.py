"""One module per design. Each has `view(result)`, which says what to show."""

from importlib import import_module

from liftwise.render.blocks import View
from liftwise.results import Result


def view_of(result: Result) -> View:
    shown: View = import_module(f"{__name__}.{result.design}").view(result)
    return shown
