"""Finds the arms in a table, and counts the rows that cannot be used."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results.factorial import Factor
from liftwise.sql.dialect import flag, lookup
from liftwise.sql.executor import fetch, fetch_example, fetch_totals
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.requests import Aggregates
from liftwise.sql.table import Kind, Table

MOST_ARMS = 200
#: The first rows are looked at more closely than the rest can afford to be.
FIRST_ROWS = 100_000
_LONGEST_CENSUS = 100 * MOST_ARMS
_NO_UNIT, KEPT, _FILTERED, _OTHER_TEST = range(4)
_ALL = "all"
FAILED_WHERE, NO_UNIT = "failed `where`", "had no unit"


@dataclass(frozen=True)
class Arms:
    #: The control, then the rest by name.
    labels: tuple[str, ...]
    #: A row's arm number.
    sql: str
    #: The condition that a row is analysed.
    usable: str
    #: The condition that it belongs to this test, whatever `where` says of it.
    in_test: str
    rows: tuple[int, ...]
    #: The other rows, by reason and then by arm.
    left_out: Mapping[str, Mapping[str, int]]
    #: For the id columns that were looked at, whether a value repeats in the first usable rows.
    repeats: Mapping[str, bool]
    notes: tuple[str, ...]
    #: If the arms are the cells of a factorial test.
    factors: tuple[Factor, ...] = ()
    #: The id columns that were known on loading to have a value of its own in every row.
    unique: Collection[str] = ()

    def by_label(self, counts: Mapping[int, int]) -> dict[str, int]:
        """Counts by arm number as counts by label, with "" for what is in no one arm."""
        named = {label: counts.get(number, 0) for number, label in enumerate(self.labels)}
        return named | {"": sum(counts.values()) - sum(named.values())}

    def is_known_unique(self, name: str) -> bool:
        is_seen_whole = self.repeats.get(name) is False and sum(self.rows) <= FIRST_ROWS
        return is_seen_whole or name in self.unique


def arm_key(label: str) -> str:
    """What spellings of one arm share: B, b and " B"; 7 and 7.0."""
    return _without_point_zero(wording.folded(label))


def _without_point_zero(label: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label)


@dataclass(frozen=True)
class ArmCensus:
    """Counts a table's rows by arm, and by whether they can be used."""

    #: Without a column, every row is in one arm.
    column: str | None
    control: str
    keep: Formula
    unit: str | None
    #: The columns whose values may repeat.
    ids: Sequence[str]
    #: In a table of several tests, the column that names them and the one to read.
    experiment: tuple[str, str] | None = None

    def request(self, table: Table) -> Aggregates:
        """Its rows are (stored arm, state, label, rows, *early repeats of each id).

        Grouping by an id that was named as the arm would take long. So if the first rows
        already hold too many arms, the answer is empty at once.
        """
        in_test, keep, has_unit = self._conditions(table)
        stored = table.labels[self.column].sql if self.column else "0"
        label = table.label(self.column) if self.column else table.dialect.text(stored)
        usable = table.where(f"{in_test} and {keep} and {has_unit} and {stored} is not null")

        def in_first_rows(aggregate: str, count: int) -> str:
            return f"({Aggregates(usable.first(count), [aggregate]).sql})"

        ids = [table.labels[name].sql for name in self._doubtful_ids(table)]
        repeats = [
            in_first_rows(f"count({sql}) - count(distinct {sql})", FIRST_ROWS) for sql in ids
        ]
        arms = in_first_rows(f"count(distinct {stored})", _LONGEST_CENSUS)
        state = f"case when {keep} then {flag(has_unit)} else {_FILTERED} end"
        if self._skips_other_tests(table):
            table = table.where(in_test)
        elif self.experiment:
            state = f"case when {in_test} then {state} else {_OTHER_TEST} end"
        return Aggregates(
            table.where(f"{arms} <= {MOST_ARMS}") if self._may_take_long(table) else table,
            [label, "count(*)", *repeats],
            by=[stored, state],
            limit=_LONGEST_CENSUS,
        )

    def read(self, table: Table, census: Sequence[tuple[Any, ...]]) -> Arms:
        rows: dict[int, Counter[str]] = defaultdict(Counter)
        for _, state, label, count, *_ in census:
            rows[state][(label or "") if self.column else _ALL] += count
        if self._skips_other_tests(table):
            rows[_OTHER_TEST][""] = fetch_totals(table, "count(*)")[0] - sum(
                row[3] for row in census
            )
        own = table.where(self._conditions(table)[0])
        is_cut_short = len(census) == _LONGEST_CENSUS or (not census and fetch_example(own))
        if is_cut_short or len(rows[KEPT]) > MOST_ARMS:
            raise InputError(
                f"Column {wording.quoted(self.column)} has more than {MOST_ARMS} different "
                "values, the limit for arms. Is it an id? "
                "`arm` is the column that names the variant."
            )
        if self.experiment and not any(rows[state] for state in (_NO_UNIT, KEPT, _FILTERED)):
            raise _no_such_test(table, *self.experiment)
        usable = rows[KEPT]
        left_out = {
            "were of other tests": Counter({"": rows[_OTHER_TEST].total()}),
            FAILED_WHERE: rows[_FILTERED],
            NO_UNIT: rows[_NO_UNIT],
            "had no arm": Counter({"": usable.pop("", 0)}),
        }
        lost = [by_arm.total() for by_arm in left_out.values()]
        notes = [
            f"Left out: {wording.counted(count, 'row')} that {why}."
            for count, why in zip(lost, left_out, strict=True)
            if count
        ]
        if not usable:
            raise InputError(" ".join([f"No rows of {table.name} are left to analyse.", *notes]))

        spellings, number = [[_ALL]], "0"
        if self.column:
            spellings = _spellings(usable, self.column, self.control, table)
            number = _numbering(table, self.column, spellings)
        notes += [
            f"The labels {wording.examples(group)} were read as one arm."
            for group in spellings
            if len(group) > 1
        ]
        # A condition that every row meets is left out, as each scan would pay for it.
        conditions = compress([*self._conditions(table), f"{number} is not null"], lost)
        labels = tuple(_without_point_zero(group[0]) for group in spellings)
        return Arms(
            labels=labels,
            sql=number,
            usable=" and ".join(conditions) or "true",
            in_test=self._conditions(table)[0],
            left_out={why: _relabelled(by_arm, labels) for why, by_arm in left_out.items()},
            rows=tuple(sum(usable[label] for label in group) for group in spellings),
            repeats=dict(zip(self._doubtful_ids(table), map(bool, census[0][4:]), strict=False)),
            unique=[name for name in self.ids if table.labels[name].is_unique],
            notes=tuple(notes),
        )

    def _may_take_long(self, table: Table) -> bool:
        """In memory, integers are quick to group however many they are."""
        if not (self.column and table.stored_rows):
            return bool(self.column)
        return table.stored_rows > FIRST_ROWS and table.labels[self.column].kind is not Kind.INTEGER

    def _skips_other_tests(self, table: Table) -> bool:
        """Where several analyses share a log, one count of all its rows serves them all."""
        return bool(self.experiment) and table.engine.answers is not None

    def _doubtful_ids(self, table: Table) -> list[str]:
        """Those to look at in the census. In a table known to be long, that would settle little."""
        is_long = (table.stored_rows or 0) > FIRST_ROWS
        return [name for name in self.ids if not (is_long or table.labels[name].is_unique)]

    def _conditions(self, table: Table) -> tuple[str, str, str]:
        unit = table.labels[self.unit] if self.unit else None
        has_unit = f"{unit.sql} is not null" if unit and not unit.is_unique else "true"
        in_test = "true"
        if self.experiment:
            column, name = self.experiment
            in_test = f"lower({table.label(column)}) = lower({table.dialect.string(name.strip())})"
        return in_test, self.keep.sql(table), has_unit


