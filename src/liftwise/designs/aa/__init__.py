"""`aa`: placebo tests on data that holds no real one, through the code that reads real ones."""

from liftwise.designs.aa.units import placebo_splits
from liftwise.results import Result
from liftwise.specs.aa import AaSpec


def analyse(spec: AaSpec) -> Result:
    return placebo_splits(spec)
