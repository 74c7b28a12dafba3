"""Segments: a column or an expression that labels each row. Amounts are cut into ranges."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.sql.executor import fetch
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import NAMED
from liftwise.sql.requests import Relation, Rows
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, Table
from liftwise.stats.arrays import Array
from liftwise.tables.arms import padded
from liftwise.tables.curves import curve_points
from liftwise.tables.units import ARM

MISSING, SEVERAL_VALUES = "(missing)", "(several)"
#: Up to this many numbers, such as months or ratings, are a segment each.
MOST_UNBINNED = 12
_RANGES = 4
# A range may hold between these multiples of its share, so that it ends at a round number.
_SIZES = np.array([0.8, 1.2])
_FIRST_ROWS = 20_000
# A figure, perhaps with its currency. With a leading zero it is a code.
_AMOUNT = re.compile(r"(?!0\d)[-+(]?([A-Z]{0,2}[^\w\s] ?)?-?\d[\d.,' \s]*(e[-+]?\d+)? ?[^\w\s]?")
_MOSTLY = 0.9
_NUMBERS = (Kind.INTEGER, Kind.FLOAT)
_LITERAL = re.compile(r"('[^']*'|-?[\d.]+|true|false)(\s+(and|or)\b.*)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Grouping:
    """An entry of `segments`. Without a formula, its name is a column's."""

    name: str
    formula: Formula | None = None
    may_be_amounts: bool = False

    @property
    def columns(self) -> list[str]:
        return self.formula.columns if self.formula else [self.name]

    def selecting(self, selection: Selection) -> Selection:
        if self.formula:
            is_blank = Formula(("(", *self.formula.parts, ") is null"))
            return selection.filtered_by(is_blank, "segments")
        values = [self.name] if self.may_be_amounts else []
        return replace(
            selection, values=[*selection.values, *values], labels=[*selection.labels, self.name]
        )

    def labelled(self, rows: Table) -> tuple[str, tuple[str, ...]]:
        """The SQL of a row's label and, if the labels are ranges, their order."""
        if self.formula:
            column = self.formula.column(rows)
            rows = replace(rows, values={self.name: column}, labels={self.name: column})
        label, ranges = rows.label(self.name), {}
        is_number = self.name in rows.values and rows.values[self.name].kind in _NUMBERS
        if is_number and _has_many_values(rows, amount := rows.number(self.name)):
            ranges = _ranges(rows, amount)
            cases = [
                f"when {test} then {rows.dialect.string(name)}" for name, test in ranges.items()
            ]
            label = f"case {' '.join(cases)} end"
            rows.engine.presumptions.append(self._presumption())
        return f"coalesce({label}, '{MISSING}')", tuple(ranges)

    def _presumption(self) -> Presumption:
        return Presumption(
            "segments",
            f"that {wording.quoted(self.name)} is an amount, and cut it into ranges",
            f"it holds over {MOST_UNBINNED} numbers; if they are codes, cast them as text",
        )


def parse_segments(texts: Sequence[str], source: Source) -> list[Grouping]:
    groupings: dict[str, Grouping] = {}
    for grouping in (_parse(text, source) for text in texts):
        if groupings.setdefault(grouping.name, grouping) != grouping:
            raise InputError(f"Two of `segments` are named {wording.quoted(grouping.name)}.")
    return list(groupings.values())


def _parse(text: str, source: Source) -> Grouping:
    if source.match(text) or text.isidentifier():
        column = source.find(text, "segments")
        return Grouping(column, may_be_amounts=_looks_like_amounts(source, column))
    from liftwise.sql.expressions.syntax import parse_value

    name, expression = text.strip(), text
    if (named := NAMED.fullmatch(text)) and not _is_comparison(named[1], named[2], source):
        name, expression = named[1], named[2]
    formula = parse_value(expression, source, "segments")
    if formula.aggregates or not formula.columns:
        raise InputError(
            f"{wording.quoted(text)} in `segments` must be worked out from the columns of one "
            "row, with no aggregate, such as heavy=pre_orders > 3."
        )
    return Grouping(name, formula)


def _is_comparison(left: str, right: str, source: Source) -> bool:
    """Whether = compares, as in country = 'US', and does not give a name."""
    return bool(source.match(left) and (_LITERAL.fullmatch(right.strip()) or source.match(right)))


