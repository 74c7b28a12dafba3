"""What would change the answer of a rollout: broken trends, and the other scale."""

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable
from liftwise.results import Effect
from liftwise.results.did import DidResult, Sensitivity


def change(effect: Effect, value: float | None) -> str:
    return wording.amount(value, rate=effect.is_rate, signed=True)


def doubts(effect: Effect, result: DidResult, noun: str) -> list[Block]:
    sentences = _drift(effect, result, noun)
    if other := result.other_scale:
        moved = "percentages" if other.scale == "proportional" else "amounts"
        sentences.append(
            f"If units move by like {moved} (the {other.scale} scale), the effect is "
            f"{change(effect, other.estimate)}."
        )
    blocks: list[Block] = [Paragraph(" ".join(sentences))] if sentences else []
    if result.sensitivity and result.sensitivity.breakdown:
        blocks += _bounds(effect, result.sensitivity, result.spec.confidence, noun)
    return [Heading("What would change the answer"), *blocks] if blocks else []


def _drift(effect: Effect, result: DidResult, noun: str) -> list[str]:
    trend, before = result.explaining_trend, result.diagnostics.pre_trend
    if not trend.whole:
        return []
    text = (
        f"A drift of {change(effect, trend.whole)} a {noun} between treated and controls "
        "would explain the whole effect"
    )
    if trend.significance:
        text += f", and {change(effect, trend.significance)} would leave it in doubt"
    earlier = [f"Before launch the drift was {change(effect, before.slope)}."] if before else []
    return [text + ".", *earlier]


def _bounds(effect: Effect, sensitivity: Sensitivity, confidence: float, noun: str) -> list[Block]:
    text = (
        f"Before launch the gap moved by at most {change(effect, sensitivity.largest_move)[1:]} "
        f"from one {noun} to the next. The result stands unless, without the change, it would "
        f"have moved one way by {wording.number(sensitivity.breakdown, digits=2)} times that in "
        f"every {noun} since."
    )
    rows = [
        [f"{bound.m:g}", wording.span(bound.ci, rate=effect.is_rate)]
        for bound in sensitivity.bounds
    ]
    header = ["Times the largest move", f"{wording.level(confidence)} interval"]
    return [Paragraph(text), TextTable(header, rows)]
