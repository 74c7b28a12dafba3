"""What the estimators that weigh their controls share: filled gaps, and the blend as a control."""

from dataclasses import replace

import numpy as np

from liftwise.panel.estimators.comparisons import Comparisons, compare
from liftwise.panel.estimators.noise import carried_forward
from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.arrays import Array

#: A control that lacks more of its periods than this, before or after a launch, gets no weight.
MOST_GAPS = 0.25


def gap_share(rollout: Rollout) -> Array:
    """The share of each unit's periods that it lacks, before or after the first launch."""
    before, after = np.split(np.isnan(rollout.values), rollout.starts[:1], axis=1)
    return np.asarray(np.maximum(before.mean(axis=1), after.mean(axis=1)))


def filled_paths(rollout: Rollout) -> Array:
    """Units x periods on the unit-free scale. In a gap, a unit keeps its distance from the rest.

    Nothing is carried over a unit's launch, which would hide a part of the effect.
    """
    paths = rollout.values / rollout.unit_scale[:, None]
    if rollout.balanced:
        return paths
    common = replace(rollout, values=paths, weights=rollout.mass, proportional=False).trend
    own = paths - common
    for members, start in zip(
        rollout.members, [*rollout.starts, rollout.launch.min()], strict=True
    ):
        for side in (slice(start), slice(start, None)):
            own[members, side] = carried_forward(own[members, side])
    return np.where(np.isnan(paths), carried_forward(own) + common, paths)


def against_blend(rollout: Rollout, paths: Array, units: Array, periods: Array) -> Comparisons:
    """Each cohort against its blend of controls, from its blend of earlier periods.

    The weights are cohorts x units and cohorts x periods. Every blend sums to one.
    """
    values = paths * rollout.unit_scale[:, None]
    compared = compare(replace(rollout, values=values, never_only=True))

    def rebased(total: Array) -> Array:
        return np.asarray((total * periods).sum(axis=1, keepdims=True) * np.ones_like(total))

    treated = replace(compared.treated, before=rebased(compared.treated.now))
    blend = units @ paths
    if rollout.proportional:  # at the treated units' own level, so the gap is linear in the paths
        size = np.bincount(rollout.group, rollout.mass)[:-1, None]
        blend = (treated.before + size * (blend - rebased(blend))) / treated.weight
    blend = blend * compared.control.weight
    control = replace(compared.control, now=blend, before=rebased(blend))
    return Comparisons(replace(rollout, never_only=True), treated, control)
