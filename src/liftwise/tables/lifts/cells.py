"""Finds the columns of a table of past lifts, and reads its cells."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.numbers import PLAIN
from liftwise.results import Presumption
from liftwise.specs.review import MOST_LIFTS, ReviewSpec
from liftwise.sql.executor import fetch
from liftwise.sql.expressions.metrics import parse_filter
from liftwise.sql.requests import Rows
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, Schema

#: Each column's headings, the likeliest first.
_HEADINGS = {
    "test": ("test", "test name", "test id", "experiment", "experiment name", "experiment id"),
    "lift": ("lift", "relative lift", "uplift"),
    "se": ("se", "lift se", "standard error", "std error", "std err", "stderr"),
    "arm": ("arm", "variant"),
    "metric": ("metric",),
    "shipped": ("shipped", "launched"),
    "lower_is_better": ("lower is better",),
}
_NUMBERS = ("lift", "se")
#: A fraction's usual error is far below this. A percentage's is seldom so small.
_LARGEST_USUAL_ERROR = 0.5
#: Pure noise has a median |lift / se| of 0.67, which a stray factor of 100 takes outside this.
_USUAL_Z = (0.05, 25.0)


@dataclass(frozen=True)
class Row:
    #: The text in each column that the table has, or None for a blank.
    text: Mapping[str, str | None]
    #: As fractions, with NaN for a blank.
    lift: float
    se: float
    is_kept: bool


def read_rows(source: Source, spec: ReviewSpec) -> tuple[list[Row], tuple[str, ...]]:
    """Every row, and notes on how they were read."""
    columns, condition = _columns(source), parse_filter(spec.where, source)
    numeric = [columns[role] for role in _NUMBERS]
    table = source.load(Selection(numeric, list(columns.values())).filtered_by(condition))
    is_text = [table.values[name].kind is Kind.TEXT for name in numeric]
    values = [
        *map(table.label, columns.values()),
        *(
            "null" if text else table.number(name)
            for name, text in zip(numeric, is_text, strict=True)
        ),
        condition.as_flag().sql(table),
    ]
    fetched = fetch(Rows(table.first(MOST_LIFTS + 1), values))
    if len(fetched) > MOST_LIFTS:
        raise InputError(f"{source.name} has more than {MOST_LIFTS:,} rows, the limit for review.")
    texts = [dict(zip(columns, row, strict=False)) for row in fetched]

    numbers = {}
    for place, role in enumerate(_NUMBERS):
        cells = [text[role] for text in texts]
        title = f"Column {wording.quoted(columns[role])} of {source.name}"
        read = (
            [_number(cell, title) for cell in cells]
            if is_text[place]
            else [row[place - 3] for row in fetched]
        )
        numbers[role] = [
            (math.nan if number is None else number, "%" in (cell or ""))
            for number, cell in zip(read, cells, strict=True)
        ]
    lifts, errors = _as_fractions(numbers, columns, source, spec)
    rows = [
        Row(text, lift, se, bool(row[-1]))
        for text, lift, se, row in zip(texts, lifts, errors, fetched, strict=True)
    ]
    return rows, table.notes


def _columns(source: Schema) -> dict[str, str]:
    by_words = {
        " ".join(re.findall(r"[^\W_]+", wording.folded(name))): name for name in source.columns
    }
    columns = {}
    for role, headings in _HEADINGS.items():
        spelt = (by_words[heading] for heading in headings if heading in by_words)
        if name := source.match(role) or next(spelt, None):
            columns[role] = name
        elif role in ("test", *_NUMBERS):
            raise InputError(
                f"There is no column {wording.quoted(role)} in {source.name}. review needs test, "
                "lift, and se for the lift's standard error: a 95% interval's width over 3.92."
            )
    return columns


def _number(cell: str | None, title: str) -> float | None:
    """In a column that mixes 5% with 0.05, or has words such as pending for no value."""
    if cell is None or not re.search(r"\d", cell):
        return None
    digits = cell.replace("−", "-").removesuffix("%").strip()
    if not PLAIN.fullmatch(digits):
        raise InputError(
            f"{title} must hold numbers, such as 0.05 or 5%, but has {wording.quoted(cell)}."
        )
    return float(digits) / (100 if "%" in cell else 1)


def _as_fractions(
    numbers: Mapping[str, Sequence[tuple[float, bool]]],
    columns: Mapping[str, str],
    source: Source,
    spec: ReviewSpec,
) -> tuple[list[float], list[float]]:
    """`numbers` say whether each had a % sign. One without may still be in percent."""
    fractions = {}
    for role, cells in numbers.items():
        is_headed = any("%" in columns[either] for either in _NUMBERS)
        is_percent = spec.lift_unit == "percent" if spec.lift_unit else is_headed
        if is_percent and not spec.lift_unit and not all(has_sign for _, has_sign in cells):
            guess = f"that column {wording.quoted(columns[role])} is in percent"
            source.engine.presumptions.append(
                Presumption("lift_unit", guess, "a heading has a % sign")
            )
        fractions[role] = [
            number / 100 if is_percent and not has_sign else number for number, has_sign in cells
        ]
    pairs = [
        (lift, se, lift_cell[1], se_cell[1])
        for lift, se, lift_cell, se_cell in zip(*fractions.values(), *numbers.values(), strict=True)
        if math.isfinite(lift) and 0 < se < math.inf
    ]
    if not spec.lift_unit:
        _require_one_unit(pairs, source.name)
    return fractions["lift"], fractions["se"]


def _require_one_unit(pairs: Sequence[tuple[float, float, bool, bool]], source: str) -> None:
    """Each pair is a lift, its error, and whether each of them had a % sign."""
    bare = [(lift, se) for lift, se, *signs in pairs if not any(signs)]
    unlike = [abs(lift) / se for lift, se, *signs in pairs if lift and signs[0] != signs[1]]
    is_large = bool(bare) and median(se for _, se in bare) > _LARGEST_USUAL_ERROR
    is_impossible = 20 * sum(lift < -1 for lift, _ in bare) > len(bare)
    if is_large or is_impossible or (unlike and not _USUAL_Z[0] < median(unlike) < _USUAL_Z[1]):
        raise InputError(
            f"The lifts or errors in {source} that have no % sign do not look like fractions. If 5 "
            f"stands for 5%, set {wording.setting('lift_unit', 'percent')}. If 0.05 does, set "
            f"{wording.setting('lift_unit', 'fraction')}."
        )
