"""Finds the arms in a table, and counts the rows that cannot be used."""

import re
from collections import Counter
from dataclasses import dataclass

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.dialect import flag, lookup
from liftwise.sql.table import Kind, Table

MOST_ARMS = 200
_PEEK_ROWS = 50_000


@dataclass(frozen=True)
class Assignment:
    """Where a table says which arm a row was in."""

    column: str
    control: str


@dataclass(frozen=True)
class Arms:
    #: The control, then the rest by name.
    labels: tuple[str, ...]
    #: A row's arm number.
    sql: str
    #: The condition that a row is analysed.
    usable: str
    rows: tuple[int, ...]
    notes: tuple[str, ...]


def arm_key(label: str) -> str:
    """What spellings of one arm share: B, b and " B"; 7 and 7.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", wording.folded(label))


def find_arms(table: Table, assignment: Assignment | None, keep: str, unit: str | None) -> Arms:
    """Without an assignment, every row is in one arm."""
    has_unit = f"{table.labels[unit].sql} is not null" if unit else "true"
    census = _census(table, assignment, f"case when {keep} then {flag(has_unit)} else 2 end")
    usable = Counter({label: rows for label, state, rows in census if state == 1 and label})
    dropped = {
        "failed `where`": sum(rows for _, state, rows in census if state == 2),
        "had no unit": sum(rows for _, state, rows in census if state == 0),
        "had no arm": sum(rows for label, state, rows in census if state == 1 and not label),
    }
    notes = [
        f"Left out: {wording.counted(n, 'row')} that {why}." for why, n in dropped.items() if n
    ]
    if not usable:
        raise InputError(" ".join([f"No rows of {table.name} are left to analyse.", *notes]))
    conditions = [keep] * bool(dropped["failed `where`"]) + [has_unit] * bool(
        dropped["had no unit"]
    )
    if assignment is None:
        return Arms(("all",), "0", _all(conditions), (usable.total(),), tuple(notes))

    spellings = _spellings(usable, assignment, table)
    notes += [
        f"The labels {wording.examples(group)} were read as one arm."
        for group in spellings
        if len(group) > 1
    ]
    number = _numbering(table, assignment.column, spellings)
    conditions += [f"{number} is not null"] * bool(dropped["had no arm"])
    labels = tuple(re.sub(r"^(-?\d+)\.0+$", r"\1", group[0]) for group in spellings)
    rows = tuple(sum(usable[label] for label in group) for group in spellings)
    return Arms(labels, number, _all(conditions), rows, tuple(notes))


def _all(conditions: list[str]) -> str:
    return " and ".join(conditions) or "true"


def _census(
    table: Table, assignment: Assignment | None, state: str
) -> list[tuple[str | None, int, int]]:
    """Rows by arm label and state."""
    engine, stored, label = table.engine, "1 as only_arm", "'all'"
    if assignment:
        stored, label = table.labels[assignment.column].sql, table.label(assignment.column)
        peek = f"select {stored} from {table.sql} t where {state} = 1 limit {_PEEK_ROWS}"
        _require_few(
            engine.rows(f"select count(distinct {stored}) from ({peek}) p")[0][0], assignment
        )
    grouping = stored.split()[-1]
    counted = (
        f"select {grouping}, row_state, count(*) as row_count "
        f"from (select {stored}, {state} as row_state from {table.sql} t) r "
        f"group by {grouping}, row_state"
    )
    most = 100 * MOST_ARMS
    census = engine.rows(f"select {label}, row_state, row_count from ({counted}) c limit {most}")
    if assignment:
        _require_few(
            most if len(census) == most else sum(row[1] == 1 for row in census), assignment
        )
    return census


def _require_few(count: int, assignment: Assignment) -> None:
    if count > MOST_ARMS:
        raise InputError(
            f"Column {wording.quoted(assignment.column)} has more than {MOST_ARMS} different "
            "values, the limit for arms. Is it an id? `arm` is the column that names the variant."
        )


def _spellings(rows: Counter[str], assignment: Assignment, table: Table) -> list[list[str]]:
    """Each arm's labels, commonest first, with the control in front."""
    groups: dict[str, list[str]] = {}
    for label in sorted(rows, key=lambda each: (-rows[each], each)):
        groups.setdefault(arm_key(label), []).append(label)
    names = sorted(group[0] for group in groups.values())
    where = f"column {wording.quoted(assignment.column)} of {table.name}"
    control = groups.pop(arm_key(assignment.control), None)
    if control is None:
        raise InputError(
            f"There is no arm {wording.quoted(assignment.control)} in {where}; set `control`. "
            + wording.suggestion(assignment.control, names)
        )
    if not groups:
        raise InputError(
            f"The only arm in {where} is {wording.quoted(control[0])}; two are needed."
        )
    return [control, *(groups[key] for key in sorted(groups, key=lambda key: (_padded(key), key)))]


def _padded(key: str) -> str:
    """So that arm 2 sorts before arm 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)


def _numbering(table: Table, column: str, spellings: list[list[str]]) -> str:
    # The labels of integers and booleans are their literals, and comparing those is quicker.
    is_literal = table.labels[column].kind in (Kind.INTEGER, Kind.BOOLEAN)
    pairs = [
        (label if is_literal else table.engine.dialect.string(label), str(number))
        for number, group in enumerate(spellings)
        for label in group
    ]
    return lookup(table.labels[column].sql if is_literal else table.label(column), pairs)