def _relabelled(rows: Counter[str], arms: Sequence[str]) -> Counter[str]:
    """With each spelling of an arm under the arm's own label."""
    known, merged = {arm_key(arm): arm for arm in arms}, Counter[str]()
    for label, count in rows.items():
        merged[known.get(arm_key(label), label)] += count
    return merged


def _no_such_test(table: Table, column: str, name: str) -> InputError:
    tests = fetch(Aggregates(table, [], by=[table.label(column)], order="c0", limit=1000))
    return InputError(
        f"There is no test {wording.quoted(name)} in column {wording.quoted(column)} of "
        f"{table.name}, as `experiment` needs. "
        + wording.suggestion(name, [test for (test,) in tests if test])
    )


def _spellings(rows: Counter[str], column: str, wanted: str, table: Table) -> list[list[str]]:
    """Each arm's labels, commonest first, with the control in front."""
    groups: dict[str, list[str]] = {}
    for label in sorted(rows, key=lambda label: (-rows[label], label)):
        groups.setdefault(arm_key(label), []).append(label)
    names = sorted(group[0] for group in groups.values())
    where = f"column {wording.quoted(column)} of {table.name}"
    control = groups.pop(arm_key(wanted), None)
    if control is None:
        raise InputError(
            f"There is no arm {wording.quoted(wanted)} in {where}; set `control`. "
            + wording.suggestion(wanted, names)
        )
    if not groups:
        raise InputError(
            f"The only arm in {where} is {wording.quoted(control[0])}; two are needed."
        )
    return [control, *(groups[key] for key in sorted(groups, key=lambda key: (padded(key), key)))]


def padded(key: str) -> str:
    """So that arm 2 sorts before arm 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)


def _numbering(table: Table, column: str, spellings: list[list[str]]) -> str:
    # The labels of integers and booleans are their literals, and comparing those is quicker.
    is_literal = table.labels[column].kind in (Kind.INTEGER, Kind.BOOLEAN)
    pairs = [
        (label if is_literal else table.dialect.string(label), str(number))
        for number, group in enumerate(spellings)
        for label in group
    ]
    return lookup(table.labels[column].sql if is_literal else table.label(column), pairs)
