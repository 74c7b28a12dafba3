"""What the regressions leave: effects of many-levelled categories, interactions, and steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from liftwise.learn.encoding import BIN_COUNT, BINS, Bins, Category, Features, Floats, Ints, binned
from liftwise.learn.products import Products, Shape, clear_pairs, contrasts, fit_products, tabulated
from liftwise.learn.trees import Tree, boost

_FEWEST_FOR_TREES = 400
_PROBE_ROWS = 32_768
_PROBE_WIDTH = 64  # the features whose bends are tried, and the flags
_STEP_Z = 4.0
_LEAST_PROBE_GAIN = 0.002  # as a share of the residual variance
_LEAST_GAIN_TO_GO_ON = 0.05  # of a round, in the same terms
_LEAST_GAIN_OF_RULES = 0.02  # of trees after products, in the same terms
_FREEDOM_OF_TERM = 20  # about how many free numbers a tree, or the products, are worth
_MOST_WEIGHT = 1.25  # or the noise of a few large spenders would outweigh the penalties
_ROWS_FOR_EDGES = 8_192

Term = Products | Tree | Shape


@dataclass(frozen=True)
class Remainder:
    """One target's level effects (by feature) and terms on bins, if they add anything.

    Besides the features, the terms see guides: what has been predicted so far, cut at `edges`.
    """

    levels: dict[int, Floats] = field(default_factory=dict)
    terms: Sequence[Term] = ()
    edges: Sequence[Floats] = ()
    needs_another_round: bool = False

    def predict(self, units: Features, guides: Sequence[Floats]) -> Floats:
        total = np.zeros(len(units))
        for column, effects in self.levels.items():
            total += effects[units.codes[column].astype(np.intp)]
        if self.terms:
            bins = _with_guides(units.bins, guides, self.edges)
            for term in self.terms:
                total += term.predict(bins)
        return total

    @property
    def methods(self) -> set[str]:
        names = {"interactions" if isinstance(t, Products) else "boosted trees" for t in self.terms}
        return names | {"category averages"} if self.levels else names


class RemainderLearner:
    """Fits remainders on one fold's training units, sharing their bins among the targets."""

    def __init__(self, parts: Sequence[Features]) -> None:
        features = parts[0].encoding.features
        self.categories = {
            column: (
                np.concatenate([part.codes[column] for part in parts]).astype(np.intp),
                len(feature.levels) + 1,
            )
            for column, feature in enumerate(features)
            if isinstance(feature, Category) and len(feature.levels) > feature.indicators
        }
        self.bins = np.hstack([part.bins for part in parts])
        probed, flags, self.shapes = self.bins[:, :_PROBE_ROWS], 0, list[Shape]()
        for column, feature in enumerate(features):
            flagged = feature.flagged_bins[: _PROBE_WIDTH - flags]
            self.shapes += contrasts(probed, column, feature.edges, column < _PROBE_WIDTH, flagged)
            flags += len(flagged)
        self.table = tabulated(self.shapes, probed)

    def fit(
        self, guides: Sequence[Floats], residuals: Floats, spread: Floats, may_go_on: bool
    ) -> tuple[Remainder, Floats]:
        """The remainder, and what it predicts for these units, its level effects apart.

        It has terms only if a probe finds them worth the time. If they explain much, another round
        follows. The level effects are left to that, as their noise would mislead it in a guide.
        """
        levels = {}
        for column, (codes, size) in self.categories.items():
            effects = _level_effects(codes, residuals, size, least_z=2.0)
            if effects.any():
                levels[column] = effects
                residuals = residuals - effects[codes]
        without_terms = Remainder(levels), np.zeros(len(residuals))
        if len(residuals) < _FEWEST_FOR_TREES:
            return without_terms

        edges = [_edges(guide[:_ROWS_FOR_EDGES]) for guide in guides]
        bins = _with_guides(self.bins, guides, edges)
        probed, sample = bins[:, :_PROBE_ROWS], residuals[:_PROBE_ROWS]
        slopes = [
            contrasts(probed, at, own, bend=False)[0]
            for at, own in enumerate(edges, len(self.bins))
        ]
        pairs, gain = clear_pairs([self.table, tabulated(slopes, probed)], sample)
        if len(guides) == 1 and gain < _LEAST_PROBE_GAIN and not _has_steps(probed, sample):
            return without_terms

        # Small units' errors are the least part of the variance, so they get less say.
        weights = np.minimum(spread / spread.mean(), _MOST_WEIGHT)
        terms, left = _fit_terms(self.shapes + slopes, pairs, bins, residuals, weights)
        goes_on = may_go_on and left.var() < (1 - _LEAST_GAIN_TO_GO_ON) * residuals.var()
        return Remainder({} if goes_on else levels, terms, edges, goes_on), residuals - left


