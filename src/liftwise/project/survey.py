"""One pass over each log: how far it runs, which tests are in it, and a checksum of each day."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from liftwise.errors import InputError
from liftwise.project.checksums import MODULUS
from liftwise.sql.clocks import load_log
from liftwise.sql.instants import DAY, floored
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Table
from liftwise.tables.coverage import Day

MOST_GROUPS = 2_000_000


@dataclass(frozen=True)
class Log:
    """A table of timed rows, with the columns that place them."""

    source: Source
    #: Its path or glob. None for a server's table.
    files: str | None
    unit: str
    time: str
    #: In an exposure log of several tests, the column that names them.
    experiment_column: str | None = None


@dataclass(frozen=True)
class Slice:
    """One test's rows on one day. The rows without a time have no day."""

    day: Day | None
    rows: int
    #: By column. The order of the rows does not change them.
    checksums: Mapping[str, int]


@dataclass(frozen=True)
class Survey:
    #: By the test's name in lower case; "" in a log without names.
    slices: Mapping[str, Sequence[Slice]]
    #: How the log spells each name.
    names: Mapping[str, str]
    #: In a replay, whether the log has later rows.
    goes_on: bool

    @property
    def start(self) -> int:
        """The time of the first row, in any test."""
        times = [part.day.first for parts in self.slices.values() for part in parts if part.day]
        return min(times, default=0)

    def days(self, test: str = "") -> list[Day]:
        return sorted(part.day for part in self.slices.get(test, ()) if part.day)

    def checksum(self, test: str, columns: Iterable[str], start: float, stop: float) -> list[int]:
        """Of the days that begin in this span, and of the rows without a time."""
        parts = [
            part
            for part in self.slices.get(test, ())
            if not part.day or start <= part.day.first < stop
        ]
        sums = [sum(part.checksums[name] for part in parts) for name in sorted(columns)]
        return [sum(part.rows for part in parts), *sums]


def take_survey(log: Log, columns: Collection[str], until: int | None) -> Survey:
    """Rows from `until` on are passed over, as they had not arrived by then."""
    names = [*filter(None, [log.experiment_column]), log.unit]
    others = sorted(set(columns) - {*names, log.time})

    def census(table: Table) -> Aggregates:
        when, key = table.instant(log.time), table.dialect.key
        test = table.label(log.experiment_column) if log.experiment_column else "''"
        cells = [(table.labels.get(name) or table.values[name]).sql for name in others]
        sums = [
            f"sum({row} % {MODULUS})"
            for row in ("row_key", *(key(["row_key", cell]) for cell in cells))
        ]
        is_late = f"case when {when} >= {until} then 1 else 0 end" if until else "0"
        return Aggregates(
            table,
            [f"min({when})", f"max({when})", "count(*)", *sums],
            by=[test, floored(when, DAY), is_late],
            variables={"row_key": key([table.labels[log.unit].sql, when])},
            limit=MOST_GROUPS,
        )

    try:  # labels are the quickest to read, but very large numbers are refused as such
        selection = Selection(labels=[*names, *others], times=[log.time])
        _, rows = load_log(log.source, selection, log.time, census)
    except InputError:
        selection = Selection(values=others, labels=names, times=[log.time])
        _, rows = load_log(log.source, selection, log.time, census)
    if len(rows) == MOST_GROUPS:
        raise InputError(
            f"{log.source.name} has over {MOST_GROUPS:,} pairs of a test and a day, the limit. "
            "Is `experiment_column` an id?"
        )
    return _survey(rows, [log.unit, log.time, *names], others)


def _survey(rows: Sequence[Any], keys: Sequence[str], others: Sequence[str]) -> Survey:
    groups, names = defaultdict(list), {}
    for name, day, is_late, *facts in rows:
        if name is not None and not is_late:
            names[name.lower()] = name
            groups[name.lower(), day].append(facts)
    slices = defaultdict(list)
    for (test, day), spellings in groups.items():
        firsts, lasts, *sums = zip(*spellings, strict=True)
        count, of_keys, *of_others = (int(sum(values)) for values in sums)
        checksums = dict.fromkeys(keys, of_keys) | dict(zip(others, of_others, strict=True))
        span = None if day is None else Day(min(firsts), max(lasts), count)
        slices[test].append(Slice(span, count, checksums))
    return Survey(slices, names, goes_on=any(is_late for _, _, is_late, *_ in rows))
