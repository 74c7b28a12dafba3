"""Where the table lies in a saved file: below any titles, above any totals, beside any sums."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.cells import MISSING
from liftwise.io.dates import is_date
from liftwise.io.numbers import marks_of

Row = Sequence[str]

HEAD_ROWS = 200
MOST_FOOTER_ROWS = 10
#: The first block of cells on a sheet is the table, unless another is this many times its size.
_FAR_LARGER = 5

_TOTAL = re.compile(
    r"((grand|overall|sub) ?)?(totals?|totale|sum|summe|gesamt(ergebnis|summe)?|average|totaal"
    r"|total g[eé]n[eé]ral|итого|всего|合計|総計|合计|总计)( \(.*\))?:?",
    re.IGNORECASE,
)
_REMARK = re.compile(r"\(\d+ rows?( affected)?\)|#.*|(source|notes?|generated|exported)\b.+|\W+")


@dataclass(frozen=True)
class Sheet:
    """A file with one row of names, and below it only rows of data."""

    path: Path
    separator: str
    header: Row
    head: Sequence[Row]
    notes: tuple[str, ...] = ()


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(head: Sequence[Row]) -> int:
    """The place of the row of names: the fullest row above the first row of data."""
    body = [row for row in head if not is_blank(row)]
    body = body[len(body) // 2 :][-20:]
    uses = Counter(place for row in body for place, cell in enumerate(row) if cell.strip())
    used = {place for place, count in uses.items() if 2 * count > len(body)} or set(uses)

    best, most = None, 0
    for place, row in enumerate(head):
        cells = {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}
        # A frame's index is saved without a name.
        filled = len(used & {*cells, *([0] if len(cells) > 1 else [])})
        if 2 * filled <= len(used):
            continue
        if any(map(_is_datum, cells.values())):
            if best is not None:
                break
            if filled == len(used):
                return place
        elif filled > most or (filled == most and _starts_afresh(head, place)):
            best, most = place, filled
    return next(n for n, row in enumerate(head) if not is_blank(row)) if best is None else best


def side_columns(head: Sequence[Row]) -> set[int]:
    """The places of the columns that an empty one parts from the table, and that are not its own.

    Columns beyond a gap are the table's if they are named in its header and end when it does.
    """
    if all(map(str.strip, head[0])) and len(head[0]) == max(map(len, head)):
        return set()
    filled: dict[int, list[int]] = {}
    for number, row in enumerate(head):
        for place in (place for place, cell in enumerate(row) if cell.strip()):
            filled.setdefault(place, []).append(number)
    runs = groupby(range(max(filled, default=0) + 1), filled.__contains__)
    blocks = [list(places) for is_filled, places in runs if is_filled]
    if len(blocks) < 2:
        return set()

    def size(block: list[int]) -> int:
        return sum(len(filled[place]) for place in block)

    def rows(block: list[int]) -> list[int]:
        return sorted({number for place in block for number in filled[place]})

    largest = max(blocks, key=size)
    table = next(
        block
        for block in blocks
        if block is largest
        or (len(block) > 1 and len(rows(block)) > 2 and _FAR_LARGER * size(block) > size(largest))
    )
    top = find_header([row[table[0] : table[-1] + 1] for row in head])

    def names(block: list[int]) -> set[str]:
        return {wording.folded(cell) for cell in head[top][block[0] : block[-1] + 1]} - {""}

    def belongs(block: list[int]) -> bool:
        is_named = bool(names(block)) and names(block).isdisjoint(names(table))
        if any(map(_is_datum, names(block))):  # as a wide panel's are, but not a figure's label
            is_named &= rows(block)[0] >= top or all(map(_is_datum, names(block)))
        return block is table or (is_named and rows(block)[-1] <= rows(table)[-1])

    # A cell beyond the header's end is no side calculation, but a row with too many values.
    aside = {place for block in blocks if not belongs(block) for place in block}
    return {place for place in aside if place < len(head[top])}


def has_total_on_top(header: Row, body: Sequence[Row]) -> bool:
    """Dashboards put the total first: named in its first cell, or in one past the last column."""
    first = body[0] if body else ()
    cells = [cell.strip() for cell in first if cell.strip()]
    if len(first) > len(header) and _TOTAL.fullmatch(first[-1].strip()):
        return True
    if not (cells and _TOTAL.fullmatch(cells[0])) or cells[0].lower() == "average":
        return False
    return not any(cells[0] in row for row in body[1:])


def _starts_afresh(head: Sequence[Row], place: int) -> bool:
    """Whether a row follows a gap and is unlike all the others, as names below details are."""
    cells = {cell for cell in enumerate(head[place]) if cell[1].strip()}
    others = (row for number, row in enumerate(head) if number != place)
    return is_blank(head[place - 1]) and all(cells.isdisjoint(enumerate(row)) for row in others)


def _is_datum(cell: str) -> bool:
    return cell.casefold() in MISSING or bool(marks_of(cell)) or is_date(cell)


def footer_length(tail: Sequence[Row], head: Sequence[Row]) -> int:
    """How many of the last rows are blank, totals or remarks."""
    for length, place in enumerate(reversed(range(len(tail)))):
        cells = [cell.strip() for cell in tail[place] if cell.strip()]
        if not cells:
            continue
        if _TOTAL.fullmatch(cells[0]):
            # Where the word recurs, it is a category.
            if any(cells[0] in row for row in [*head, *tail[:place]] if row is not tail[place]):
                return length
        elif not (len(cells) == 1 < len(head[0]) and _is_remark(cells[0], tail[:place])):
            return length
    return len(tail)


def _is_remark(cell: str, above: Sequence[Row]) -> bool:
    is_apart = any(map(is_blank, above[-3:])) and " " in cell
    return not _is_datum(cell) and (is_apart or bool(_REMARK.fullmatch(cell.lower())))


def tidy(rows: Iterable[Row], name: str, path: Path) -> Sheet:
    """Write the table alone to a new file, and say what was left out."""
    rows = iter(rows)
    head = list(islice(rows, HEAD_ROWS))
    if all(map(is_blank, head)):
        raise InputError(f"{name} is empty.")
    beside: list[Row] = []
    if aside := side_columns(head):
        head, rows = list(_cleared(head, aside, beside)), _cleared(rows, aside, beside)
    start = find_header(head)
    header, titles = head[start], [row for row in head[:start] if not is_blank(row)]
    if has_total_on_top(header, head[start + 1 :]):
        start += 1
        titles.insert(0, [cell for cell in head[start] if _TOTAL.fullmatch(cell.strip())])
    head = head[start + 1 :]
    names = set(_names(header))

    tail: deque[tuple[int, Row]] = deque()
    kept = repeats = 0

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for number, row in enumerate(chain(head, rows), start + 2):
            if is_blank(row):
                continue
            if _names(row[:1])[0] in names and _repeats(row, header):
                _require_same_order(number, row, header, name)
                repeats += 1
                continue
            tail.append((number, row))
            if len(tail) > MOST_FOOTER_ROWS:
                writer.writerow(_fitted(*tail.popleft(), header, name))
                kept += 1
        by_number = dict(tail)
        spaced = [by_number.get(n, ()) for n in _with_gaps(list(by_number))]
        body = spaced[: len(spaced) - footer_length(spaced, [header, *head])]
        last = list(tail)[: sum(map(bool, body))]
        writer.writerows(_fitted(*cell, header, name) for cell in last)
    if not last and not kept:
        raise InputError(f"{name} has column names but no rows.")

    footer = [row for _, row in list(tail)[len(last) :]]
    # Only empty rows among the data are worth a word.
    empty = last[-1][0] - start - 1 - kept - len(last) - repeats if last else 0
    sides = {"above": titles, "beside": beside, "below": footer}
    notes = [_left_out(outside, side, name) for side, outside in sides.items() if outside]
    notes += [
        f"{name} has {wording.counted(count, noun)}, left out."
        for noun, count in {"empty row": empty, "repeated header": repeats}.items()
        if count > 0
    ]
    sample = [row for row in head if not (is_blank(row) or _repeats(row, header))]
    return Sheet(path, ",", header, sample[: kept + len(last)], tuple(notes))


def _cleared(rows: Iterable[Row], places: Collection[int], removed: list[Row]) -> Iterator[Row]:
    """The rows with blanks at these places. What was there is added to `removed`."""
    for row in rows:
        if not is_blank(cells := [row[place] for place in places if place < len(row)]):
            removed.append(cells)
        yield ["" if place in places else cell for place, cell in enumerate(row)]


def _names(row: Row) -> list[str]:
    """In files that were joined end to end, a later header may keep its byte order mark."""
    return [cell.lstrip('\ufeff"').strip('" ').lower() for cell in row]


def _repeats(row: Row, header: Row) -> bool:
    return sorted(_names(row)) == sorted(_names(header)) and not all(map(_is_datum, header))


def _require_same_order(number: int, row: Row, header: Row, name: str) -> None:
    if _names(row) != _names(header):
        raise InputError(
            f"Row {number:,} of {name} names the columns again in another order, as if two files "
            "had been joined. Keep them apart, and name both with a glob."
        )


def _with_gaps(numbers: Sequence[int]) -> list[int]:
    """The row numbers, and before each the number of the row above it."""
    return sorted({*numbers, *(number - 1 for number in numbers[1:])})


def _fitted(number: int, row: Row, header: Row, name: str) -> Row:
    """The row at the header's width. Only blanks may be cut, and only unnamed cells added."""
    width = len(header)
    if len(row) == width:
        return row
    if is_blank(row[width:]) and is_blank(header[len(row) :]):
        return [*row, *[""] * width][:width]
    cause = "the file may be cut short" if len(row) < width else "a value may need quotes"
    raise InputError(
        f"Row {number:,} of {name} has {wording.counted(len(row), 'value')} for "
        f"{wording.counted(width, 'column')}; {cause}."
    )


def _left_out(rows: Sequence[Row], side: str, name: str) -> str:
    shown = wording.examples(next(cell.strip() for cell in row if cell.strip()) for row in rows)
    return f"{name} has {wording.counted(len(rows), 'row')} {side} the table, left out: {shown}."
