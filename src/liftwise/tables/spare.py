"""A quick look at the columns that no option names, which may hold part of the design."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from liftwise.errors import InputError
from liftwise.sql.executor import fetch_together, hold
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Source

_FIRST_ROWS = 20_000
_MOST_COLUMNS = 60


@dataclass(frozen=True)
class Spare:
    """A column, as the first rows show it."""

    name: str
    rows: int
    values: int
    #: The values that are in several rows, and those of them that are in several arms.
    repeated: int
    mixed: int


def survey(source: Source, named: Collection[str | None], arm: str | None = None) -> list[Spare]:
    """The columns other than the `named` ones and the arm."""
    names = [name for name in source.columns if name not in (*named, arm)][:_MOST_COLUMNS]
    # A column that cannot be read is no part of the analysis, so it must not stop it.
    with contextlib.suppress(InputError):
        return _surveyed(source, names, arm) if names else []
    return []


def _surveyed(source: Source, names: list[str], arm: str | None) -> list[Spare]:
    head = hold(source.peek([*names, arm or names[0]], _FIRST_ROWS))
    label = head.dialect.text(f"c{len(names)}")
    tallies = {"n": "count(*)", "low": f"min({label})", "high": f"max({label})"}
    counts = ["sum(n)", "count(*)", "count(case when n > 1 then 1 end)"]
    counts.append("count(case when low <> high then 1 end)")
    requests = [
        Aggregates(head.where(f"c{place} is not null").select(tallies, by=[f"c{place}"]), counts)
        for place in range(len(names))
    ]
    answers = zip(names, fetch_together(requests), strict=True)
    return [Spare(name, *map(int, answer[0])) for name, answer in answers]
