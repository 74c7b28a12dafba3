"""Runs the folds side by side."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

FOLDS = 5
_FEWEST_FOR_THREADS = 16_384


def for_each_fold(work: Callable[[int], T], rows: int) -> list[T]:
    """Spend the threads that the numerical libraries are allowed on whole folds instead."""
    libraries = ThreadpoolController()
    allowed = min((library["num_threads"] for library in libraries.info()), default=1)
    # OpenMP's limit belongs to a thread, so each worker sets its own.
    with (
        libraries.limit(limits=1),
        ThreadPoolExecutor(
            FOLDS if rows > _FEWEST_FOR_THREADS and allowed > 1 else 1,
            initializer=lambda: libraries.limit(limits=1, user_api="openmp"),
        ) as pool,
    ):
        return list(pool.map(work, range(FOLDS)))
