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
    db: object = None,
    confidence: Share = 0.95,
) -> "Overview":
    """Read out every test in a project folder, and store the results.

    The overview has a line for each test. Its `test(name)` gives one's own readout, and its
    `report(folder)` writes a static site. `db` is a URL, or a connection as `table` takes it.
    """
    options, is_open = dict(locals()), not isinstance(db, str | None)

    from liftwise.project.update import CONNECTION, update

    spec = UpdateSpec.build(options | ({"db": CONNECTION} if is_open else {}))
    return update(spec, connection=db if is_open else None)
