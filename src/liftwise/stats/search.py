"""Finds where a condition starts to hold."""

from collections.abc import Callable

_HALVINGS = 45


def bisect(
    holds: Callable[[float], bool], failing: float, holding: float, halvings: int = _HALVINGS
) -> tuple[float, float]:
    """A value at which it fails and one at which it holds, brought together by halving."""
    for _ in range(halvings):
        middle = (failing + holding) / 2
        failing, holding = (failing, middle) if holds(middle) else (middle, holding)
    return failing, holding
