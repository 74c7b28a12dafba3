"""Where blocks begin and how long they last, as the switches between arms show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from liftwise import wording
from liftwise.sql.dialect import Dialect, flag, lookup
from liftwise.sql.instants import DAY, HOUR, spelled
from liftwise.stats.arrays import Array

_MINUTE = HOUR // 60
_TICKS = (_MINUTE, 5 * _MINUTE, 15 * _MINUTE, HOUR, DAY)
_MOST_TICKS = 200
# A change of the clocks must explain more switches than stray rows might.
_CHANGE_COST = 2.5
# With a larger share of switches inside blocks, the markets may keep different clocks.
_STRAY_SWITCHES = 0.02
# At random, a third of runs last an even number of blocks. Nine in ten of eight seldom do.
_FEWEST_RUNS, _NEARLY_ALL = 8, 0.9


@dataclass(frozen=True)
class Phase:
    """Blocks begin at `offset`, and from the time `change` on, `shift` later than that."""

    offset: float = 0.0
    change: float = 0.0
    shift: float = 0.0

    def sql(self, time: str, dialect: Dialect) -> str:
        offset, change, shift = map(dialect.constant, (self.offset, self.change, self.shift))
        return f"({offset} + {shift} * {flag(f'{time} >= {change}')})" if self.shift else offset


@dataclass(frozen=True)
class Clock:
    """Times are microseconds if `is_dated`, and otherwise the column's own numbers."""

    length: float
    is_dated: bool
    phase: Phase = Phase()
    #: For markets with a phase of their own, by the SQL of their name.
    own_phases: Mapping[str, Phase] = field(default_factory=dict)

    @property
    def tick(self) -> float:
        """The steps in which the start of a block is sought."""
        ticks = _TICKS if self.is_dated else (1,)
        fitting = [tick for tick in ticks if self.length % tick == 0]
        return next((t for t in fitting if self.length / t <= _MOST_TICKS), self.length / 100)

    def local(self, time: str, market: str, dialect: Dialect) -> str:
        """The SQL of a time on a clock whose blocks begin at multiples of their length."""
        phase = self.phase.sql(time, dialect)
        if own := [(name, own.sql(time, dialect)) for name, own in self.own_phases.items()]:
            phase = f"coalesce({lookup(market, own)}, {phase})"
        return f"({time} - {phase})"

    def spell(self, length: float) -> str:
        if not self.is_dated:
            return f"{length:,g} period{'s' if length != 1 else ''}"
        for step, noun in ((DAY, "day"), (HOUR, "hour"), (_MINUTE, "minute")):
            if length % step == 0:
                return wording.counted(length // step, noun)
        return f"{length / 1e6:,g} seconds"

    def describe_phase(self) -> str:
        if self.own_phases:
            return "that blocks begin at different times in different markets"
        start = f"{self.spell(self.phase.offset)} after" if self.phase.offset else "at"
        text = f"that blocks begin {start} whole multiples of their length"
        if self.phase.shift:
            text += f", until the clocks changed near {spelled(int(self.phase.change))}"
        return text


def switches(market: Array, place: Array, arm: Array) -> Array:
    """Among rows in order of market and time, those whose arm is not that of the one before."""
    return np.flatnonzero((np.diff(market) == 0) & (np.diff(place) > 0) & (np.diff(arm) != 0)) + 1


def common_multiple(market: Array, period: Array, arm: Array) -> int:
    """How many of these periods make a block: arms last, or rows lie apart, a multiple of it."""
    steps = np.diff(period)[np.diff(market) == 0]
    spacing = max(int(np.gcd.reduce(steps)), 1)
    at = switches(market, period, arm)
    at = at[period[at] - period[at - 1] == spacing]
    runs = np.diff(period[at])[np.diff(market[at]) == 0]
    # Markets on one schedule repeat one another's runs, which is no further evidence.
    if len(np.unique(period[at])) <= _FEWEST_RUNS or len(runs) < _FEWEST_RUNS:
        return spacing
    lengths, counts = np.unique(runs, return_counts=True)
    for multiple in range(int(np.median(runs)), spacing, -1):
        if counts[lengths % multiple == 0].sum() >= _NEARLY_ALL * len(runs):
            return multiple
    return spacing


def aligned(clock: Clock, names: list[str], market: Array, tick: Array, arm: Array) -> Clock:
    """The clock that puts the fewest switches inside blocks, given each tick's main arm."""
    at = switches(market, tick, arm)
    at = at[np.argsort(tick[at], kind="stable")]
    if not len(at):
        return clock
    before, after = tick[at - 1], tick[at]
    shared, inside = _best_phase(clock, before, after)
    own_phases = {}
    if inside > _STRAY_SWITCHES * len(at):
        for place in np.unique(market[at]).tolist():
            own = market[at] == place
            phase, _ = _best_phase(clock, before[own], after[own], shared.offset)
            if phase != shared:
                own_phases[names[place]] = phase
    return replace(clock, phase=shared, own_phases=own_phases)


def _best_phase(
    clock: Clock, before: Array, after: Array, usual: float = 0.0
) -> tuple[Phase, float]:
    """With its cost in switches. Each switch came between the ticks `before` and `after`."""
    ticks = round(clock.length / clock.tick)
    starts = np.arange(ticks)
    is_inside = (before[:, None] - starts) // ticks == (after[:, None] - starts) // ticks
    so_far = np.vstack([np.zeros(ticks), is_inside.cumsum(axis=0)])
    # Where rows are sparse many starts fit, and the usual or the roundest is the likeliest.
    preference = -np.gcd(starts, ticks) / (4 * ticks) - (starts * clock.tick == usual) / 4
    start = int((so_far[-1] + preference).argmin())
    best = Phase(start * clock.tick), float(so_far[-1, start])
    if not (clock.is_dated and clock.length > HOUR and HOUR % clock.tick == 0):
        return best
    for shift in (-HOUR, HOUR):
        later = np.roll(so_far[-1] - so_far, -int(shift // clock.tick), axis=1)
        cost = (so_far + later)[:-1] + _CHANGE_COST
        change, start = map(int, np.unravel_index((cost + preference).argmin(), cost.shape))
        if cost[change, start] < best[1]:
            # Halfway through the block before the first switch on the new clock.
            time = float(after[change] * clock.tick - clock.length / 2)
            best = Phase(start * clock.tick, time, shift), float(cost[change, start])
    return best
