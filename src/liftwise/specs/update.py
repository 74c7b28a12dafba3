"""The options of `update`."""

from dataclasses import dataclass

from liftwise.specs.base import Spec
from liftwise.specs.options import DATA, Flag, Many, Text, option
from liftwise.specs.units import Moment


@dataclass(frozen=True)
class UpdateSpec(Spec):
    """Read out every test in a project folder, and store the results.

    The exit status is 2 if a test could not be read, else 3 if a check failed, else 0.
    """

    verb = "update"
    example = "liftwise update team --report site"

    folder: str = option(DATA, "The folder that holds liftwise.toml.", ".", positional=True)
    until: str | None = option(Moment(), "Replay the update on the data from before this instant.")
    tests: tuple[str, ...] = option(
        Many(Text("NAME")), "Read out only this test, and show it in full.", (), flag="test"
    )
    force: bool = option(Flag(), "Compute tests again though nothing has changed.", False)
    db: str | None = option(Text("URL"), "The database that the plans may read.", secret=True)
