"""What `took` adds to the readout of `ab`."""

import math
from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Bullets, Heading, Paragraph, TextTable
from liftwise.results.ab import AbEffect
from liftwise.results.uptake import Adopters


def adopters(effects: Sequence[AbEffect], took: str | None, confidence: float) -> list[Block]:
    """Of one arm's effects."""
    if not took:
        return []
    read = [(effect, effect.adopters) for effect in effects if effect.adopters]
    header = ["Metric", "Uptake", "Effect", f"{wording.level(confidence)} interval"]
    rows = [
        [
            effect.metric,
            _uptake(own),
            wording.amount(_if_bounded(own), rate=effect.is_rate, signed=True),
            wording.span(own.ci_adjusted, rate=effect.is_rate),
        ]
        for effect, own in read
    ]
    notes = [f"{effect.metric}: {own.note}" for effect, own in read if own.note]
    notes += [
        f"{own.metric}: A quantile cannot be scaled up." for own in effects if not own.adopters
    ]
    meaning = (
        "This is the effect on those who took it up because of their arm. It holds if "
        "the arm did nothing to the others, and put no one off."
    )
    blocks: list[Block] = [Heading(f"{effects[0].arm}: on those who took it up ({took})")]
    blocks += [TextTable(header, rows), Paragraph(meaning)] if rows else []
    return [*blocks, Bullets(notes)] if notes else blocks


def _if_bounded(own: Adopters) -> float | None:
    """An effect divided by next to no uptake is huge, and means nothing."""
    return own.estimate if all(map(math.isfinite, own.ci_adjusted or ())) else None


def _uptake(own: Adopters) -> str:
    if own.control_uptake is None or own.added_uptake is None:
        return wording.MISSING
    shares = own.control_uptake, own.control_uptake + own.added_uptake
    return " to ".join(wording.percent(round(share, 9)) for share in shares)
