"""The built-in model: a base regression, then corrections in proportion to its error.

    prediction = base + spread(base) * (curves + level effects + trees)

Revenue's error grows with its level. Fitting the corrections to residual / spread keeps large
spenders from drowning the rest, and lets a correction multiply the base.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwise.learn.encoding import Features, Floats, Mask
from liftwise.learn.folds import for_each_fold
from liftwise.learn.residuals import Remainder, RemainderLearner
from liftwise.learn.ridge import Blend, Candidate, Ridge
from liftwise.runs import stop_if_cancelled

_WEIGHT_POWER = 1.5  # a large unit's variance is taken to grow as the cube of its size
_LEAST_SPREAD = 0.7  # as a share of the typical absolute residual
_CLIPPED_SHARE = 0.002  # of the scaled residuals, at each end
_STRAIGHT_PENALTIES = (0.1, 10.0)  # these two are multiplied by the number of features
_CURVED_PENALTY = 0.1
_CORRECTION_PENALTY = 400.0
_CORRECTION_LINE_PENALTY = 50_000.0  # a line times the spread grows as a square
_LARGEST_CORRECTION = 0.35  # in spreads


@dataclass(frozen=True)
class Base:
    """A blend of regressions for some targets, and which of them have uneven noise."""

    slopes: Floats
    best_line: Floats
    reach: Floats
    uneven: Mask

    def predict(self, units: Features) -> Floats:
        # A wild value in a minor feature must not throw a prediction far out of range.
        limit = self.reach + 2 * np.abs(units.terms @ self.best_line)
        return np.clip(units.terms @ self.slopes, -limit, limit)


@dataclass(frozen=True)
class Spread:
    """The typical size of a residual, as a line in the base prediction, with a floor."""

    level: Floats
    slope: Floats
    floor: Floats

    def at(self, base: Floats) -> Floats:
        return np.maximum(self.level + self.slope * base, self.floor)


@dataclass(frozen=True)
class Stack:
    """One fold's model of some targets."""

    base: Base
    spread: Spread
    curves: Floats
    remainders: tuple[Remainder, ...]

    def predict(self, units: Features) -> Floats:
        """Predictions up to a constant for each target."""
        base = self.base.predict(units)
        correction = _curve(units, self.curves)
        for target, remainder in enumerate(self.remainders):
            correction[:, target] += remainder.predict(units, base[:, target])
        return base + self.spread.at(base) * correction

    def methods(self, target: int) -> set[str]:
        remainder = self.remainders[target]
        used = {
            "ridge regression": self.base.slopes[1:, target].any() or self.curves[1:, target].any(),
            "category averages": bool(remainder.levels),
            "boosted trees": remainder.trees is not None,
        }
        return {name for name, is_used in used.items() if is_used}


