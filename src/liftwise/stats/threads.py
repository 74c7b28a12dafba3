"""Runs a few large pieces of array work side by side."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_taken: ContextVar[int] = ContextVar("threads", default=0)


def side_by_side(work: Callable[[int], T], items: Sequence[int], is_large: bool = True) -> list[T]:
    """Spend the threads that the numerical libraries are allowed on whole items instead.

    Small items take turns, since threads would only wait for one another's Python.
    """
    with taking_threads() as allowed:
        if not is_large or allowed == 1:
            return list(map(work, items))
        libraries = _libraries(len(sys.modules))
        # OpenMP's limit belongs to a thread, so each worker sets its own.
        with ThreadPoolExecutor(
            allowed, initializer=lambda: libraries.limit(limits=1, user_api="openmp")
        ) as pool:
            return list(pool.map(work, items))


@contextmanager
def taking_threads() -> Iterator[int]:
    """Keeps the numerical libraries to one thread, and gives how many they were allowed.

    Their threads spin for a while after each product, so this should span the steps between, too.
    """
    if allowed := _taken.get():
        yield allowed
        return
    libraries = _libraries(len(sys.modules))
    token = _taken.set(min((library["num_threads"] for library in libraries.info()), default=1))
    try:
        with libraries.limit(limits=1):
            yield _taken.get()
    finally:
        _taken.reset(token)


@lru_cache(maxsize=1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add to them."""
    return ThreadpoolController()
