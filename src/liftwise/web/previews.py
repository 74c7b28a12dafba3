"""What the first rows of a file show: enough to choose its columns by."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from liftwise import runs
from liftwise.errors import InputError
from liftwise.io.folders import short_names
from liftwise.io.paths import Offered
from liftwise.io.saved import FILE, SHEET
from liftwise.io.session import Session
from liftwise.io.workbook import sheet_names
from liftwise.specs.base import DataSpec
from liftwise.specs.options import COLUMN, option
from liftwise.sql.source import Selection
from liftwise.tables.roles import Roles, suggest_roles

_SHOWN_ROWS = 5
_MOST_LABELS = 300


@dataclass(frozen=True)
class Preview:
    columns: tuple[str, ...]
    #: With only the rows that are shown.
    roles: Roles
    #: The first few hundred values that each column was seen to have.
    labels: Mapping[str, tuple[str, ...]]
    #: Whether each market seems to take turns in the arms.
    is_switched: bool
    #: If it is several files or sheets, the column that says which a row came from.
    origin: str | None = None


@dataclass(frozen=True)
class _Peek(DataSpec):
    origin: str | None = option(COLUMN, "To name a row's sheet as a column stacks the sheets.")


def preview_of(name: str, offered: Offered, reading: Mapping[str, str]) -> Preview:
    runs.step(f"Reading {name}")
    try:
        return _first_rows(_Peek.build({"data": name, **reading}), offered)
    except InputError:
        if not reading.get("sheet") and len(sheets := sheet_names(offered.files[name])) > 1:
            with suppress(InputError):
                whole = _first_rows(_Peek.build({"data": name, "origin": SHEET}), offered)
                return replace(whole, labels={**whole.labels, SHEET: sheets}, origin=SHEET)
        raise


def _first_rows(spec: DataSpec, offered: Offered) -> Preview:
    with Session(offered) as session:
        source = session.open(spec.data, spec)
        try:
            roles = suggest_roles(source)
        except InputError:
            # A proper reading tidies a file that only began cleanly, or names what is wrong.
            source.read(Selection(labels=source.columns))
            roles = suggest_roles(source)
    if not roles.rows:
        raise InputError(f"{source.name} has column names but no rows.")
    labels = {
        column.name: tuple(filter(None, dict.fromkeys(map(str.strip, cells))))[:_MOST_LABELS]
        for column, cells in zip(roles.columns, zip(*roles.rows, strict=True), strict=True)
    }
    shown = replace(roles, rows=roles.rows[:_SHOWN_ROWS])
    return Preview(source.columns, shown, labels, _is_switched(roles))


def _is_switched(roles: Roles) -> bool:
    """One arm at a time in each market, in runs far longer than chance would give."""
    if roles.unit or not (roles.arm and roles.time):
        return False
    names = [column.name for column in roles.columns]
    rows = [dict(zip(names, row, strict=True)) for row in roles.rows]
    arms = defaultdict(list)
    for row in rows:
        arms[row.get(roles.place or "")].append((row[roles.time], row[roles.arm]))
    switches = [(a, b) for turns in arms.values() for a, b in pairwise(turns) if a[1] != b[1]]
    is_at_once = any(before[0] == after[0] for before, after in switches)
    return 2 * len(arms) < len(switches) < len(rows) / 4 and not is_at_once


def stacked(parts: Mapping[str, Preview]) -> Preview:
    first = next(iter(parts.values()))
    labels = {
        column: tuple(
            dict.fromkeys(label for part in parts.values() for label in part.labels.get(column, ()))
        )[:_MOST_LABELS]
        for column in first.labels
    }
    return Preview(
        tuple(dict.fromkeys([*first.columns, FILE])),
        first.roles,
        {FILE: tuple(short_names(list(parts))), **labels},
        first.is_switched,
        FILE,
    )
