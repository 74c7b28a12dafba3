"""The user's own scikit-learn model in place of the built-in one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.errors import InputError
from liftwise.learn.encoding import Features, Floats


@dataclass(frozen=True)
class Custom:
    """One fold's clone for each target; None where the target did not vary."""

    name: str
    clones: tuple[Any, ...]

    def predict(self, units: Features) -> Floats:
        matrix = _matrix(units)
        predictions = np.zeros((len(units), len(self.clones)))
        with _blamed(self.name, "predict"):
            for target, clone in enumerate(self.clones):
                if hasattr(clone, "predict_proba"):
                    predictions[:, target] = clone.predict_proba(matrix)[:, 1]
                elif clone is not None:
                    predictions[:, target] = np.ravel(clone.predict(matrix))
        if bad := np.count_nonzero(~np.isfinite(predictions).all(axis=1)):
            raise InputError(
                f"The model {self.name} predicted missing or infinite values for {bad:,} of "
                f"{len(units):,} units. Fix it, or leave `model` out to use the built-in one."
            )
        return predictions

    def methods(self, target: int) -> set[str]:
        return set() if self.clones[target] is None else {self.name}


class CustomLearner:
    """Fits a clone of the model for each fold and target."""

    def __init__(self, folds: Sequence[Features], model: Any) -> None:
        from sklearn.base import clone, is_classifier

        self.name = type(model).__name__
        self.matrices = [_matrix(fold) for fold in folds]
        with _blamed(self.name, "be copied as a scikit-learn estimator"):
            self.model = clone(model)
            self.classifies = is_classifier(model)
            unseeded = {
                name: 0
                for name, value in self.model.get_params().items()
                if name.split("__")[-1] == "random_state" and value is None
            }
            self.model.set_params(**unseeded)

    def fit(self, targets: Sequence[Floats]) -> list[Custom]:
        """From each fold's targets, the model for each fold, fitted on the other folds."""
        if self.classifies:
            targets = self._as_classes(targets)
        models = []
        for held in range(len(targets)):
            rest = [fold for fold in range(len(targets)) if fold != held]
            matrix = np.concatenate([self.matrices[fold] for fold in rest])
            outcomes = np.concatenate([targets[fold] for fold in rest])
            models.append(Custom(self.name, tuple(self._fit(matrix, y) for y in outcomes.T)))
        return models

    def _as_classes(self, targets: Sequence[Floats]) -> list[Floats]:
        """A share, such as a cluster's conversion rate, is drawn as a 1 with that chance."""
        whole = np.concatenate(targets)
        if not hasattr(self.model, "predict_proba") or whole.min() < 0 or whole.max() > 1:
            raise InputError(
                f"The model {self.name} is a classifier, which needs predict_proba and an outcome "
                "of 0 or 1. Pass a regressor."
            )
        rng = np.random.default_rng(0)
        return [(rng.random((len(shares), 1)) < shares).astype(float) for shares in targets]

    def _fit(self, matrix: Floats, outcome: Floats) -> Any:
        from sklearn.base import clone

        if np.ptp(outcome) == 0:
            return None
        model = clone(self.model)
        with _blamed(self.name, "be fitted"):
            model.fit(matrix.copy(), outcome.copy())  # an estimator may overwrite its input
        return model


def _matrix(units: Features) -> Floats:
    """Numeric features in their own units with the mean in each gap, then the 0/1 flags."""
    numbers = [
        np.where(np.isnan(units.codes[column]), number.centre, units.features[:, column])
        for column, number in units.encoding.numbers.items()
    ]
    return np.array([*numbers, *units.flags] or [np.zeros(len(units))], dtype=np.float64).T


@contextmanager
def _blamed(name: str, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"The model {name} could not {action}: {reason}. "
            "Pass a scikit-learn regressor, or leave `model` out to use the built-in one."
        ) from error
