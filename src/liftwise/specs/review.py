"""The options of `review`."""

from dataclasses import dataclass

from liftwise.errors import InputError
from liftwise.specs.base import DataSpec
from liftwise.specs.options import Choice, Many, Text, option
from liftwise.specs.project import is_project

MOST_LIFTS = 50_000
MOST_PRIORS = 1_000


@dataclass(frozen=True)
class ReviewSpec(DataSpec):
    """Learn from past tests: the win rate, each lift shrunk, and the honest total.

    DATA is a project folder, by default this one. Or it is a table with the columns test, lift and
    se, and perhaps arm, metric, shipped and lower_is_better.
    """

    verb = "review"
    example = "liftwise review tests.csv --lower-is-better churn"

    lower_is_better: tuple[str, ...] = option(
        Many(Text("METRIC")), "A metric that should fall.", ()
    )
    shipped: tuple[str, ...] = option(
        Many(Text("TEST"), MOST_LIFTS),
        "A test that was shipped, as TEST or TEST/ARM, in place of a column named shipped.",
        (),
    )
    lift_unit: str | None = option(
        Choice("fraction", "percent"),
        "Whether a lift of 5% is written 0.05 or 5, in cells without a % sign.",
    )

    def validate(self) -> None:
        if self.data is None and is_project("."):
            object.__setattr__(self, "data", ".")
        self.require_data()
        if self.draws and self.draws > MOST_PRIORS:
            raise InputError(f"In review, `draws` can be at most {MOST_PRIORS:,}.")
