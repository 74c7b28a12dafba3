"""How far in time an event log can be trusted to be complete, judged from its own rhythm."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple, Self

from liftwise.sql.instants import DAY, HOUR

# A log's rhythm is that of this many of its latest days with an event.
RECENT_DAYS = 28
# Events after the end are stragglers only if they are at most this share of the log, and follow
# a long silence or a fall to a trickle.
_MOST_STRAGGLERS = 0.1
_LONG_SILENCE = 14 * DAY
_TRICKLE = 0.05
_FEWEST_EVENTS = 10
_BY_CHANCE = 0.001


class Day(NamedTuple):
    """A UTC day that has events. Times are in microseconds."""

    first: int
    last: int
    rows: int


def next_midnight(time: int) -> int:
    return (time // DAY + 1) * DAY


@dataclass(frozen=True)
class Coverage:
    #: In order, without the days of stragglers.
    days: Sequence[Day]

    @classmethod
    def of(cls, days: Iterable[Day]) -> Self:
        ordered = sorted(days)
        total = sum(day.rows for day in ordered)
        for kept, rows in enumerate(accumulate(day.rows for day in ordered[:-1]), 1):
            are_few = total - rows <= _MOST_STRAGGLERS * total
            if are_few and _are_stragglers(ordered[:kept], ordered[kept:]):
                return cls(ordered[:kept])
        return cls(ordered)

    @property
    def backwards(self) -> "Coverage":
        """With every time negated, so that what holds for its end holds for its start."""
        return Coverage.of(Day(-day.last, -day.first, day.rows) for day in self.days)

    @property
    def last(self) -> int:
        return self.days[-1].last

    @property
    def end(self) -> int:
        """The first instant that it does not cover."""
        return self.last + 1 if self.is_cut_short else next_midnight(self.last)

    @property
    def is_cut_short(self) -> bool:
        """Whether a busy last day stops hours before the others did, as when it was exported."""
        *earlier, today = self.days[-RECENT_DAYS:]
        if len(earlier) < 3 or today.rows < _FEWEST_EVENTS:
            return False
        evenings = sorted(next_midnight(day.last) - day.last for day in earlier)
        usual_evening = evenings[int(0.9 * len(evenings))]
        usual_gap = (today.last - today.first) / today.rows
        silence = next_midnight(today.last) - today.last
        return silence > max(3 * HOUR, 3 * usual_evening, 20 * usual_gap)

    def stops_before(self, time: int) -> bool:
        """Whether its silence up to that time is too long to be one of its usual gaps."""
        if time <= self.end:
            return False
        rows, first = sum(day.rows for day in self.days), self.days[0].first
        # The chance that events spread over the whole span would all fall before the silence.
        chance = ((self.last - first) / (time - first)) ** (rows - 1)
        is_long = time - self.last > 1.5 * _longest_gap(self.days)
        return self.is_cut_short or (is_long and rows >= _FEWEST_EVENTS and chance < _BY_CHANCE)


def _longest_gap(days: Sequence[Day]) -> int:
    return max((b.first - a.last for a, b in pairwise(days[-RECENT_DAYS:])), default=0)


def _are_stragglers(before: Sequence[Day], after: Sequence[Day]) -> bool:
    if after[0].first - before[-1].last > max(_LONG_SILENCE, 5 * _longest_gap(before)):
        return True
    trickle = _TRICKLE * median(day.rows for day in before[-3:])
    return all(day.rows < trickle for day in after)


def end_of_logs(logs: Collection[Coverage], last_exposure: int = 0) -> int:
    """The end of the last day with an event or an exposure, unless a log has clearly stopped."""
    latest = max([last_exposure, *(log.last for log in logs)])
    ends = [log.end for log in logs if log.is_cut_short or log.stops_before(latest)]
    return min(ends, default=next_midnight(latest))
