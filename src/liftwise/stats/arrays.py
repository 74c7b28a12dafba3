"""The array type, and the few operations that every statistic needs."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def divide(numerator: ArrayLike, denominator: ArrayLike, otherwise: float = np.nan) -> Array:
    """The quotient, with `otherwise` where the denominator is zero."""
    return np.where(np.equal(denominator, 0), otherwise, np.divide(numerator, denominator))


def root(variance: ArrayLike) -> Array:
    """The square root, reading a negative rounding error as zero."""
    return np.asarray(np.sqrt(np.maximum(variance, 0.0)))


def median(values: Array) -> Array:
    """Along the last axis, which has no NaN. NumPy's takes several times as long."""
    count = values.shape[-1]
    parted = np.partition(values, count // 2)
    return np.asarray((parted[..., : (count + 1) // 2].max(axis=-1) + parted[..., count // 2]) / 2)


def finite(value: Any) -> float | None:
    """A number for a result: None where it does not exist."""
    number = float(value)
    return number if math.isfinite(number) else None
