"""`aa`: placebo tests on data that holds no real one, through the code that reads real ones."""

from liftwise.randomized.placebos import placebo_splits
from liftwise.results import Result
from liftwise.specs.aa import AaSpec


def analyse(spec: AaSpec) -> Result:
    if spec.is_panel:
        from liftwise.panel.placebos import placebo_rollouts

        return placebo_rollouts(spec)
    return placebo_splits(spec)
