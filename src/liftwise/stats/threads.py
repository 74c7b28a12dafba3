"""Runs a few large pieces of array work side by side."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


def side_by_side(work: Callable[[int], T], items: Sequence[int], is_large: bool = True) -> list[T]:
    """Spend the threads that the numerical libraries are allowed on whole items instead.

    Small items take turns, since threads would only wait for one another's Python.
    """
    libraries = _libraries(len(sys.modules))
    allowed = min((library["num_threads"] for library in libraries.info()), default=1)
    if not is_large or allowed == 1:
        with libraries.limit(limits=1):
            return list(map(work, items))
    # OpenMP's limit belongs to a thread, so each worker sets its own.
    with (
        libraries.limit(limits=1),
        ThreadPoolExecutor(
            allowed,
            initializer=lambda: libraries.limit(limits=1, user_api="openmp"),
        ) as pool,
    ):
        return list(pool.map(work, items))


@lru_cache(maxsize=1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add to them."""
    return ThreadpoolController()
