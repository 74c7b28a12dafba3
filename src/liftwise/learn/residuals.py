"""What the regressions leave: effects of many-levelled categories, then boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from liftwise.learn.encoding import BINS, Category, Features, Floats, Mask

_FEWEST_FOR_TREES = 400
_PROBE_ROWS = 40_000
_PROBE_WIDTH = 30
_PROBE_Z = 4.0
_LEAST_PROBE_GAIN = 0.002  # as a share of the residual variance
_GRID = 256  # trees see values rounded to 1/256 of their spread, so rounding error picks no split


@dataclass(frozen=True)
class Trees:
    """Boosted trees on the binned features and base prediction, and the share of them to use."""

    model: Any
    edges: Floats
    step: float

    def predict(self, units: Features, base: Floats) -> Floats:
        predictions: Floats = self.model.predict(_tree_inputs(units.bins, base, self.edges))
        return self.step * predictions


@dataclass(frozen=True)
class Remainder:
    """One target's level effects (by feature) and trees, if they add anything."""

    levels: dict[int, Floats]
    trees: Trees | None

    def predict(self, units: Features, base: Floats) -> Floats:
        total = np.zeros(len(units)) if self.trees is None else self.trees.predict(units, base)
        for column, effects in self.levels.items():
            total += effects[units.codes[column].astype(np.intp)]
        return total


class RemainderLearner:
    """Fits remainders on one fold's training units, sharing their bins among the targets."""

    def __init__(self, parts: Sequence[Features]) -> None:
        self.categories = {
            column: (
                np.concatenate([part.codes[column] for part in parts]).astype(np.intp),
                len(feature.levels) + 1,
            )
            for column, feature in enumerate(parts[0].encoding.features)
            if isinstance(feature, Category) and len(feature.levels) > feature.indicators
        }
        self.bins = np.concatenate([part.bins for part in parts])
        flags = [np.concatenate(flag) for flag in zip(*(p.flags for p in parts), strict=True)]
        self.contrasts = _contrasts(self.bins, flags)

    def fit(self, base: Floats, residuals: Floats) -> Remainder:
        levels = {}
        for column, (codes, size) in self.categories.items():
            effects = _level_effects(codes, residuals, size, least_z=2.0)
            if effects.any():
                levels[column] = effects
                residuals = residuals - effects[codes]
        if len(base) < _FEWEST_FOR_TREES or not self._promising(residuals[:_PROBE_ROWS]):
            return Remainder(levels, None)
        return Remainder(levels, _boost(self.bins, base, residuals))

    def _promising(self, residuals: Floats) -> bool:
        """A cheap probe: does a product of two features, or one's bins, explain the residuals?"""
        centred = residuals - residuals.mean()
        weighted = self.contrasts * centred.astype(np.float32)[:, None]
        variances = (weighted**2).T @ self.contrasts**2
        squares = np.triu((weighted.T @ self.contrasts) ** 2 / (variances + 1e-12), 1)
        if squares[squares > _PROBE_Z**2].sum() > _LEAST_PROBE_GAIN * len(centred):
            return True
        return any(
            _level_effects(bins.astype(np.intp) + 1, centred, BINS + 2, _PROBE_Z).var()
            > _LEAST_PROBE_GAIN * centred.var()
            for bins in self.bins[: len(centred)].T
        )


def _level_effects(codes: NDArray[np.intp], residuals: Floats, size: int, least_z: float) -> Floats:
    """Level means, shrunk by the one-way analysis of variance; zeros if levels do not differ."""
    counts = np.bincount(codes, minlength=size)
    rows, seen = len(codes), np.count_nonzero(counts)
    if not 1 < seen < rows:
        return np.zeros(size)
    centred = residuals - residuals.mean()
    totals = np.bincount(codes, centred, size)
    between = np.sum(totals**2 / np.maximum(counts, 1))
    noise = max(centred @ centred - between, 0.0) / (rows - seen)
    excess = between - (seen - 1) * noise
    variances = np.bincount(codes, centred**2, size) / np.maximum(counts, 1)
    if excess <= least_z * np.sqrt(2 * variances @ variances) + 1e-9:
        return np.zeros(size)
    signal = excess / (rows - counts @ counts / rows)
    effects: Floats = totals / np.maximum(counts + noise / signal, 1)
    return effects


def _contrasts(bins: NDArray[np.int8], flags: Sequence[Mask]) -> NDArray[np.float32]:
    """Standardised shapes: each feature's slope, the first features' bends, the first flags."""
    slopes = _standardised(bins[:_PROBE_ROWS].astype(np.float32))
    flags = [flag[:_PROBE_ROWS] for flag in flags[:_PROBE_WIDTH]]
    others = np.array([*np.abs(slopes.T[:_PROBE_WIDTH]), *flags], dtype=np.float32).T
    return np.hstack([slopes, _standardised(others)])


def _standardised(columns: NDArray[np.float32]) -> NDArray[np.float32]:
    if not len(columns):
        return columns
    scaled: NDArray[np.float32] = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-3)
    return np.clip(scaled, -3, 3)


def _base_edges(base: Floats) -> Floats:
    """Edges between the regressions' predictions, none of them at a value that occurs."""
    steps = np.unique(np.quantile(base, np.linspace(0, 1, BINS + 1)[1:-1], method="lower"))
    edges: Floats = steps + 1e-5 * base.std()
    return edges


def _tree_inputs(bins: NDArray[np.int8], base: Floats, edges: Floats) -> Floats:
    inputs = np.empty((len(bins), bins.shape[1] + 1))
    inputs[:, :-1], inputs[:, -1] = bins, np.searchsorted(edges, base)
    return inputs


def _boost(bins: NDArray[np.int8], base: Floats, residuals: Floats) -> Trees | None:
    """Boosted trees, or None if they do not help on units held out from them."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    edges = _base_edges(base)
    inputs = _tree_inputs(bins, base, edges)
    model = HistGradientBoostingRegressor(
        learning_rate=0.25,
        max_iter=50,
        max_leaf_nodes=12,
        min_samples_leaf=max(30, len(inputs) // 500),
        early_stopping=True,
        validation_fraction=float(np.clip(2_000 / len(inputs), 0.1, 0.2)),
        n_iter_no_change=6,
        random_state=0,
    )
    # The folds have the threads. This library may have loaded after their limits were set.
    with threadpool_limits(1, user_api="openmp"):
        model.fit(inputs, np.round(residuals * _GRID) / _GRID)
        variance = model.predict(inputs[:5_000]).var()
    gain = model.validation_score_[-1] - model.validation_score_[0]
    if gain <= 0 or variance == 0:
        return None
    # The gain is cov(trees, residuals) - var(trees) / 2, which gives their held-out slope.
    return Trees(model, edges, min(1.0, 0.5 + gain / variance))
