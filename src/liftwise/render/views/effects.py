"""The tables of effects that all designs share."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Bullets, Heading, TextTable
from liftwise.results import Effect, Reading
from liftwise.results.ab import AbEffect
from liftwise.results.switchback import SwitchbackEffect


def lift_grid(
    rows: Sequence[tuple[str, Effect]], confidence: float, first: str = "Metric"
) -> TextTable:
    """One labelled line for each effect: the values without and with it, and the lift."""
    header = [first, "Baseline", "Treated", "Lift", f"{wording.level(confidence)} interval", "p"]
    cells = [
        [
            label,
            wording.amount(effect.baseline, rate=effect.is_rate),
            wording.amount(effect.treated_value, rate=effect.is_rate),
            wording.percent(effect.lift, signed=True),
            wording.lifts(effect.decisive.lift_set),
            wording.p_value(effect.decisive_p),
        ]
        for label, effect in rows
    ]
    return TextTable(header, cells)


def absolute_grid(
    rows: Sequence[tuple[str, Reading, bool]], confidence: float, first: str = "Metric"
) -> TextTable:
    """One line for each (label, reading, is it a rate), in the metric's own units."""
    header = [first, "Effect", f"{wording.level(confidence)} interval", "p"]
    cells = [
        [
            label,
            wording.amount(reading.estimate, rate=is_rate, signed=True),
            wording.span(reading.ci, rate=is_rate),
            wording.p_value(reading.p_value),
        ]
        for label, reading, is_rate in rows
    ]
    return TextTable(header, cells)


def effect_notes(effects: Sequence[Effect]) -> list[Block]:
    notes = dict.fromkeys(f"{effect.metric}: {effect.note}" for effect in effects if effect.note)
    return [Bullets(list(notes))] if notes else []


def guardrails(
    effects: Sequence[AbEffect | SwitchbackEffect], lower_is_better: Sequence[str]
) -> list[Block]:
    rows = [
        [effect.metric, effect.arm, f"may {way} by {guardrail.tolerance}", guardrail.state]
        for effect in effects
        if (guardrail := effect.guardrail)
        for way in ["rise" if effect.metric in lower_is_better else "fall"]
    ]
    header = ["Metric", "Arm", "Limit", "State"]
    return [Heading("Guardrails"), TextTable(header, rows, labels=2)] if rows else []
