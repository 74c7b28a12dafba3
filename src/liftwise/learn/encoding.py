"""Turn raw features into finite numbers on one scale. Nothing here sees an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

BINS = 100
_TAIL_SCALE = 0.5  # puts a logarithm-like term on about the scale of a ramp
_MOST_RAMPS = 6
_RAMP_BUDGET = 200  # over all features, as the cost of a regression is quadratic in its terms
_MOST_INDICATORS = 30
_INDICATOR_BUDGET = 200
_FEWEST_IN_LEVEL = 5


@dataclass(frozen=True)
class Number:
    """A numeric feature, coded in standard deviations from its mean."""

    centre: float
    scale: float
    has_gaps: bool
    knots: Floats
    edges: Floats

    def code(self, values: Floats) -> Floats:
        return (np.where(np.isfinite(values), values, np.nan) - self.centre) / self.scale

    def flags(self, codes: Floats) -> list[Mask]:
        return [np.isnan(codes)] if self.has_gaps else []

    def ramps(self, codes: Floats) -> list[Floats]:
        """Terms that each rise from 0 to 1 between two knots; together they draw any curve."""
        return [
            (np.fmin(np.fmax(codes, low), high) - low) / (high - low)
            for low, high in pairwise(self.knots)
        ]

    def bins(self, codes: Floats) -> Ints:
        return np.where(np.isnan(codes), -1, np.searchsorted(self.edges, codes))


@dataclass(frozen=True)
class Category:
    """A categorical feature, coded by each level's rank in frequency; missing is a level."""

    levels: Floats
    ranks: Floats
    indicators: int

    def code(self, values: Floats) -> Floats:
        """Levels seen at most once share the last code."""
        if not len(self.levels):
            return np.zeros(len(values))
        values = np.where(np.isnan(values), np.inf, values)
        place = np.minimum(np.searchsorted(self.levels, values), len(self.levels) - 1)
        return np.where(self.levels[place] == values, self.ranks[place], len(self.levels))

    def flags(self, codes: Floats) -> list[Mask]:
        return [codes == rank for rank in range(self.indicators)]

    def bins(self, codes: Floats) -> Ints:
        return np.minimum(codes, BINS).astype(np.int64)


@dataclass(frozen=True)
class Encoding:
    """How each feature is coded, and the columns of the numeric ones that vary."""

    features: tuple[Number | Category, ...]
    numbers: dict[int, Number]


class Features:
    """Some units' features, in each form that a model may ask for, built once and on demand."""

    def __init__(self, encoding: Encoding, features: Floats) -> None:
        self.encoding = encoding
        self.features = features

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def codes(self) -> list[Floats]:
        columns = np.ascontiguousarray(self.features.T)
        return [f.code(column) for f, column in zip(self.encoding.features, columns, strict=True)]

    @cached_property
    def flags(self) -> list[Mask]:
        pairs = zip(self.encoding.features, self.codes, strict=True)
        return [flag for feature, codes in pairs for flag in feature.flags(codes)]

    @cached_property
    def terms(self) -> Floats:
        """For regressions: a constant, a line for each numeric feature, the flags, then curves."""
        numbers = [(number, self.codes[at]) for at, number in self.encoding.numbers.items()]
        lines = [np.where(np.isnan(codes), 0.0, codes) for _, codes in numbers]
        ramps = [ramp for number, codes in numbers for ramp in number.ramps(codes)]
        tails = [_TAIL_SCALE * np.arcsinh(line) for line in lines]
        return np.array([np.ones(len(self)), *lines, *self.flags, *ramps, *tails]).T

    @cached_property
    def bins(self) -> NDArray[np.int8]:
        """For trees: small whole numbers, which rounding error in a feature cannot move."""
        pairs = zip(self.encoding.features, self.codes, strict=True)
        return np.array([feature.bins(codes) for feature, codes in pairs], dtype=np.int8).T


def learn_encoding(features: Floats, categorical: Sequence[bool]) -> Encoding:
    categories = sum(categorical)
    ramps = min(_MOST_RAMPS, max(1, _RAMP_BUDGET // max(1, len(categorical) - categories)))
    indicators = min(_MOST_INDICATORS, max(4, _INDICATOR_BUDGET // max(1, categories)))
    coded = tuple(
        _category(column, indicators) if is_category else _number(column, ramps)
        for column, is_category in zip(features.T, categorical, strict=True)
    )
    numbers = {at: f for at, f in enumerate(coded) if isinstance(f, Number) and len(f.knots)}
    return Encoding(coded, numbers)


def _number(values: Floats, ramps: int) -> Number:
    seen = np.sort(values[np.isfinite(values)])
    has_gaps = 0 < len(seen) < len(values)
    if not len(seen) or seen[0] == seen[-1]:
        return Number(0.0, 1.0, has_gaps, np.empty(0), np.empty(0))
    centre, span = seen.mean(), seen[-1] - seen[0]
    scale = span * np.std((seen - centre) / span)
    codes = (seen - centre) / scale
    # An edge sits off the middle of a gap, where a new value of a count could land exactly.
    steps = np.unique(_quantiles(codes, BINS))
    edges = steps[:-1] + 0.382 * np.diff(steps)
    return Number(float(centre), float(scale), has_gaps, _knots(codes, ramps), edges)


def _knots(ordered: Floats, ramps: int) -> Floats:
    """Quantiles, with the outer two drawn in so that a stray value cannot flatten a ramp."""
    trim = len(ordered) // 200
    if ordered[trim] < ordered[-1 - trim]:
        ordered = ordered[trim : len(ordered) - trim]
    return np.unique(_quantiles(ordered, ramps))


def _quantiles(ordered: Floats, parts: int) -> Floats:
    """Both ends, and quantiles of what lies between: a pile of zeros must not take them all."""
    inner = ordered[(ordered > ordered[0]) & (ordered < ordered[-1])]
    places = np.arange(1, parts) * len(inner) // parts
    return np.concatenate([ordered[[0, -1]], inner[places] if len(inner) else inner])


def _category(values: Floats, indicators: int) -> Category:
    levels, first, counts = np.unique(
        np.where(np.isnan(values), np.inf, values), return_index=True, return_counts=True
    )
    repeated = counts > 1
    # Ties go to the level seen first, so that the levels' names never matter.
    ranks = np.argsort(np.lexsort((first[repeated], -counts[repeated])))
    common = int(np.sum(counts >= _FEWEST_IN_LEVEL))
    return Category(levels[repeated], ranks.astype(np.float64), min(indicators, common))
