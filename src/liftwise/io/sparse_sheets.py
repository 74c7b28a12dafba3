"""Closes the gaps in an xlsx sheet with a stray cell far from its table.

The workbook library keeps every place of the rectangle round a sheet's cells in memory, so a space
in the last row costs gigabytes.
"""

import re
import zipfile
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path

from liftwise.io.archives import ZIP, starts_with

_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_CELL = re.compile(rb'(<(?:\w+:)?c\s(?:[^>]*?\s)?r=")([A-Z]+)(\d+)(?=")')
#: A sheet with fewer places than this, or than it has bytes, costs no more than its cells do.
_FEW_PLACES = 1 << 20
_WIDEST_ROW_GAP, _WIDEST_COLUMN_GAP = 100, 3


def compacted(path: Path, scratch_file: Callable[[], Path]) -> Path:
    """The workbook itself, or a copy in which the far cells are near."""
    if not starts_with(path, ZIP):
        return path
    with zipfile.ZipFile(path) as book:
        sparse = {part.filename for part in book.infolist() if _is_sparse(book, part)}
        if not sparse:
            return path
        with zipfile.ZipFile(copy := scratch_file(), "w") as closer:
            for name in book.namelist():
                content = book.read(name)
                closer.writestr(name, _closed_up(content) if name in sparse else content)
    return copy


def _is_sparse(book: zipfile.ZipFile, part: zipfile.ZipInfo) -> bool:
    if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", part.filename):
        return False
    with book.open(part) as sheet:
        corner = _DIMENSION.search(sheet.read(4096))
    # A sheet that does not say how far it reaches may reach anywhere.
    return not corner or _number(corner[1]) * int(corner[2]) > max(_FEW_PLACES, part.file_size)


def _closed_up(sheet: bytes) -> bytes:
    letters, digits = set(), set()
    for cell in _CELL.finditer(sheet):
        letters.add(cell[2])
        digits.add(cell[3])
    columns = _nearer(map(_number, letters), _WIDEST_COLUMN_GAP)
    rows = _nearer(map(int, digits), _WIDEST_ROW_GAP)
    renamed = {name: _letters(columns[_number(name)]) for name in letters}
    return _CELL.sub(
        lambda cell: b"%b%b%d" % (cell[1], renamed[cell[2]], rows[int(cell[3])]), sheet
    )


def _nearer(places: Iterable[int], widest_gap: int) -> dict[int, int]:
    moved, last = {0: 0}, 0
    for place in sorted(places):
        moved[place] = moved[last] + min(place - last, widest_gap)
        last = place
    return moved


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _letters(number: int) -> bytes:
    rest, last = divmod(number - 1, 26)
    return (_letters(rest) if rest else b"") + bytes([ord("A") + last])
