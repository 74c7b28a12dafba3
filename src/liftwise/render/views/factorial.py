"""What a factorial test adds to the readout of `ab`."""

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable
from liftwise.render.views.effects import lift_grid
from liftwise.results.ab import AbResult

METHOD = (
    "Each factor's effect is averaged evenly over the other factors' levels. Intervals and "
    "p-values are corrected for the number of such effects"
)


def factorial(result: AbResult) -> list[Block]:
    return [*_interactions(result), *_cells(result)] if result.cells else []


def averaged_over(result: AbResult, arm: str) -> str:
    """The end of a main effect's heading."""
    others = [factor.name for factor in result.factors if arm not in factor.arms]
    return f", averaged over {wording.joined(others)}"


def _interactions(result: AbResult) -> list[Block]:
    is_rate = {effect.metric: effect.is_rate for effect in result.overall}
    header = [
        "Metric",
        "Between",
        "Extra",
        f"{wording.level(result.spec.confidence)} interval",
        "p",
    ]
    rows = [
        [
            own.metric,
            wording.joined(own.between),
            wording.amount(own.estimate, rate=is_rate[own.metric], signed=True),
            wording.span(own.ci_adjusted, rate=is_rate[own.metric]),
            wording.p_value(own.p_adjusted),
        ]
        for own in result.interactions
    ]
    meaning = "Extra is what two changes do together, beyond the sum of what each does alone."
    return [Heading("Interactions"), TextTable(header, rows, labels=2), Paragraph(meaning)]


def _cells(result: AbResult) -> list[Block]:
    """Of the metrics that decide."""
    blocks: list[Block] = []
    guardrails = [effect.metric for effect in result.overall if effect.guardrail]
    for metric in dict.fromkeys([result.primary, *guardrails]):
        rows = [(cell.arm, cell) for cell in result.cells if cell.metric == metric]
        blocks += [
            Heading(f"{metric} in each combination, against {result.control}"),
            lift_grid(rows, result.spec.confidence, first="Combination"),
        ]
    return blocks
