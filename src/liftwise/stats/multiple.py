"""Corrections for testing many things at once. NaN p-values are not counted as tests."""

import numpy as np
from numpy.typing import ArrayLike

from liftwise.stats.arrays import Array


def holm(p_values: ArrayLike) -> Array:
    """Holm's adjusted p-values, which bound the chance of any false positive."""
    adjusted, order = _ranked(p_values)
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def benjamini_hochberg(p_values: ArrayLike) -> Array:
    """Adjusted p-values that bound the share of discoveries which are false."""
    adjusted, order = _ranked(p_values)
    scaled = adjusted[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def _ranked(p_values: ArrayLike) -> tuple[Array, Array]:
    values = np.array(p_values, dtype=float)
    return values, np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
