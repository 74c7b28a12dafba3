"""Finds ids that two tables spell differently: 0980 for 980, 980.0 for 980, or in another case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_totals
from liftwise.sql.requests import Relation
from liftwise.sql.table import Kind, Table

# Ids in which case matters meet by chance too, but in a smaller share than this.
_FEWEST_RESPELT = 0.002
_UUID_LENGTH = 36


@dataclass(frozen=True)
class Spelling:
    """What any pass can cheaply note of its ids, to say whether a full comparison is needed."""

    #: Whether ids have capitals, and whether they are padded: each of 0 and 1 that occurs.
    capitals: frozenset[int] = frozenset([0])
    padded: frozenset[int] = frozenset([0])
    #: The shortest and longest; 0 for integers.
    lengths: frozenset[int] = frozenset([0])

    @staticmethod
    def aggregates(table: Table, name: str, sql: str | None = None) -> list[str]:
        """Of a label column, or of `sql` where that holds its values."""
        if table.labels[name].kind is not Kind.TEXT:
            return []
        sql = sql or table.labels[name].sql
        capitals = f"cast({sql} <> lower({sql}) as integer)"
        padded = flag(f"{sql} like '0%' or {sql} like '%.0' or length({sql}) = {_UUID_LENGTH}")
        ranges = [
            f"{end}({value})" for value in (capitals, f"length({sql})") for end in ("min", "max")
        ]
        return [*ranges, f"max({padded})"]

    @classmethod
    def of(cls, answers: Sequence[Sequence[Any]]) -> Self:
        """From each aggregate's values, in any number of groups."""
        if not answers:
            return cls()
        seen = [frozenset(values) - {None} for values in answers]
        return cls(capitals=seen[0] | seen[1], lengths=seen[2] | seen[3], padded=seen[4])

    def may_differ_from(self, other: "Spelling") -> bool:
        is_padded = 1 in self.padded | other.padded and len(self.lengths | other.lengths) > 1
        return is_padded or len(self.capitals | other.capitals) > 1


def _bare(sql: str) -> str:
    undashed = (
        f"case when length({sql}) = {_UUID_LENGTH} then replace({sql}, '-', '') else {sql} end"
    )
    return f"regexp_replace(regexp_replace(lower({undashed}), '[.]0+$', ''), '^0+', '')"


def require_one_spelling(
    units: Relation, others: Relation, names: Sequence[str], column: str
) -> None:
    """Both relations hold distinct ids, as text in a column named id. `names` are their tables'."""
    own = units.select({"own": "id", "bare": _bare("id")})
    unmatched = (
        f"select b.id from {others.sql} b left join {units.sql} a on a.id = b.id where a.id is null"
    )
    strangers = units.query(unmatched).select({"other": "id", "other_bare": _bare("id")})
    twins = units.query(f"select * from {own.sql} a join {strangers.sql} b on bare = other_bare")
    count, example = fetch_totals(twins, "count(distinct own)", "min(own)")
    if not count:
        return
    size, distinct = fetch_totals(own, "count(*)", "count(distinct bare)")
    # Where the units' own ids differ only so, the spelling means something.
    if count < _FEWEST_RESPELT * size or size - distinct > count / 10:
        return
    (twin,) = fetch_totals(twins.where(f"own = {units.dialect.string(example)}"), "min(other)")
    raise InputError(
        f"{count:,} of the {size:,} ids in {names[0]} are spelt another way in {names[1]}, such as "
        f"{wording.quoted(example)} and {wording.quoted(twin)}, and would not match. "
        f"Write column {wording.quoted(column)} the same way in both."
    )
