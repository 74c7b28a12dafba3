"""Fit one model a fold, and score each unit with the model that did not see it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.learn.custom import Custom, CustomLearner
from liftwise.learn.encoding import Encoding, Features, Floats, Ints, Mask, learn_encoding
from liftwise.learn.folds import FOLDS, for_each_fold
from liftwise.learn.ridge import best_line
from liftwise.learn.stack import Stack, StackLearner
from liftwise.stats.threads import taking_threads

SAMPLE_SIZE = 125_000
_TARGETS_AT_ONCE = 25
_ROWS_AT_ONCE = 16_384
_ROWS_TO_ALIGN = 1_000  # from each fold
_PILE = 0.05  # an extreme value that this share of units take is a bound, like zero spend


@dataclass(frozen=True)
class _Group:
    """Targets that were fitted together: each fold's model, and how to put it on their scale."""

    targets: list[int]
    models: Sequence[Stack | Custom]
    scale: Floats
    offsets: Floats
    bounds: tuple[Floats, Floats]

    def predict(self, fold: int, units: Features) -> Floats:
        unbounded: Floats = self.models[fold].predict(units) * self.scale + self.offsets[fold]
        return unbounded.clip(*self.bounds)


@dataclass(frozen=True)
class Scorer:
    """Predicts any unit's targets with the model that was not trained on the unit's fold."""

    encoding: Encoding
    groups: tuple[_Group, ...]
    means: Floats
    best_columns: tuple[int | None, ...]

    def predict(self, features: Floats, keys: Ints) -> Floats:
        """Predictions on the targets' own scales, units by targets."""
        predictions = np.tile(self.means, (len(keys), 1))
        folds = keys % FOLDS

        def score(fold: int) -> None:
            members = np.flatnonzero(folds == fold)
            for start in range(0, len(members), _ROWS_AT_ONCE):
                rows = members[start : start + _ROWS_AT_ONCE]
                units = Features(self.encoding, features[rows])
                for group in self.groups:
                    predictions[rows[:, None], group.targets] = group.predict(fold, units)

        for_each_fold(score, len(keys))
        return predictions

    def describe(self, target: int) -> str:
        """A few words on what predicts this target."""
        names = {
            name
            for group in self.groups
            if target in group.targets
            for model in group.models
            for name in model.methods(group.targets.index(target))
        }
        if not names:
            return "a constant"
        *others, last = sorted(names, reverse=True)
        return f"a blend of {', '.join(others)} and {last}" if others else last

    def best_column(self, target: int) -> int | None:
        """The numeric feature most correlated with this target, if any varies."""
        return self.best_columns[target]


def fit(
    features: Floats, targets: Floats, keys: Ints, *, categorical: Sequence[bool], model: Any = None
) -> Scorer:
    """Cross-fit `model`, or the built-in learner, in the five folds `keys % 5`.

    NaN is a missing feature, or a target that the unit does not help to train.
    """
    # The user's model is fitted a fold at a time, so it keeps the libraries' threads.
    with taking_threads() if model is None else nullcontext():
        return _fit(features, targets, keys, categorical, model)


def _fit(
    features: Floats, targets: Floats, keys: Ints, categorical: Sequence[bool], model: Any
) -> Scorer:
    order = np.argsort(keys, kind="stable")
    features, targets, folds = features[order], targets[order], keys[order] % FOLDS
    encoding = learn_encoding(features, categorical)
    means = np.zeros(targets.shape[1])
    groups = []
    best: dict[int, int | None] = {}
    for known, columns in _by_known_units(targets):
        rows = [np.flatnonzero(known & (folds == fold)) for fold in range(FOLDS)]
        means[columns] = targets[np.argmax(known), columns]
        varying = [column for column in columns if np.ptp(targets[known, column]) > 0]
        if not varying:
            continue
        parts = [Features(encoding, features[part]) for part in rows]
        learner = None
        for start in range(0, len(varying), _TARGETS_AT_ONCE):
            chunk = varying[start : start + _TARGETS_AT_ONCE]
            outcomes = [targets[part[:, None], chunk] for part in rows]
            means[chunk] = np.concatenate(outcomes).mean(axis=0)
            if sum(len(part) > 0 for part in rows) > 1:
                learner = learner or (
                    StackLearner(parts) if model is None else CustomLearner(parts, model)
                )
                groups.append(_fit_group(learner, parts, outcomes, chunk))
            best.update(zip(chunk, _best_columns(parts, outcomes), strict=True))
    return Scorer(encoding, tuple(groups), means, tuple(map(best.get, range(len(means)))))


def _by_known_units(targets: Floats) -> Iterator[tuple[Mask, list[int]]]:
    """Targets known for the same units, which can share their regressions' cross-products."""
    alike: dict[bytes, list[int]] = {}
    for column, known in enumerate(np.isfinite(targets).T):
        if known.any():
            alike.setdefault(known.tobytes(), []).append(column)
    for pattern, columns in alike.items():
        yield np.frombuffer(pattern, dtype=np.bool_), columns


def _fit_group(
    learner: StackLearner | CustomLearner,
    parts: Sequence[Features],
    outcomes: Sequence[Floats],
    targets: list[int],
) -> _Group:
    whole = np.concatenate(outcomes)
    mean, low, high = whole.mean(axis=0), whole.min(axis=0), whole.max(axis=0)
    # The user's model may depend on the outcome's units, so only the built-in one is rescaled.
    scale = high - low if isinstance(learner, StackLearner) else np.ones(len(targets))
    models: Sequence[Stack | Custom] = learner.fit([part / scale for part in outcomes])
    at_low, at_high = np.sum(whole == low, axis=0), np.sum(whole == high, axis=0)
    pile = np.where(at_low + at_high == len(whole), 0, max(_PILE * len(whole), 1))
    bounds = np.where(at_low > pile, low, -np.inf), np.where(at_high > pile, high, np.inf)
    # A fold's own intercept is low exactly when that fold's outcomes are high, and a fitted theta
    # would exploit that. So the models are made to agree on average over the same units, and then
    # share one level, which tells nothing about any one unit.
    shared = Features(
        parts[0].encoding, np.concatenate([p.features[:_ROWS_TO_ALIGN] for p in parts])
    )
    offsets = np.array([-scale * model.predict(shared).mean(axis=0) for model in models])

    def aligned(fold: int) -> Floats:
        if not len(parts[fold]):  # the user's model may refuse to predict for no units
            return np.empty((0, len(targets)))
        predictions: Floats = models[fold].predict(parts[fold]) * scale + offsets[fold]
        return predictions

    level = _level(np.concatenate(for_each_fold(aligned, len(whole))), mean, bounds)
    return _Group(targets, models, scale, offsets + level, bounds)


def _level(predictions: Floats, mean: Floats, bounds: tuple[Floats, Floats]) -> Floats:
    """The shift after which the predictions, cut off at the bounds, average to the mean."""
    level: Floats = mean - predictions.mean(axis=0)
    for _ in range(6):
        level += mean - np.clip(predictions + level, *bounds).mean(axis=0)
    return level


def _best_columns(parts: Sequence[Features], outcomes: Sequence[Floats]) -> list[int | None]:
    columns = list(parts[0].encoding.numbers)
    whole = np.concatenate(outcomes)
    if not columns:
        return [None] * whole.shape[1]
    lines = np.concatenate([part.terms[:, 1 : 1 + len(columns)] for part in parts])
    lines -= lines.mean(axis=0)
    cross = lines.T @ ((whole - whole.mean(axis=0)) / np.ptp(whole, axis=0))
    return [columns[line] for line in best_line(cross, np.sum(lines**2, axis=0) + 1e-12)]
