"""What a column of text holds: the same rules for files, workbooks and frames."""

import re
from collections.abc import Sequence

from liftwise import wording
from liftwise.io.cells import MISSING, Cells, Typing, is_untidy, misfits, tidied
from liftwise.io.dates import ISO, from_iso, read_dates
from liftwise.io.numbers import PLAIN, Mark, marks_shown, read_numbers
from liftwise.sql.columns import inexact_ids
from liftwise.sql.table import Kind

#: The error with which a quick reading stops at the first value that it cannot vouch for.
NOT_PLAIN = "not plain"

_TRUE = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero", "истина")
_FALSE = ("false", "f", "no", "n", "falsch", "faux", "falso", "ложь")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_USUAL_MISSING = ("NA", "NaN", "nan", "NULL", "null", "\\N")


def read_values(cells: Cells, mark: Mark, date_order: str | None) -> Typing:
    all_shapes = cells.shapes()
    markers = [shape for shape in all_shapes if shape.least.casefold() in MISSING]
    shapes = [shape for shape in all_shapes if shape.least.casefold() not in MISSING]
    if not shapes:
        return Typing("cast(null as double)", Kind.FLOAT)

    text = cells.without(markers)
    words = misfits(shapes, lambda cell: cell in ("0", "1"))
    if words and not misfits(words, lambda cell: cell.lower() in _TRUE + _FALSE):
        return Typing(f"(lower({text}) in {(*_TRUE, '1')})", Kind.BOOLEAN)
    reading = read_numbers(cells, text, shapes, mark) or read_dates(cells, text, shapes, date_order)
    if reading and reading.kind is not Kind.TEXT:
        return reading
    if reading:
        return Typing(_tidy(cells), Kind.TEXT, None, reading.doubt, reading.is_mostly_numbers)
    doubt = f"it holds text, such as {wording.examples(shape.least for shape in shapes[:2])}"
    return Typing(_tidy(cells), Kind.TEXT, doubt=doubt)


def is_doubtful_label(sql: str) -> str:
    """Nearly every column is cleared by this: no padding, and no point after a first digit."""
    return f"({is_untidy(sql)} or ({sql} < ':' and contains({sql}, '.')))"


def read_labels(cells: Cells) -> Typing:
    """Labels keep their text, unless a program wrote whole numbers as 7.0 or as 1.23457E+18."""
    if cells.example(is_doubtful_label(cells.sql)) is None:
        return Typing(cells.sql, Kind.TEXT)
    text = _tidy(cells)
    if rounded := cells.example(rf"regexp_full_match({text}, '\d[.,]\d+[eE]\+\d\d')"):
        raise inexact_ids(cells.title, rounded)
    if cells.example(rf"not regexp_full_match({text}, '-?\d+\.0')") is None:
        text = f"left({text}, -2)"
    return Typing(text, Kind.TEXT)


def _tidy(cells: Cells) -> str:
    """Tidying costs on every scan, so it is left out where it would change nothing."""
    text = tidied(cells.sql)
    return cells.sql if cells.example(f"{text} is distinct from {cells.sql}") is None else text


def quick_values(sql: str, head: Sequence[str], mark: Mark, *, as_integers: bool) -> Typing | None:
    """A guess from the first rows, in SQL that stops with NOT_PLAIN unless every row bears it out.

    Where it does not stop, it gives what `read_values` would. With `as_integers`, whole numbers in
    the first rows are taken as a sign that all are whole.
    """
    texts = set(head).difference(_USUAL_MISSING, [""])
    missing = f"{sql} in {_USUAL_MISSING}".replace("\\\\", "\\")
    if not texts:
        return None
    if as_integers and all(map(_INTEGER.fullmatch, texts)):
        number = _plain_number(sql, f"contains({sql}, '.') or contains(lower({sql}), 'e')")
        return _checked(sql, f"try_cast({number} as bigint)", missing, Kind.INTEGER)
    if all(map(PLAIN.fullmatch, texts)):
        if mark not in ("plain", "point") and marks_shown(texts) != {"point"}:
            return _checked(sql, _plain_number(sql, f"contains({sql}, '.')"), missing, Kind.FLOAT)
        if any("." in text for text in texts):  # fractions are neither codes nor exact integers
            number = f"nullif(try_cast({sql} as double), cast('NaN' as double))"
            return _checked(sql, number, missing, Kind.FLOAT)
        return _checked(sql, _plain_number(sql, "false"), missing, Kind.FLOAT)
    if all(map(ISO.fullmatch, texts)):
        return _checked(sql, from_iso(sql), missing, Kind.TIMESTAMP)
    return None


def quick_labels(sql: str, head: Sequence[str]) -> Typing | None:
    """Integers that print as they were written, which are far quicker to group and join."""
    texts = set(head) - {""}
    if not texts or not all(map(_INTEGER.fullmatch, texts)):
        return None
    integer = f"try_cast({sql} as bigint)"
    same = f"case when cast({integer} as varchar) = {sql} then {integer} end"
    return _checked(sql, same, "false", Kind.INTEGER)


def _plain_number(sql: str, is_doubtful: str) -> str:
    """A double, or null for what needs a closer look: 007, 1_000, NaN and very long integers."""
    code = f"({sql} >= '00' and {sql} < '0:')"
    long = f"(strlen({sql}) > 15 and not contains({sql}, '.'))"
    odd = f"{sql} >= ':' or {sql} < '-' or {code} or {long} or contains({sql}, '_')"
    odd += f" or {sql} in ('-nan', '-NaN') or {is_doubtful}"
    return f"case when {odd} then null else try_cast({sql} as double) end"


def _checked(sql: str, value: str, missing: str, kind: Kind) -> Typing:
    stop = f"case when {sql} is not null and not {missing} then error('{NOT_PLAIN}') end"
    return Typing(f"coalesce({value}, {stop})", kind)
