"""A column of text, and what it turns out to hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.executor import fetch, fetch_example, fetch_totals
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.table import Kind

#: What stands for "no value" among numbers, booleans and dates. Among words, these are words.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "(null)", "none", "\\n"}
    | {"-", "--", "–", "—", ".", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!"}
)
_MOST_SHAPES = 5000


@dataclass(frozen=True)
class Shape:
    """The values that differ only in their digits. The rules judge the two extremes for all."""

    least: str
    greatest: str
    rows: int
    distinct: int


@dataclass(frozen=True)
class Typing:
    """The SQL that gives a column its type."""

    sql: str
    kind: Kind
    note: str | None = None
    doubt: str | None = None
    is_mostly_numbers: bool = False


@dataclass(frozen=True)
class Cells:
    relation: Relation
    sql: str
    #: The column in a sentence: "price" of orders.csv.
    title: str

    def summary(self, *aggregates: str) -> tuple[int, ...]:
        return fetch_totals(self.relation, *aggregates)

    def example(self, condition: str) -> str | None:
        example = fetch_example(self.relation.where(condition), self.sql)
        return None if example is None else str(example)

    def shapes(self) -> list[Shape]:
        """The commonest shapes. Only free text has more, and it is text whatever the rest hold."""
        counts = self.relation.select({"cell": self.sql, "n": "count(*)"}, by=["1"])
        request = Aggregates(
            counts.select({"cell": tidied("cell"), "n": "n"}).where("cell is not null"),
            ["min(cell)", "max(cell)", "sum(n)", "count(*)"],
            by=["translate(cell, '012345678', '999999999')"],
            order="c3 desc, c1",
            limit=_MOST_SHAPES,
        )
        return [Shape(*row[1:]) for row in fetch(request)]

    def without(self, markers: Sequence[Shape]) -> str:
        """The tidied text, with null for these markers of a missing value."""
        text = tidied(self.sql)
        if not markers:
            return text
        listed = ", ".join(self.relation.dialect.string(marker.least) for marker in markers)
        return f"case when {text} not in ({listed}) then {text} end"

    def error(self, problem: str) -> InputError:
        return InputError(f"Column {self.title} {problem}")


def is_untidy(sql: str) -> str:
    """A cheap test that passes every text which `tidied` would change."""
    ends = " or ".join(f"suffix({sql}, chr({code}))" for code in (32, 9, 10, 13, 0))
    return f"({sql} < '!' or {ends} or strlen({sql}) <> length({sql}))"


def tidied(sql: str) -> str:
    """Text without padding, with accents in one form, and null if blank."""
    padding = r"[\s\pZ\x00\x{200b}\x{feff}]+"
    trimmed = f"regexp_replace(nfc_normalize({sql}), '^{padding}|{padding}$', '', 'g')"
    return f"case when {is_untidy(sql)} then nullif({trimmed}, '') else {sql} end"


def misfits(shapes: Sequence[Shape], fits: Callable[[str], object]) -> list[Shape]:
    return [shape for shape in shapes if not (fits(shape.least) and fits(shape.greatest))]


def rows_in(shapes: Sequence[Shape]) -> int:
    return sum(shape.rows for shape in shapes)


def listing(strays: Sequence[Shape], shapes: Sequence[Shape]) -> str:
    """A clause that counts the values which do not fit, with examples."""
    shown = wording.joined([wording.quoted(stray.least) for stray in strays[:3]])
    verb = "is" if rows_in(strays) == 1 else "are"
    return f"{rows_in(strays):,} of its {rows_in(shapes):,} values {verb} not, such as {shown}"
