"""The part of a panel that is analysed, as the rollouts that the estimators take."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel.estimators.backtested import sharpest
from liftwise.panel.estimators.conditional import given_traits
from liftwise.panel.estimators.protocol import Estimator, Method
from liftwise.panel.estimators.rollout import Rollout, early_mean
from liftwise.panel.estimators.scale import is_signed
from liftwise.panel.estimators.synthetic import donors_of, synthesize
from liftwise.panel.estimators.traits import Traits
from liftwise.panel.launches import Launches
from liftwise.specs.did import DidSpec
from liftwise.stats.arrays import Array
from liftwise.tables.panel import Panel
from liftwise.tables.panel.cells import Series

_MOST_SYNTHETIC_UNITS = 10_000


@dataclass(frozen=True)
class Sample:
    panel: Panel
    launches: Launches
    spec: DidSpec
    #: Of all the panel's units.
    traits: Traits
    #: Which of the panel's series is measured, and in which treatment cell.
    place: int = 0
    arm: str = "treated"

    @property
    def series(self) -> Series:
        return self.panel.series[self.place]

    def rollout(self) -> Rollout:
        return self._shaped(weighted_rollout(self.panel, self.launches.period, self.place))

    def denominators(self) -> Rollout | None:
        sizes = self.series.denominators
        if sizes is None:
            return None
        return self._shaped(Rollout(sizes, self.launches.period, np.ones(len(sizes))))

    def narrowed(self, kept: Array, periods: int) -> "Sample":
        units = self.launches.units.copy()
        units[units] = kept
        return replace(self, launches=replace(self.launches, units=units, periods=periods))

    def record_fates(self, asked: Launches) -> None:
        """Fill the ledger. `asked` is what the options chose, before it was narrowed."""
        used, fates = self.launches, self.panel.fates
        periods = np.arange(len(self.panel.timeline.labels))
        fates = fates.without_units("were of units not named as controls", ~asked.units)
        fates = fates.without_units("were of units that could not be compared", ~used.units)
        fates = fates.without_periods("came after the campaign had ended", asked.periods)
        fates = fates.without_periods("fell in periods when every unit was treated", used.periods)
        if used.midway.any():
            partly = used.midway[:, None] & (periods == used.period[:, None])
            fates = fates.without("fell in a period that was only partly treated", partly)
        fates.record()

    @property
    def names(self) -> Array:
        return self.panel.roster.names[self.launches.units]

    def _shaped(self, rollout: Rollout) -> Rollout:
        return self.launches.apply(with_controls(replace(rollout, traits=self.traits), self.spec))


def with_controls(rollout: Rollout, spec: DidSpec) -> Rollout:
    """The rollout with the controls and the baseline that were asked for."""
    never_only = spec.controls in ("never", "synthetic") or bool(spec.control_units)
    return replace(rollout, from_last=spec.baseline == "last", never_only=never_only)


def weighted_rollout(panel: Panel, launch: Array, place: int = 0) -> Rollout:
    """A metric under these launch periods, weighted by `weights` or else by its denominator.

    Weights come from before launch, so that the change cannot move them.
    """
    series = panel.series[place]
    sizes = series.denominators if panel.weights is None else panel.weights
    weights = np.ones(len(launch)) if sizes is None else np.nan_to_num(early_mean(sizes, launch))
    return Rollout(series.values, launch, weights)


def choose_method(spec: DidSpec, rollout: Rollout, *, is_ratio: bool) -> Method:
    if spec.scale == "proportional" and is_signed(rollout):
        count = int((rollout.values < 0).sum())
        raise InputError(
            f"The metric is below zero in {wording.counted(count, 'cell')}, so `scale` cannot be "
            "proportional. Use level."
        )
    scale = "level" if is_ratio and spec.scale == "auto" else spec.scale
    return Method(scale, spec.inference, spec.draws, spec.seed)


def choose_estimator(spec: DidSpec, rollout: Rollout) -> Estimator:
    if spec.controls == "synthetic":
        _require_donors(rollout)
        return synthesize
    return sharpest if spec.is_backtested else given_traits


def _require_donors(rollout: Rollout) -> None:
    treated, donors = int(rollout.treated.sum()), len(donors_of(rollout))
    if donors <= treated:
        seen = "" if rollout.balanced else " that were seen in most periods"
        raise InputError(
            f"Synthetic `controls` need more untreated units than treated ones, to draw placebos "
            f"from; there are {donors:,}{seen} and {treated:,}."
        )
    if len(rollout.launch) > _MOST_SYNTHETIC_UNITS:
        raise InputError(
            f"Synthetic `controls` take at most {_MOST_SYNTHETIC_UNITS:,} units, and there are "
            f"{len(rollout.launch):,}. Name fewer in `control_units`."
        )