class StackLearner:
    """Fits each fold's stack, sharing the work that does not depend on the targets."""

    def __init__(self, folds: Sequence[Features]) -> None:
        self.folds = folds
        self.lines = len(folds[0].encoding.numbers)
        terms = [fold.terms for fold in folds]
        even = [np.ones(len(fold)) for fold in folds]
        sizes = [np.sum(x[:, 1 : 1 + self.lines] ** 2, axis=1) / max(self.lines, 1) for x in terms]
        against_large = [(1 + size) ** -_WEIGHT_POWER for size in sizes]
        # With a geometric mean of one, the weights with less error have the higher likelihood.
        unit = np.exp(np.log(np.concatenate(against_large)).mean())
        self.even = Ridge(terms, even)
        self.weighted = Ridge(terms, [weights / unit for weights in against_large])
        varying = np.arange(1, terms[0].shape[1])
        bounded = varying[self.lines :]
        self.correction = Candidate(
            varying, np.where(varying > self.lines, _CORRECTION_PENALTY, _CORRECTION_LINE_PENALTY)
        )
        # Under even weights one wild value ruins a line, so one candidate does without them.
        without_lines = Candidate(bounded, np.ones(len(bounded)))
        self.candidates = {
            self.even: [*self._base_candidates(self.even), without_lines],
            self.weighted: self._base_candidates(self.weighted),
        }
        self.remainders = [
            RemainderLearner([fold for fold in folds if fold is not held]) for held in folds
        ]

    def fit(self, targets: Sequence[Floats]) -> list[Stack]:
        """From each fold's targets, the stack for each fold, fitted on the other folds."""
        stop_if_cancelled()
        centre = np.concatenate(targets).mean(axis=0)
        targets = [part - centre for part in targets]
        sums = {
            ridge: [ridge.sums(fold, part) for fold, part in enumerate(targets)]
            for ridge in self.candidates
        }

        def without(held: int) -> Stack:
            rest = {fold: part for fold, part in enumerate(targets) if fold != held}
            even, weighted = (
                ridge.blend({fold: sums[ridge][fold] for fold in rest}, candidates, self.lines)
                for ridge, candidates in self.candidates.items()
            )
            reach = 2 * np.ptp(np.concatenate(list(rest.values())), axis=0)
            return self._correct(_likelier(even, weighted, reach), rest, self.remainders[held])

        return for_each_fold(without, sum(map(len, targets)))

    def _base_candidates(self, ridge: Ridge) -> list[Candidate]:
        scales = ridge.variances()
        scales[1 + self.lines :] = 1.0
        scales *= len(self.folds[0].encoding.features)
        straight = np.arange(1, 1 + self.lines + len(self.folds[0].flags))
        curved = np.arange(1, len(scales))
        return [
            *(Candidate(straight, penalty * scales[straight]) for penalty in _STRAIGHT_PENALTIES),
            Candidate(curved, _CURVED_PENALTY * scales[curved]),
        ]

    def _correct(self, base: Base, targets: dict[int, Floats], learner: RemainderLearner) -> Stack:
        fitted = np.concatenate([base.predict(self.folds[fold]) for fold in targets])
        residuals = np.concatenate(list(targets.values())) - fitted
        weights = np.concatenate([self.weighted.weights[fold] for fold in targets])
        residuals -= weights @ residuals / weights.sum()
        spread = _fit_spread(fitted, np.abs(residuals), weights)
        ratios = residuals / spread.at(fitted)
        ratios = np.clip(ratios, *np.quantile(ratios, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=0))
        parts = np.split(ratios, np.cumsum([len(part) for part in targets.values()])[:-1])
        sums = {fold: self.even.sums(fold, part) for fold, part in zip(targets, parts, strict=True)}
        # Where noise is even, the base has already found these same curves.
        curves = self.even.fit(sums, self.correction) * base.uneven
        totals = np.sum([self.even.grams[fold][0] for fold in targets], axis=0)
        curves[0] = -totals @ curves / totals[0]
        left = ratios - np.concatenate([_curve(self.folds[fold], curves) for fold in targets])
        return Stack(base, spread, curves, tuple(map(learner.fit, fitted.T, left.T)))


def _curve(units: Features, curves: Floats) -> Floats:
    return np.clip(units.terms @ curves, -_LARGEST_CORRECTION, _LARGEST_CORRECTION)


def _likelier(even: Blend, weighted: Blend, reach: Floats) -> Base:
    """Even weights, or weights against large units: whichever suits each target's noise."""
    uneven = weighted.error < even.error * (1 - 1e-6)
    slopes = np.where(uneven, weighted.slopes, even.slopes)
    line = np.where(uneven, weighted.best_line, even.best_line)
    return Base(slopes, line, reach, uneven & slopes.any(axis=0))


def _fit_spread(fitted: Floats, errors: Floats, weights: Floats) -> Spread:
    shares = weights / weights.sum()
    middle, typical = shares @ fitted, np.maximum(shares @ errors, 1e-9)
    centred = fitted - middle
    slope = shares @ (centred * errors) / (shares @ centred**2 + 1e-18)
    return Spread(typical - slope * middle, slope, _LEAST_SPREAD * typical)
