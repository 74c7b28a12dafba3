"""Records what became of every row of a table."""

from collections.abc import Mapping

from liftwise.results import LedgerLine
from liftwise.sql.engine import Engine

#: Rows in all, or by the label of their arm. Those with no arm are under "".
Count = int | Mapping[str, int]


def total(count: Count) -> int:
    return int(sum(count.values()) if isinstance(count, Mapping) else count)


def record(engine: Engine, table: str, fates: Mapping[str, Count]) -> None:
    """`fates` counts the rows by reason. A table that is read again replaces its earlier lines."""
    engine.ledger[table] = tuple(
        LedgerLine(table, reason, total(count), _by_arm(count))
        for reason, count in fates.items()
        if total(count)
    )


def _by_arm(count: Count) -> dict[str, int]:
    pairs = count.items() if isinstance(count, Mapping) else ()
    return {arm: int(rows) for arm, rows in pairs if arm}
