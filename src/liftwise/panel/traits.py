"""From what a panel says of its units, to the traits that the estimators condition on."""

from collections.abc import Mapping

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel.estimators.rollout import Rollout, early_mean
from liftwise.panel.estimators.traits import Traits, indicators, numbered
from liftwise.results import Check
from liftwise.specs.did import DidSpec
from liftwise.stats.arrays import Array, divide
from liftwise.tables.panel.attributes import Attributes

#: Controls beyond those that the regression on the covariates uses up.
_SPARE_CONTROLS = 3
_MOST_REGRESSORS = 200


def traits_of(attributes: Attributes, launch: Array) -> Traits:
    """A unit that lacks a trait gets an arbitrary one, and `unusable` names it."""
    columns = [_standardised(values) for values in _numbers(attributes, launch).values()]
    columns += [indicators(_codes(labels)) for labels in attributes.categories.values()]
    strata = [_codes(labels) for labels in attributes.strata.values()]
    return Traits(
        covariates=np.column_stack(columns) if columns else None,
        strata=numbered(*strata) if strata else None,
        clusters=None if attributes.clusters is None else _codes(attributes.clusters),
    )


def lacking(attributes: Attributes, launch: Array, spec: DidSpec) -> dict[str, Array]:
    """Which units lack each trait, by the words that say so."""
    labels = {**attributes.categories, **attributes.strata}
    if spec.cluster and attributes.clusters is not None:
        labels[spec.cluster] = attributes.clusters
    blanks = {f"without a {wording.quoted(name)}": own == "" for name, own in labels.items()}
    return blanks | {
        f"without a value of {name} before launch": np.isnan(values)
        for name, values in _numbers(attributes, launch).items()
    }


def unmatched(rollout: Rollout, categories: Mapping[str, Array]) -> dict[str, Array]:
    """The units that their stratum or category has nothing to compare with, by the reason."""
    launch, reasons = rollout.launch, {}
    serving = ~rollout.treated if rollout.never_only else np.ones(len(launch), bool)

    def has_control(codes: Array) -> Array:
        latest = np.zeros(codes.max() + 1, int)
        np.maximum.at(latest, codes[serving], launch[serving])
        return np.asarray(latest[codes] > launch)

    def is_control(codes: Array) -> Array:
        earliest = np.full(codes.max() + 1, rollout.periods)
        np.minimum.at(earliest, codes, launch)
        return np.asarray(serving & (earliest[codes] < launch))

    if (strata := rollout.traits.strata) is not None:
        alone = ~has_control(strata) & ~is_control(strata)
        reasons["whose stratum has no control"] = alone & rollout.treated
        reasons["whose stratum has no treated unit"] = alone & ~rollout.treated
    for name, codes in ((name, _codes(labels)) for name, labels in categories.items()):
        alone = rollout.treated & ~has_control(codes) & ~is_control(codes)
        reasons[f"that share their {wording.quoted(name)} with no control"] = alone
    return reasons


def require_enough(rollout: Rollout) -> None:
    traits, controls = rollout.traits, ~rollout.treated
    if traits.clusters is not None and len(np.unique(traits.clusters)) < 2:
        raise InputError("All units are in one `cluster`, so its noise cannot be measured.")
    if traits.covariates is None:
        return
    count = traits.covariates.shape[1] + 1
    count += 0 if traits.strata is None else len(np.unique(traits.strata)) - 1
    if count > _MOST_REGRESSORS or controls.sum() < count + _SPARE_CONTROLS:
        what = "`covariates`" if traits.strata is None else "`covariates` and `strata` together"
        raise InputError(
            f"{what} take {wording.counted(count, 'coefficient')}. There may be at most "
            f"{_MOST_REGRESSORS}, and {_SPARE_CONTROLS} more controls are needed than "
            f"coefficients; {controls.sum():,} are never treated. Give fewer."
        )


def overlap(rollout: Rollout, attributes: Attributes) -> list[Check]:
    """Whether controls bracket the treated on each numeric covariate, or a line must reach them."""
    covariates, treated = rollout.traits.covariates, rollout.treated
    if covariates is None or not attributes.numbers:
        return []
    numbers = covariates[:, : len(attributes.numbers)]
    middle = np.average(numbers[treated], axis=0, weights=rollout.mass[treated])
    low, high = numbers[~treated].min(axis=0), numbers[~treated].max(axis=0)
    beyond = (middle < low - 1e-9) | (middle > high + 1e-9)
    if names := [name for name, is_out in zip(attributes.numbers, beyond, strict=True) if is_out]:
        message = (
            f"The treated units' average {wording.joined(names)} lies beyond that of every "
            "control, so the adjustment rests on a straight line that no control can confirm."
        )
        return [Check("overlap", "warn", message)]
    message = "On each numeric covariate, there are controls on both sides of the treated average."
    return [Check("overlap", "pass", message)]


def _numbers(attributes: Attributes, launch: Array) -> dict[str, Array]:
    """A covariate that changes is read before launch, where the treatment cannot have moved it."""
    numbers = {}
    for name, values in attributes.numbers.items():
        lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        is_constant = not (lowest < highest).any()
        numbers[name] = lowest if is_constant else early_mean(values, launch)
    return numbers


def _standardised(values: Array) -> Array:
    known = values[~np.isnan(values)]
    if not len(known) or np.ptp(known) <= 1e-12 * np.abs(known).max():
        return np.zeros(len(values))
    return np.nan_to_num(divide(values - known.mean(), known.std()))


def _codes(labels: Array) -> Array:
    return np.unique(labels.astype(str), return_inverse=True)[1]
