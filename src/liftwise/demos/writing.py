"""Writes a demo's table."""

import csv
from pathlib import Path

from numpy import asarray
from numpy.typing import ArrayLike

from liftwise.io.writing import writing


def write_csv(path: Path, **columns: ArrayLike) -> str:
    """Write the columns, with NaN as an empty cell, and return the path as a spec takes it."""
    cells = [
        [None if value != value else value for value in asarray(column).tolist()]
        for column in columns.values()
    ]
    with writing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*cells, strict=True)])
    return str(path)
