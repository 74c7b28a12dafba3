"""Turn raw features into finite numbers on one scale. Nothing here sees an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

FOLDS = 5
_MOST_RAMPS = 8
_RAMP_BUDGET = 200  # over all features, as the cost of a regression is quadratic in its terms
_MOST_INDICATORS = 30
_INDICATOR_BUDGET = 200
_ROWS_PER_TERM = 5


@dataclass(frozen=True)
class Number:
    """A numeric feature: a straight line, a flag for missing values, and ramps between knots."""

    centre: float
    scale: float
    has_gaps: bool
    knots: Floats

    def code(self, values: Floats) -> Floats:
        return np.where(np.isfinite(values), (values - self.centre) / self.scale, np.nan)

    def plain_terms(self, codes: Floats) -> list[Floats]:
        missing = np.isnan(codes)
        line = np.where(missing, 0.0, codes)
        return [line, missing.astype(np.float64)] if self.has_gaps else [line]

    def curve_terms(self, codes: Floats) -> list[Floats]:
        return [
            (np.fmin(np.fmax(codes, low), high) - low) / (high - low)
            for low, high in zip(self.knots[:-1], self.knots[1:], strict=True)
        ]


@dataclass(frozen=True)
class Category:
    """A categorical feature, coded by each level's rank in frequency; missing is a level."""

    levels: Floats
    ranks: Floats
    indicators: int

    def code(self, values: Floats) -> Floats:
        """Levels seen at most once share the last code."""
        values = np.where(np.isnan(values), np.inf, values)
        if not len(self.levels):
            return np.zeros(len(values))
        place = np.minimum(np.searchsorted(self.levels, values), len(self.levels) - 1)
        return np.where(self.levels[place] == values, self.ranks[place], len(self.levels))

    def plain_terms(self, codes: Floats) -> list[Floats]:
        return [(codes == rank).astype(np.float64) for rank in range(self.indicators)]

    def curve_terms(self, codes: Floats) -> list[Floats]:
        return []


@dataclass(frozen=True)
class Encoding:
    """Features become codes, one column each, and codes become the terms of a regression."""

    features: tuple[Number | Category, ...]

    def codes(self, features: Floats) -> Floats:
        columns = np.ascontiguousarray(features.T)
        codes = np.empty_like(columns)
        for index, feature in enumerate(self.features):
            codes[index] = feature.code(columns[index])
        return codes.T

    def terms(self, codes: Floats, *, curves: bool = True) -> Floats:
        """A constant, then every feature's plain terms, then every feature's curve terms."""
        pairs = list(zip(self.features, codes.T, strict=True))
        terms = [np.ones(len(codes))]
        terms += [term for feature, column in pairs for term in feature.plain_terms(column)]
        if curves:
            terms += [term for feature, column in pairs for term in feature.curve_terms(column)]
        return np.array(terms).T

    def layout(self) -> tuple[dict[int, int], int]:
        """The term that holds each varying numeric feature, and where the curve terms start."""
        lines, start = {}, 1
        for index, feature in enumerate(self.features):
            if isinstance(feature, Number) and np.isfinite(feature.scale):
                lines[index] = start
            start += len(feature.plain_terms(np.empty(0)))
        return lines, start


def learn_encoding(features: Floats, categorical: Sequence[bool]) -> Encoding:
    rows, width = features.shape
    categories = sum(categorical)
    ramps = min(_MOST_RAMPS, max(1, _RAMP_BUDGET // max(1, width - categories)))
    indicators = min(_MOST_INDICATORS, max(4, _INDICATOR_BUDGET // max(1, categories)))
    return Encoding(
        tuple(
            _category(column, indicators) if is_category else _number(column, ramps)
            for column, is_category in zip(features.T, categorical, strict=True)
        )
    )


def _number(values: Floats, ramps: int) -> Number:
    seen = np.sort(values[np.isfinite(values)])
    has_gaps = 0 < len(seen) < len(values)
    if not len(seen) or seen[0] == seen[-1]:
        return Number(0.0, np.inf, has_gaps, np.empty(0))  # an infinite scale codes all as zero
    centre, span = seen.mean(), seen[-1] - seen[0]
    scale = span * np.std((seen - centre) / span)
    # Leaving out the ends keeps a pile of zeros from taking all the knots.
    inner = seen[(seen > seen[0]) & (seen < seen[-1])]
    knots = np.empty(0)
    if len(inner) >= _ROWS_PER_TERM * ramps:
        places = np.linspace(0, len(inner) - 1, ramps + 1)[1:-1].astype(int)
        ends = seen[[len(seen) // 200, -1 - len(seen) // 200]]
        knots = np.unique((np.concatenate([ends, inner[places]]) - centre) / scale)
    return Number(float(centre), float(scale), has_gaps, knots)


def _category(values: Floats, indicators: int) -> Category:
    levels, first, counts = np.unique(
        np.where(np.isnan(values), np.inf, values), return_index=True, return_counts=True
    )
    repeated = counts > 1
    # Ties go to the level seen first, so that the levels' names never matter.
    ranks = np.argsort(np.lexsort((first[repeated], -counts[repeated])))
    common = int(np.sum(counts >= _ROWS_PER_TERM))
    return Category(levels[repeated], ranks.astype(np.float64), min(indicators, common))
