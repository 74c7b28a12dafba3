"""`update`, as a Python function."""

from collections.abc import Collection
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING

from liftwise.api import Share, verb
from liftwise.specs.update import UpdateSpec

if TYPE_CHECKING:
    from liftwise.project.overview import Overview


@verb
def update(
    folder: str | PathLike[str] = ".",
    *,
    until: str | date | None = None,
    tests: str | Collection[str] = (),
    force: bool = False,
    db: str | None = None,
    confidence: Share = 0.95,
) -> "Overview":
    """Read out every test in a project folder, and store the results.

    The overview has a line for each test. Its `test(name)` gives one's own readout, and its
    `report(folder)` writes a static site.
    """
    spec = UpdateSpec.build(locals())

    from liftwise.project.update import update

    return update(spec)