def _looks_like_amounts(source: Source, column: str) -> bool:
    """Reading a column as values is slower and stricter, so plain labels are spared it."""
    head = source.peek([column], _FIRST_ROWS).select({"c0": "c0", "n": "count(*)"}, by=["c0"])
    counts = dict(fetch(Rows(head.first(20 * MOST_UNBINNED), ["c0", "n"])))
    if len(counts) <= MOST_UNBINNED and sum(counts.values()) < _FIRST_ROWS:
        return False
    cells = [str(cell).strip() for cell in counts if re.search(r"\d", str(cell))]
    figures = sum(bool(_AMOUNT.fullmatch(cell)) for cell in cells)
    filled = len(counts) - 2  # two of the values may be a blank and a word for one
    return list(counts) == [None] or (
        figures >= max(1, _MOSTLY * filled) and not _are_versions(cells)
    )


def _are_versions(cells: Sequence[str]) -> bool:
    """As 1.9 and 1.10 are. Amounts are written with fixed decimals, or with no trailing zero."""
    decimals = [match[1] for cell in cells if (match := re.fullmatch(r"\d+\.(\d+)", cell))]
    has_tens = any(re.fullmatch(r"[1-9]0", digits) for digits in decimals)
    return has_tens and any(len(digits) == 1 for digits in decimals)


def _has_many_values(rows: Relation, amount: str) -> bool:
    """The first rows usually settle it."""

    def has_many(part: Relation) -> bool:
        distinct = part.where(f"{amount} is not null").select({"amount": amount}, by=["1"])
        return len(fetch(Rows(distinct.first(MOST_UNBINNED + 1), ["amount"]))) > MOST_UNBINNED

    return has_many(rows.first(_FIRST_ROWS)) or has_many(rows)


def _ranges(rows: Relation, amount: str) -> dict[str, str]:
    """Each range's label, and the condition for a row that is in no earlier range."""
    amounts = rows.select({"part": "0", ARM: "0", "value": amount, "weight": "1"})
    values, shares, _ = curve_points(amounts, 0.5)[0, 0]
    edges = _edges(values, shares)
    tests = [f"{amount} <= {rows.dialect.constant(edge)}" for edge in edges]
    return dict(zip(_labels(edges, values), [*tests, f"{amount} is not null"], strict=True))


def _labels(edges: Sequence[float], values: Array) -> list[str]:
    """Such as 30 or less, 31 to 40 and over 40; or, among fractions, over 30 to 40."""
    are_whole = (values == np.floor(values)).all()

    def between(low: float, high: float) -> str:
        if not are_whole:
            return f"over {low:.15g} to {high:.15g}"
        return f"{high:.15g}" if high == low + 1 else f"{low + 1:.15g} to {high:.15g}"

    first = f"{edges[0]:.15g}" + ("" if edges[0] == values[0] else " or less")
    return [first, *itertools.starmap(between, itertools.pairwise(edges)), f"over {edges[-1]:.15g}"]


def _edges(values: Array, shares: Array) -> list[float]:
    """Upper ends of ranges of about equal size, over all arms together.

    A value that fills more than its range, as zero often does, leaves the others to share the rest.
    """
    edges: list[float] = []
    below, highest = 0.0, float(values[-2])
    for ranges_left in range(_RANGES, 1, -1):
        size = (1 - below) / ranges_left
        low, high = values[np.searchsorted(shares, below + size * _SIZES)].tolist()
        edges.append(_roundest(min(low, highest), min(high, highest)))
        if edges[-1] >= highest:
            break
        below = float(shares[np.searchsorted(values, edges[-1], side="right") - 1])
    return edges


def _roundest(low: float, high: float) -> float:
    """The number between these, both included, that has the fewest digits."""
    if low == high or not math.isfinite(low):
        return high
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for power, multiple in itertools.product(range(largest, largest - 12, -1), (5, 1)):
        step = multiple * 10.0**power
        if low <= (number := round(math.ceil(low / step) * step, -power)) <= high:
            return number + 0.0
    return high


def in_reading_order(labels: Sequence[str], ranges: Sequence[str]) -> list[str]:
    """Ranges and numbers from low to high, then words, then the units that have no one value."""

    # Among 1.9 and 1.10, what looks like a fraction is a version.
    number = r"-?\d+" if _are_versions(labels) else r"-?\d+(\.\d+)?"

    def key(label: str) -> tuple[int, float, str]:
        if label in ranges:
            return 0, ranges.index(label), ""
        if re.fullmatch(number, label):
            return 0, float(label), label
        return 1 + (label in (MISSING, SEVERAL_VALUES)), 0, padded(label.casefold())

    return sorted(labels, key=key)
