"""Runs the folds side by side, and their rows a block at a time."""

from collections.abc import Callable
from typing import TypeVar

from liftwise.stats.threads import side_by_side

T = TypeVar("T")

FOLDS = 5
_FEWEST_FOR_THREADS = 16_384
_ROWS_IN_BLOCK = 4_096


def blocks(rows: int) -> list[slice]:
    """Few enough rows at a time that all their terms stay in the processor's cache."""
    return [slice(start, start + _ROWS_IN_BLOCK) for start in range(0, rows, _ROWS_IN_BLOCK)]


def for_each_fold(work: Callable[[int], T], rows: int) -> list[T]:
    return side_by_side(work, range(FOLDS), rows > _FEWEST_FOR_THREADS)