def _fit_terms(
    shapes: Sequence[Shape], pairs: Ints, bins: Bins, residuals: Floats, weights: Floats
) -> tuple[Sequence[Term], Floats]:
    """Products and then trees, or trees alone, and the residuals that they leave."""
    if not len(pairs):
        return _rough_terms(bins, residuals, weights)
    products = fit_products(shapes, pairs, bins, residuals, weights)
    beyond = residuals - products.predict(bins)
    rough, left = _rough_terms(bins, beyond, weights)
    fits: list[tuple[Sequence[Term], Floats]] = [([products, *rough], left)]
    # Where rules make the outcome, smooth products are a detour that trees are slow to undo.
    if left.var() < (1 - _LEAST_GAIN_OF_RULES) * beyond.var():
        fits.append(_rough_terms(bins, residuals, weights))
    return min(fits, key=lambda fit: _expected_error(fit[0], fit[1], weights))


def _expected_error(terms: Sequence[Term], left: Floats, weights: Floats) -> float:
    """On new units, by Akaike's (1970) final prediction error."""
    return float(weights @ left**2 * (1 + 2 * _FREEDOM_OF_TERM * len(terms) / len(left)))


def _rough_terms(bins: Bins, residuals: Floats, weights: Floats) -> tuple[Sequence[Term], Floats]:
    trees, left = boost(bins, residuals, weights)
    terms: list[Term] = [*trees]
    for column in sorted({column for tree in trees for column, _ in tree.splits}):
        if (steps := _steps(bins, column, left)).values.any():
            terms.append(steps)
            left = left - steps.predict(bins)
    return terms, left


def _steps(bins: Bins, column: int, residuals: Floats) -> Shape:
    """The bins' own means, which follow a jump that ramps can only lean towards."""
    codes = bins[column].astype(np.intp)
    return Shape(column, _level_effects(codes, residuals, BIN_COUNT, _STEP_Z))


def _has_steps(bins: Bins, residuals: Floats) -> bool:
    shapes = (_steps(bins, column, residuals) for column in range(len(bins)))
    least = _LEAST_PROBE_GAIN * residuals.var()
    return any(shape.values.any() and shape.predict(bins).var() > least for shape in shapes)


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
    if excess <= 0:
        return np.zeros(size)
    variances = np.bincount(codes, centred**2, size) / np.maximum(counts, 1)
    if excess <= least_z * np.sqrt(2 * variances @ variances) + 1e-9:
        return np.zeros(size)
    signal = excess / (rows - counts @ counts / rows)
    effects: Floats = totals / np.maximum(counts + noise / signal, 1)
    return effects


def _edges(guide: Floats) -> Floats:
    """Edges between a guide's quantiles, none of them at a value that occurs."""
    steps = np.sort(guide)[np.arange(1, BINS) * len(guide) // BINS]
    # A tree's leaf gives many units one value, but for rounding error.
    dust = 1e-5 * guide.std() + 1e-9
    edges: Floats = steps[np.diff(steps, append=np.inf) > dust] + dust
    return edges


def _with_guides(bins: Bins, guides: Sequence[Floats], edges: Sequence[Floats]) -> Bins:
    return np.vstack([bins, *map(binned, guides, edges)])
