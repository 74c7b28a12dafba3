"""Each cohort against its clean controls in each period, and the averages of those effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.arrays import Array, divide


@dataclass(frozen=True)
class Side:
    """Weighted totals, cohorts x periods, over the units seen both then and at baseline."""

    weight: Array
    now: Array
    before: Array
    squared_weight: Array


@dataclass(frozen=True)
class Comparisons:
    rollout: Rollout
    treated: Side
    control: Side

    def exposure(self, side: Side) -> Array:
        """What the common movement multiplies: the baseline if proportional, else one."""
        return side.before if self.rollout.proportional else side.weight

    @cached_property
    def movement(self) -> Array:
        """The controls' change since baseline: an amount, or a share of the baseline."""
        change = self.control.now - self.control.before
        return divide(change, self.exposure(self.control), otherwise=0.0)

    @cached_property
    def valid(self) -> Array:
        both = (self.treated.weight > 0) & (self.exposure(self.control) > 0)
        return np.asarray(both & (both & self.rollout.after).any(axis=1, keepdims=True))

    @cached_property
    def weight(self) -> Array:
        return np.asarray(self.treated.weight * self.valid)

    @cached_property
    def effect(self) -> Array:
        expected = self.treated.before + self.movement * self.exposure(self.treated)
        effect = divide(self.treated.now - expected, self.treated.weight, otherwise=0.0)
        return np.asarray(effect * (self.valid & (np.abs(effect) > self.rollout.rounding)))

    def mean(self, side: Side, total: Array) -> Array:
        return divide(total, side.weight, otherwise=0.0)


def compare(rollout: Rollout) -> Comparisons:
    treated, control = np.zeros((2, 4, len(rollout.starts), rollout.periods))
    for group, units in rollout.blocks():
        values = rollout.values[units]
        base = rollout.baselines(values)[:, : group + 1]
        weights = (~np.isnan(base) * rollout.weights[units, None]).T
        seen = ~np.isnan(values)
        present = seen.astype(float)
        totals = np.stack(
            [
                weights @ present,
                weights @ np.where(seen, values, 0),
                np.where(weights > 0, weights * base.T, 0) @ present,
                weights**2 @ present,
            ]
        )
        until = rollout.serves_until(group)
        control[:, :group, :until] += totals[:, :group, :until]
        if group < len(rollout.starts):
            treated[:, group] += totals[:, group]
    return Comparisons(rollout, Side(*treated), Side(*control))


@dataclass(frozen=True)
class Summaries:
    """Averages of the cohort-period effects, as columns.

    The first is the overall effect. With `detailed`, one for each cohort follows, and then one
    for each time since launch.
    """

    comparisons: Comparisons
    detailed: bool = False

    @property
    def starts(self) -> Array:
        return self.comparisons.rollout.starts

    @property
    def cohorts(self) -> slice:
        return slice(1, 1 + len(self.starts))

    @property
    def events(self) -> slice:
        return slice(1 + len(self.starts), None)

    @cached_property
    def event_times(self) -> Array:
        return np.arange(-self.starts[-1], self.comparisons.rollout.periods - self.starts[0])

    @property
    def count(self) -> int:
        return 1 + len(self.starts) + len(self.event_times) if self.detailed else 1

    def add(self, totals: Array, cohort: int, terms: Array, first: int = 0) -> None:
        """Add a cohort's terms, for the periods from `first` on, to the columns they belong to."""
        start = self.starts[cohort]
        live = terms[..., max(start - first, 0) :]
        since_launch = live @ np.ones(live.shape[-1])
        totals[..., 0] += since_launch
        if self.detailed:
            totals[..., 1 + cohort] += since_launch
            column = self.events.start + self.starts[-1] - start + first
            totals[..., column : column + terms.shape[-1]] += terms

    def total(self, terms: Array) -> Array:
        """Column totals of terms whose last axes are cohorts x periods."""
        totals = np.zeros((*terms.shape[:-2], self.count))
        for cohort in range(len(self.starts)):
            self.add(totals, cohort, terms[..., cohort, :])
        return totals

    @cached_property
    def weight(self) -> Array:
        return self.total(self.comparisons.weight)

    def average(self, terms: Array) -> Array:
        """Averages by cohort size; zero for a column that has no comparison."""
        return divide(self.total(terms * self.comparisons.weight), self.weight, otherwise=0.0)

    @cached_property
    def effects(self) -> Array:
        return self.average(self.comparisons.effect)

    @cached_property
    def exposure(self) -> Array:
        """An effect in the metric's units, over the same effect on the unit-free scale."""
        compared = self.comparisons
        return self.average(compared.mean(compared.treated, compared.exposure(compared.treated)))

    @property
    def observed(self) -> Array:
        """The treated units' actual level."""
        compared = self.comparisons
        return self.average(compared.mean(compared.treated, compared.treated.now))
