"""The sheets of a workbook, as rows of text."""

import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import error as deflate_error

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io import layout
from liftwise.io.archives import ZIP, starts_with
from liftwise.io.layout import Sheet
from liftwise.io.saved import SHEET
from liftwise.io.sparse_sheets import compacted
from liftwise.results import Presumption
from liftwise.sql.engines.embedded import Embedded

WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")
_EXACT = 1e15  # spreadsheets keep 15 digits


@dataclass(frozen=True)
class Tab:
    name: str
    #: The sheet in messages.
    title: str
    grid: Sheet
    #: The places of the columns with fractions that were stored as numbers.
    fractions: set[int]

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(map(wording.folded, self.grid.header)) - {""}


def read_workbook(
    path: Path, name: str, sheet: str | None, engine: Embedded, *, is_stacked: bool
) -> list[Tab]:
    """The one sheet that holds a table or, if `is_stacked`, all that hold the same table."""
    filled = _filled_sheets(path, name, sheet, engine)
    if not filled:
        raise InputError(f"{name} is empty.")
    # A sheet of one row or one column is a remark, if another holds a table.
    tall = [contents for contents in filled if contents.height > 1] or filled
    tables = tall if is_stacked else [table for table in tall if table.width > 1] or tall
    if len(tables) > 1 and not is_stacked:
        advice = f", or if each holds an arm, set {wording.setting('arm', SHEET)}"
        raise _several(name, tables, advice)
    tabs = [_tab(table, name, len(tables) > 1, engine) for table in tables]
    if len(tabs) > 1 and any(SHEET in tab.columns for tab in tabs):
        raise _several(name, tables)
    usual = Counter(tab.columns for tab in tabs).most_common(1)[0][0]
    tabs = [tab for tab in tabs if tab.columns & usual] or tabs
    if len(tabs) < len(filled):
        read = wording.examples(tab.name for tab in tabs)
        evidence = "its other sheets hold no such table; see `sheet`"
        engine.presumptions.append(Presumption("sheet", f"that {name} is {read}", evidence))
    return tabs


def sheet_names(path: Path) -> tuple[str, ...]:
    """Empty for a file that is no workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if not starts_with(path, WORKBOOKS):
            return ()
        with path.open("rb") as file:
            return tuple(CalamineWorkbook.from_filelike(file).sheet_names)
    except (CalamineError, OSError):
        return ()


def _filled_sheets(path: Path, name: str, sheet: str | None, engine: Embedded) -> list[Any]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with compacted(path, engine.scratch_file).open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [
            listed.name
            for listed in book.sheets_metadata
            if listed.visible == SheetVisibleEnum.Visible
        ]
        names = [_named(sheet, book.sheet_names, name)] if sheet else visible
        # The library announces a change to how it reports merged cells, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return [
                contents for title in names if (contents := book.get_sheet_by_name(title)).start
            ]
    except (CalamineError, zipfile.BadZipFile, deflate_error) as error:
        raise InputError(
            f"{name} is not a workbook that can be read; it may be cut short, or locked with a "
            f"password ({error})."
        ) from None


def _several(name: str, tables: list[Any], advice: str = "") -> InputError:
    listed = wording.examples((table.name for table in tables), most=12)
    return InputError(
        f"{name} has {len(tables)} sheets: {listed}. Choose one with `sheet`{advice}."
    )


def _tab(table: Any, book: str, has_others: bool, engine: Embedded) -> Tab:
    title = f"Sheet {wording.quoted(table.name)} of {book}" if has_others else book
    rows = table.to_python(skip_empty_area=False)
    fractions = {
        place
        for row in rows
        for place, cell in enumerate(row)
        if type(cell) is float and not cell.is_integer()
    }
    texts = ([_text(cell) for cell in row] for row in rows)
    return Tab(table.name, title, layout.tidy(texts, title, engine.scratch_file()), fractions)


def _named(sheet: str, names: list[str], book: str) -> str:
    matches = [title for title in names if wording.folded(title) == wording.folded(sheet)]
    if not matches:
        raise InputError(
            f"There is no sheet {wording.quoted(sheet)} in {book}, as `sheet` needs. "
            + wording.suggestion(sheet, names)
        )
    return matches[0]


def _text(cell: Any) -> str:
    if type(cell) is float and cell.is_integer():
        # The exponent marks a number whose last digits the workbook has lost.
        return str(int(cell)) if abs(cell) < _EXACT else f"{cell:.16e}"
    return str(cell).lower() if type(cell) is bool else str(cell)
