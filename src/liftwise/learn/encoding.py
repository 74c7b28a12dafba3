"""Turn raw features into finite numbers on one scale. Nothing here sees an outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Bins = NDArray[np.uint8]

BINS = 128
#: With room for a missing value, and for both ends of a feature's range.
BIN_COUNT = BINS + 2
_TAIL_SCALE = 0.5  # puts a logarithm-like term on about the scale of a ramp
_MOST_RAMPS = 6
_RAMP_BUDGET = 200  # over all features, as the cost of a regression is quadratic in its terms
_MOST_INDICATORS = 30
_INDICATOR_BUDGET = 200
_FEWEST_IN_LEVEL = 5
_EDGES_AT_ONCE = 16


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

    def ramps(self, codes: Floats) -> Iterator[Floats]:
        """Terms that each rise from 0 to 1 between two knots; together they draw any curve."""
        codes = np.fmax(codes, -np.inf)  # a gap is below them all
        for low, high in pairwise(self.knots):
            yield (codes.clip(low, high) - low) / (high - low)

    def bins(self, codes: Floats) -> Bins:
        return binned(codes, self.edges)

    @property
    def flagged_bins(self) -> Sequence[int]:
        return [0] if self.has_gaps else []


@dataclass(frozen=True)
class Category:
    """A categorical feature, coded by each level's rank in frequency; missing is a level."""

    levels: Floats
    ranks: Floats
    indicators: int
    #: Its bins have no order to cut.
    edges: ClassVar[Floats] = np.empty(0)

    def code(self, values: Floats) -> Floats:
        """Levels seen at most once share the last code."""
        if not len(self.levels):
            return np.zeros(len(values))
        values = np.where(np.isnan(values), np.inf, values)
        place = np.minimum(np.searchsorted(self.levels, values), len(self.levels) - 1)
        return np.where(self.levels[place] == values, self.ranks[place], len(self.levels))

    def flags(self, codes: Floats) -> list[Mask]:
        return [codes == rank for rank in range(self.indicators)]

    def bins(self, codes: Floats) -> Bins:
        return np.minimum(codes, BINS).astype(np.uint8)

    @property
    def flagged_bins(self) -> Sequence[int]:
        return range(self.indicators)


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
    def lines(self) -> list[Floats]:
        """The numeric features that vary, with the mean in each gap."""
        numbers = (self.codes[at] for at in self.encoding.numbers)
        return [np.where(np.isnan(codes), 0.0, codes) for codes in numbers]

    @cached_property
    def terms(self) -> Floats:
        """For regressions: a constant, a line for each numeric feature, the flags, then curves."""
        numbers = [(number, self.codes[at]) for at, number in self.encoding.numbers.items()]
        ramps = (ramp for number, codes in numbers for ramp in number.ramps(codes))
        tails = (_TAIL_SCALE * np.arcsinh(line) for line in self.lines)
        curves = sum(len(number.knots) for number, _ in numbers)
        # Filled as they are made, since holding them all twice takes longer than making them.
        terms = np.empty((1 + len(numbers) + len(self.flags) + curves, len(self)))
        made = chain([np.ones(len(self))], self.lines, self.flags, ramps, tails)
        for row, term in zip(terms, made, strict=True):
            row[:] = term
        return terms.T

    @cached_property
    def bins(self) -> Bins:
        """Features by units: small whole numbers, which rounding error cannot move."""
        pairs = zip(self.encoding.features, self.codes, strict=True)
        return np.array([feature.bins(codes) for feature, codes in pairs])


def binned(values: Floats, edges: Floats) -> Bins:
    """Each value's bin, with 0 for missing. Counting edges is quicker than a binary search."""
    bins = (~np.isnan(values)).view(np.uint8)
    # Single precision is enough about the middle edge, which a wild value cannot move.
    middle = edges[len(edges) // 2] if len(edges) else 0.0
    with np.errstate(over="ignore"):
        offsets, cuts = (values - middle).astype(np.float32), (edges - middle).astype(np.float32)
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        is_above = offsets > cuts[start : start + _EDGES_AT_ONCE, None]
        bins += is_above.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return bins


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
    seen = np.sort(values)
    seen = seen[np.isfinite(seen)]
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
