"""A manager's two questions: how sure is it, and what is it worth?"""

from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable
from liftwise.results import Effect

_MOST_CHANCES = 8


def chances(effects: Sequence[Effect]) -> list[Block]:
    """Of one arm's first few effects. A monitor's p-value of 1 has nothing to tell."""
    known = [
        f"{wording.chance(effect.chance_better)} on {effect.metric}"
        for effect in effects[:_MOST_CHANCES]
        if effect.chance_better is not None and effect.p_value != 1
    ]
    return [Paragraph(f"The chance that it is better is {wording.joined(known)}.")] if known else []


def chance_method(*, is_monitored: bool = False) -> str:
    if is_monitored:
        return (
            "The chance of being better allows for repeated looks too, and is shown once it has "
            "left 50%."
        )
    return "The chance of being better assumes a flat prior and one look."


def yearly(effects: Sequence[Effect], per_year: float | None, confidence: float) -> list[Block]:
    """Of one arm's effects."""
    rows = [
        [
            effect.metric,
            wording.total(own.estimate),
            " to ".join(map(wording.total, own.ci or [None])),
        ]
        for effect in effects
        if (own := effect.yearly)
    ]
    if not (rows and per_year):
        return []
    return [
        Heading(f"{effects[0].arm} in a year of {wording.counted(per_year, 'unit')}"),
        TextTable(["Metric", "Change in the total", f"{wording.level(confidence)} interval"], rows),
    ]
