"""`aa`: placebo tests on data that holds no real one, through the code that reads real ones."""

from liftwise.designs.aa.units import placebo_splits
from liftwise.results import Result
from liftwise.specs.aa import AaSpec


def analyse(spec: AaSpec) -> Result:
    if spec.is_panel:
        from liftwise.designs.aa.rollouts import placebo_rollouts

        return placebo_rollouts(spec)
    return placebo_splits(spec)
