"""One sheet of a workbook, as rows of text."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io import layout
from liftwise.io.layout import Sheet

_EXACT = 1e15  # spreadsheets keep 15 digits


def read_workbook(path: Path, name: str, sheet: str | None, copy: Path) -> tuple[Sheet, set[int]]:
    """The table, and the places of the columns with fractions that were stored as numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [
            listed.name
            for listed in book.sheets_metadata
            if listed.visible == SheetVisibleEnum.Visible
        ]
        names = [_named(sheet, book.sheet_names, name)] if sheet else visible
        # The library announces a change to how it reports merged cells, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            filled = [
                contents for title in names if (contents := book.get_sheet_by_name(title)).start
            ]
        # A sheet of one row or one column is a remark, if another holds a table.
        tables = [table for table in filled if table.height > 1 and table.width > 1] or filled
        if len(tables) > 1:
            raise InputError(
                f"{name} has {len(tables)} sheets: "
                f"{wording.examples((table.name for table in tables), most=12)}. "
                "Choose one with `sheet`."
            )
        rows = tables[0].to_python(skip_empty_area=False) if tables else []
    except CalamineError as error:
        raise InputError(
            f"{name} is not a workbook that can be read; it may be cut short, locked with a "
            f"password, or a zip archive ({error})."
        ) from None
    fractions = {
        place
        for row in rows
        for place, cell in enumerate(row)
        if type(cell) is float and not cell.is_integer()
    }
    grid = layout.tidy(([_text(cell) for cell in row] for row in rows), name, copy)
    if len(filled) > 1:
        note = f"The sheet {wording.quoted(tables[0].name)} of {name} was read; see `sheet`."
        grid = replace(grid, notes=(note, *grid.notes))
    return grid, fractions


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
