"""From rows to the blocks that are compared, with the washout applied."""

import math
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.switchbacks.carryover import Horizon, find_horizon
from liftwise.randomized.switchbacks.model import Model
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.specs.switchback import BlockSpec
from liftwise.stats.arrays import Array, divide
from liftwise.tables.blocks import Blocks, find_blocks, washed_out
from liftwise.tables.blocks.clock import switches
from liftwise.tables.blocks.rows import TimedRows

FEWEST_BLOCKS = 6
_BY_CHANCE = 1e-3


@dataclass(frozen=True)
class Allowance:
    """How carry-over is allowed for: by leaving out the start of each block, or by lags."""

    washout: float = 0.0
    #: None if the data are to choose.
    lags: int | None = None

    def horizon(self, model: Model) -> Horizon:
        if self.lags is None and model.schedule.can_measure(1):
            return find_horizon(model)
        return Horizon(self.lags or 0, self.lags or 0)


def load_blocks(rows: TimedRows, spec: BlockSpec) -> tuple[Blocks, Allowance]:
    blocks = find_blocks(rows, spec.block)
    allowance, length = Allowance(), blocks.clock.length
    if spec.washout != "auto":
        washout = rows.length(spec.washout, "washout")
        # Blocks that cannot be cut, such as those of one row, are allowed for whole.
        if 0 < washout < length and (later := washed_out(rows, blocks, washout)):
            blocks, allowance = later, Allowance(washout, 0)
        else:
            allowance = Allowance(lags=math.ceil(washout / length))
    require_values(blocks)
    return blocks, allowance


def require_values(blocks: Blocks) -> None:
    for outcome in blocks.outcomes:
        if (count := (outcome.is_known & (outcome.sizes > 0)).sum()) < FEWEST_BLOCKS:
            raise InputError(
                f"{outcome.metric.name} has a value in {wording.counted(count, 'block')} of "
                f"{blocks.clock.spell(blocks.clock.length)}, but {FEWEST_BLOCKS} are needed."
            )


def while_switching(blocks: Blocks, arms: tuple[str, ...]) -> tuple[Blocks, Schedule]:
    """Without any time before or after the test, in which one arm was on throughout."""
    _require_switches(blocks)
    if (is_idle := _before_or_after(blocks)).any():
        blocks = blocks.without("came while no arm was switching", is_idle)
        require_values(blocks)
    if absent := [arm for number, arm in enumerate(arms) if number not in blocks.arm]:
        raise InputError(
            f"No block belongs to {wording.examples(absent)}. If that is a stray label, leave it "
            "out with `where`."
        )
    return blocks, Schedule(blocks.market, blocks.period, blocks.arm, len(arms))


def _before_or_after(blocks: Blocks) -> Array:
    """A market's first or last run of one arm, if the runs in between make it far too long."""
    is_first = np.append(True, np.diff(blocks.market) != 0)
    begins = np.flatnonzero(is_first | np.append(True, np.diff(blocks.arm) != 0))
    lengths, arm = np.diff(begins, append=len(is_first)), blocks.arm[begins]
    is_outer = is_first[begins] | np.append(is_first[begins][1:], True)
    usual = divide(np.bincount(arm, lengths * ~is_outer), np.bincount(arm, ~is_outer), np.inf)
    chance = (1 - 1 / np.maximum(usual[arm], 2)) ** (lengths - 1)
    return np.repeat(is_outer & (chance * is_outer.sum() < _BY_CHANCE), lengths)


def _require_switches(blocks: Blocks) -> None:
    at = switches(blocks.market, blocks.period, blocks.arm)
    if not len(at):
        raise InputError(
            "No market ever switches arm. If whole markets were randomized, use ab with `unit`."
        )
    if len(np.unique(blocks.arm[at] > blocks.arm[at - 1])) == 1:
        raise InputError("No market ever switches back. That is a rollout, so use did.")


def when_alternating(
    rows: TimedRows, blocks: Blocks, allowance: Allowance
) -> tuple[Blocks, Allowance]:
    """With no lag to measure, the first half of each block is washed out, if it can be cut."""
    half = blocks.clock.length / 2
    later = washed_out(rows, blocks, half)
    return (later, replace(allowance, washout=half)) if later else (blocks, allowance)
