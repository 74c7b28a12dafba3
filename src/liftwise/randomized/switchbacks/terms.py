"""What a switchback may be adjusted for: the market, the clock, the calendar and covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from liftwise.errors import InputError
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.sql.instants import DAY
from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import ALARM, shares_differ_p
from liftwise.stats.series import indicators
from liftwise.tables.blocks import Blocks

# A term is taken on trust if each of its columns has this many periods to learn from.
_PERIODS_A_COLUMN = 4
# Of blocks whose hour has both arms, the share below which the schedule just follows the clock.
_LEAST_OVERLAP = 0.1


@dataclass(frozen=True, eq=False)
class Term:
    """Fixed effects of some codes, or slopes on some columns."""

    name: str
    codes: Array | None = None
    #: What each fixed effect is multiplied by; without codes, the columns themselves.
    values: Array | None = None
    #: Used whether or not the data show that it helps.
    is_fixed: bool = False

    @cached_property
    def matrix(self) -> sparse.csr_array:
        if self.codes is None:
            return sparse.csr_array(self.values)
        return indicators(self.codes, self.values)


def _cycles(blocks: Blocks) -> dict[str, Array]:
    """Each block's place in the cycles that it is short enough to feel."""
    length = blocks.clock.length
    start = (blocks.period * length).astype(np.int64)
    if not blocks.clock.is_dated:
        return {f"a cycle of {n} periods": start % n for n in (7, 24) if length < n}
    # Blocks that drift through the day, such as those of 70 minutes, go by their hour.
    step = int(length) if DAY % length == 0 else DAY // 24
    cycles = {}
    if length < DAY:
        cycles["time of day"] = start % DAY // step
    if length < 7 * DAY:
        cycles["day of week"] = start // DAY % 7
    if length < DAY:
        cycles["time of week"] = start % (7 * DAY) // step
    return cycles


def time_terms(blocks: Blocks, schedule: Schedule | None = None) -> list[Term]:
    """In the order to try them. Any that the schedule depends on is fixed."""
    market, is_dated = blocks.market, blocks.clock.is_dated
    has_markets, cycles = bool(np.ptp(market)), _cycles(blocks)
    room = len(np.unique(blocks.period)) / _PERIODS_A_COLUMN
    usual = [
        name
        for name in ("time of day", "day of week")
        if name in cycles and len(np.unique(cycles[name])) <= room
    ]
    if has_markets:
        own = {f"each market's {name}": _crossed(market, codes) for name, codes in cycles.items()}
        cycles |= own if is_dated else {}
    stages = schedule.stages() if schedule else np.zeros_like(market)
    first = "market and stage of the ramp" if stages.any() else "market" if has_markets else ""
    terms = [Term(first, _crossed(market, stages), is_fixed=True)]
    for name, codes in cycles.items():
        is_needed = bool(schedule and is_dated and _decides_arm(schedule, name, codes))
        terms.append(Term(name, codes, is_fixed=is_needed or name in usual))
    if is_dated and blocks.clock.length < DAY:
        terms.append(Term("date", blocks.period * blocks.clock.length // DAY))
    if has_markets:
        terms.append(Term("what all markets share in a block", blocks.period))
    return terms


def _crossed(market: Array, codes: Array) -> Array:
    return np.asarray(market * (codes.max() + 1) + codes)


def _decides_arm(schedule: Schedule, name: str, codes: Array) -> bool:
    """Whether an arm is likelier at some of these times. If it is certain, that is refused."""
    counts = schedule.counts(codes)
    blocks = counts * schedule.persistence
    overlap = blocks[(blocks > 0).sum(axis=1) > 1].sum() / blocks.sum()
    # If each of these times came up only once, no schedule could have put both arms in it.
    has_repeats = schedule.is_lead.sum() >= 2 * len(counts)
    if has_repeats and overlap < _LEAST_OVERLAP and shares_differ_p(blocks) < 0.05:
        raise InputError(
            f"The schedule follows the {name.removeprefix('each ')}, so nothing tells the change "
            "from what those times are usually like. Draw each block's arm at random, or swap the "
            "arms' times from one day or week to the next."
        )
    return shares_differ_p(counts) < ALARM


def outcome_terms(blocks: Blocks, values: Array, covariates: Mapping[str, Array]) -> list[Term]:
    """Those that depend on the metric: its covariates, and shocks that scale with its level."""
    terms: list[Term] = []
    for name, means in covariates.items():
        columns = centred(means)
        has_room = (len(terms) + 1) * columns.shape[1] * 2 * _PERIODS_A_COLUMN <= len(columns)
        terms.append(Term(name, values=columns, is_fixed=has_room))
    levels = divide(np.bincount(blocks.market, values), np.bincount(blocks.market))[blocks.market]
    if 0 < 1.5 * levels.min() < levels.max():
        terms.append(Term("what markets share in proportion", blocks.period, levels / levels.max()))
    return terms


def centred(means: Array) -> Array:
    """Columns less their means, with the mean for a value that is missing."""
    is_known = np.isfinite(means)
    known = np.where(is_known, means, 0)
    columns = np.where(is_known, known - divide(known.sum(0), is_known.sum(0), 0.0), 0)
    return np.where(np.ptp(columns, axis=0) > 1e-12 * abs(known).max(axis=0), columns, 0)
