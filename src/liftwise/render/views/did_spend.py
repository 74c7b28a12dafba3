"""A rollout's totals, and what its spend bought."""

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable
from liftwise.results.did import DidEffect, DidResult, Ratio


def label(effect: DidEffect, result: DidResult) -> str:
    """The metric, or the treatment cell, or both: whatever tells the effects apart."""
    if len(result.verdict.arms) == 1:
        return effect.metric
    return effect.arm if len(result.spec.metrics) == 1 else f"{effect.metric}, {effect.arm}"


def totals(result: DidResult) -> list[Block]:
    """One effect's total is told in a sentence, unless there is spend to set against it."""
    interval = f"{wording.level(result.spec.confidence)} interval"
    if result.added_spend is None:
        rows = [
            [label(effect, result), _signed(total.estimate), wording.span(total.ci)]
            for effect in result.effects
            if (total := effect.cumulative)
        ]
        return [TextTable(["Added up", "Total", interval], rows)] if len(rows) > 1 else []
    blocks: list[Block] = [Heading("Return on spend")]
    for effect in result.effects:
        title = label(effect, result) if len(result.effects) > 1 else ""
        blocks += _returns(effect, [title, "Estimate", interval])
    text = "The return is the added outcome for each 1 of added spend, before any margin."
    if result.cumulative.of not in ("unit-periods", "rows"):
        text += f" It leaves out what came from any change in {result.cumulative.of}."
    return [*blocks, Paragraph(text)]


def _returns(effect: DidEffect, header: list[str]) -> list[Block]:
    total, spent, returned = effect.cumulative, effect.added_spend, effect.return_on_spend
    if total is None or spent is None:
        return []
    is_known = spent.ci[0] == spent.ci[1]
    rows = [
        [f"Added {total.quantity}", _signed(total.estimate), wording.span(total.ci)],
        ["Added spend", _signed(spent.estimate), "known" if is_known else wording.span(spent.ci)],
        _row("Return on spend", returned),
        _row("Cost of each one added", effect.cost_per_added),
    ]
    table: list[Block] = [TextTable(header, rows)]
    if spent.ci[0] <= 0 <= spent.ci[1]:
        text = "The treated units' spend did not clearly change, so no return can be measured."
        table.append(Paragraph(text))
    return table


def _signed(value: float) -> str:
    return wording.number(value, signed=True, digits=3)


def _row(name: str, ratio: Ratio | None) -> list[str]:
    if ratio is None:
        return [name, wording.MISSING, wording.MISSING]
    return [name, wording.number(ratio.estimate, digits=3), ratio.plausible]
