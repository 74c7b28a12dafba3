"""A small analysis of literal rows, for engines that liftwise's tests cannot run on.

It reads no table, so it costs nothing by the scan. The answers were worked out by hand.
"""

import math
from typing import Any

from liftwise.errors import InputError
from liftwise.sql.engine import InvalidQueryError
from liftwise.sql.engines.database import Database
from liftwise.sql.expressions.metrics import parse_metrics
from liftwise.sql.instants import DAY, floored, instant
from liftwise.sql.source import Selection
from liftwise.sql.table import Table

_COLUMNS = {"unit": "bigint", "arm": "varchar", "y": "double", "paid": "boolean"}
_COLUMNS |= {"seen": "timestamptz"}
_ROWS = [
    ("1234567890123456789", "' A '", "2.5", "true", "'2026-03-01 23:30:00.000001-08:00'"),
    ("1234567890123456789", "'a'", "'NaN'", "false", "'2026-03-03 00:00:00+00:00'"),
    ("1234567890123456788", "'A'", "-0.5", "null", "'2026-03-08 12:00:00+01:00'"),
    ("3", "'it''s'", "null", "true", "null"),
]
#: Each metric's total over the units of the arms a and it's. A unit without a value adds nothing.
_TOTALS = {
    "sum(y)": (2, None),
    "count(y)": (2, 0),
    "sum(round(y) + y % 2)": (2, None),
    "sum(greatest(y, 1))": (4.5, 1),
    "count(*) filter (where paid is not true)": (2, 0),
    "count(*) filter (where arm like '%''_')": (0, 1),
    "sum(hour(seen))": (7 + 0 + 11, None),
    "count(*) filter (where date_trunc('week', seen) = '2026-03-02')": (3, 0),
    "count(*) filter (where cast(date(seen) as varchar) = '2026-03-02')": (1, 0),
}
_FIRST_SEEN = instant("2026-03-02T07:30:00.000001")
#: The arm, its units, those with a value, its first time and day, and its different keys.
_EXPECTED = [
    ("a", 2, 2, _FIRST_SEEN, instant("2026-03-02"), 2, *(a for a, _ in _TOTALS.values())),
    ("it's", 1, 0, None, None, 1, *(b for _, b in _TOTALS.values())),
]
_passed: set[str] = set()


def require_known_answer(engine: Database) -> None:
    """Once a process, for each kind of engine."""
    if engine.title in _passed:
        return
    try:
        answer = sorted(_answer(engine))
        fault = None if _is_expected(answer) else f"it gave {answer}, and not {_EXPECTED}"
    except InvalidQueryError as error:
        fault = str(error).rstrip(".")
    if fault:
        raise InputError(
            f"{engine.title} failed a small analysis whose answer is known, so it is not used: "
            f"{fault}. Please report this. Meanwhile, export the tables as Parquet."
        )
    _passed.add(engine.title)


def _answer(engine: Database) -> list[tuple[Any, ...]]:
    selects = [
        ", ".join(
            f"cast({value} as {kind}) as {name}"
            for value, (name, kind) in zip(row, _COLUMNS.items(), strict=True)
        )
        for row in _ROWS
    ]
    literal = engine.dialect.translate("select " + " union all select ".join(selects), {})
    source = engine.open(literal, "a few literal rows")
    metrics = parse_metrics([f"m{n}={text}" for n, text in enumerate(_TOTALS)], source)
    names = {name: source.find(name, name) for name in _COLUMNS}  # a server may change their case
    selection = Selection(labels=[names["unit"], names["arm"]], times=[names["seen"]])
    table = source.read(selection.measuring(metrics))
    totals = [metric.numerator.grouped(table) for metric in metrics]
    return engine.rows(_by_arm(table, names, totals))


def _by_arm(table: Table, names: dict[str, str], metrics: list[str]) -> str:
    """Rows to units, an outer join, and units to arms, as in an analysis of logs."""
    unit = table.labels[names["unit"]].sql
    own = {"id": unit, "arm": f"min(lower({table.label(names['arm'])}))"}
    own |= {"seen": f"min({table.instant(names['seen'])})"}
    units = table.select(own | {f"m{n}": sql for n, sql in enumerate(metrics)}, by=[unit])
    valued = table.where(f"{table.number(names['y'])} is not null").select({"valued": unit})
    totals = ["count(*)", "count(valued)", "min(seen)", f"min({floored('seen', DAY)})"]
    totals += [f"count(distinct {table.dialect.key(['id'])})"]
    totals += [f"sum(m{n})" for n in range(len(metrics))]
    joined = f"{units.sql} u left join {valued.sql} v on valued = id"
    return f"select arm, {', '.join(totals)} from {joined} group by 1"


def _is_expected(answer: list[tuple[Any, ...]]) -> bool:
    def is_same(value: Any, expected: Any) -> bool:
        is_fraction = isinstance(value, float) and expected is not None
        return math.isclose(value, expected, abs_tol=1e-9) if is_fraction else value == expected

    cells, expected = ([cell for row in rows for cell in row] for rows in (answer, _EXPECTED))
    return len(cells) == len(expected) and all(map(is_same, cells, expected))
