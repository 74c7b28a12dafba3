"""Fit one model a fold, and score each unit with the model that did not see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.learn.encoding import FOLDS, Encoding, Floats, Ints, learn_encoding

SAMPLE_SIZE = 125_000


@dataclass(frozen=True)
class Scorer:
    encoding: Encoding
    slopes: Floats
    best_columns: tuple[int | None, ...]

    def predict(self, features: Floats, keys: Ints) -> Floats:
        terms = self.encoding.terms(self.encoding.codes(features), curves=False)
        predictions = np.empty((len(keys), len(self.best_columns)))
        for fold in range(FOLDS):
            rows = keys % FOLDS == fold
            predictions[rows] = terms[rows] @ self.slopes[fold]
        return predictions

    def describe(self, target: int) -> str:
        return "ridge regression"

    def best_column(self, target: int) -> int | None:
        return self.best_columns[target]


def fit(
    features: Floats, targets: Floats, keys: Ints, *, categorical: Sequence[bool], model: Any = None
) -> Scorer:
    order = np.argsort(keys)
    features, targets, keys = features[order], targets[order], keys[order]
    encoding = learn_encoding(features, categorical)
    terms = encoding.terms(encoding.codes(features), curves=False)
    lines, width = encoding.layout()
    slopes = np.zeros((FOLDS, width, targets.shape[1]))
    best = []
    for index, target in enumerate(targets.T):
        known = np.isfinite(target)
        mean = target[known].mean() if known.any() else 0.0
        for fold in range(FOLDS):
            rows = known & (keys % FOLDS != fold)
            x = terms[rows]
            slopes[fold, :, index] = np.linalg.solve(
                x.T @ x + np.eye(width), x.T @ (target[rows] - mean)
            )
        slopes[:, 0, index] += mean
        fits = np.abs(terms[known].T @ (target[known] - mean))
        best.append(max(lines, key=lambda column: fits[lines[column]], default=None))
    return Scorer(encoding, slopes, tuple(best))
