"""What `trigger` adds to the readout of `ab`."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Heading, TextTable
from liftwise.results.ab import AbEffect

METHOD = (
    "Only units that met the trigger decide. The effect over all units takes it that nothing "
    "else was moved."
)


def over_all_units(effects: Sequence[AbEffect], confidence: float) -> list[Block]:
    """Of one arm's effects."""
    header = ["Metric", "Baseline", "Effect", "Lift"]
    rows = [
        [
            effect.metric,
            wording.amount(overall.baseline, rate=effect.is_rate),
            wording.amount(overall.estimate, rate=effect.is_rate, signed=True),
            wording.percent(overall.lift, signed=True),
            wording.lifts(overall.lift_set),
        ]
        for effect in effects
        if (overall := effect.overall)
    ]
    table = TextTable([*header, f"{wording.level(confidence)} interval"], rows)
    return [Heading(f"{effects[0].arm}, over all units"), table] if rows else []
