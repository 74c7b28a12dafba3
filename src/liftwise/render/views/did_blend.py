"""How the controls of a rollout were weighed: the backtest, and the units that carry the weight."""

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable
from liftwise.results import Effect
from liftwise.results.did import Backtest, DidResult, SyntheticWeights

_MOST_WEIGHTS = 8
_CANDIDATES = {"plain": "All controls, by size", "blend": "A fitted blend of controls"}


def blend(effect: Effect, result: DidResult, noun: str) -> list[Block]:
    blocks = _backtest(effect, result, result.backtest, noun) if result.backtest else []
    if result.synthetic:
        title = "The controls' weights" if result.backtest else "The synthetic control"
        blocks += [Heading(title), *_weights(result.synthetic)]
    return blocks


def _backtest(effect: Effect, result: DidResult, backtest: Backtest, noun: str) -> list[Block]:
    def size(error: float) -> str:
        is_share = result.scale == "proportional"
        return wording.percent(error) if is_share else wording.amount(error, rate=effect.is_rate)

    rows = [
        [_CANDIDATES[name], "chosen" if name == backtest.chosen else "", size(error)]
        for name, error in backtest.errors.items()
    ]
    text = (
        f"Each unit was predicted from the others at "
        f"{wording.counted(backtest.launches, 'fake launch', 'fake launches')} of "
        f"{wording.counted(backtest.periods, noun)}, before the real one. The treated units "
        f"together were missed by {size(backtest.treated_error)}."
    )
    table = TextTable(["Compared with", "", "A unit's typical miss"], rows, labels=2)
    return [Heading("Backtest"), table, Paragraph(text)]


def _weights(weights: SyntheticWeights) -> list[Block]:
    shown, rest = weights.units[:_MOST_WEIGHTS], weights.units[_MOST_WEIGHTS:]
    rows = [[unit.unit, wording.percent(unit.weight)] for unit in shown]
    if rest:
        share = wording.percent(sum(unit.weight for unit in rest))
        rows.append([wording.counted(len(rest), "other"), share])
    blocks: list[Block] = [TextTable(["Unit", "Weight"], rows)]
    if any(unit.weight < 0 for unit in shown):
        blocks.append(Paragraph("A weight below zero cancels swings that the treated units lack."))
    return blocks
