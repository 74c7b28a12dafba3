"""Difference-in-differences among units that are alike, and with errors for clusters of units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftwise.panel.estimators.clustered import clustered_errors
from liftwise.panel.estimators.comparisons import Comparisons, Side, Summaries
from liftwise.panel.estimators.differences import differences
from liftwise.panel.estimators.matching import DoublyRobust, Match, Pool, Stratified
from liftwise.panel.estimators.protocol import Errors, Estimator, Fit, Method
from liftwise.panel.estimators.rollout import Rollout
from liftwise.stats.arrays import Array, divide

#: Units x stretches.
_MOST_KEPT = 5_000_000


@dataclass(frozen=True)
class Stretch:
    """Periods in which a cohort and its controls stay the same units."""

    cohort: int
    periods: slice
    units: Array
    pool: Pool
    baselines: Array
    match: Match


@dataclass(frozen=True)
class Conditional:
    rollout: Rollout
    unit_weights = None

    @property
    def name(self) -> str:
        traits = self.rollout.traits
        kinds = {
            "staggered ": len(self.rollout.starts) > 1,
            "doubly robust ": traits.covariates is not None,
            "stratified ": traits.covariates is None and traits.strata is not None,
        }
        return "".join(filter(kinds.get, kinds)) + "difference-in-differences"

    @property
    def estimator(self) -> Estimator:
        return given_traits

    @property
    def period_weights(self) -> Array:
        return self.rollout.base_periods

    @cached_property
    def comparisons(self) -> Comparisons:
        """The controls' totals are scaled to the treated units that they stand for."""
        rollout = self.rollout
        treated, control = np.zeros((2, 4, len(rollout.starts), rollout.periods))
        for stretch in self._stretches():
            values, loads = self._values(stretch), stretch.match.loads
            own = loads * stretch.pool.treated
            for side, weights in ((treated, own), (control, own - loads)):
                weight, now, before, squared = side[:, stretch.cohort, stretch.periods]
                weight[:], now[:] = weights.sum(), values @ weights
                before[:], squared[:] = weights @ stretch.baselines, weights @ weights
        return Comparisons(rollout, Side(*treated), Side(*control))

    def errors(self, summaries: Summaries, method: Method) -> Errors:
        return clustered_errors(self, summaries, method)

    def influences(self, summaries: Summaries) -> Array:
        """Units x columns: each unit's share of the estimates' errors."""
        rollout, valid = self.rollout, self.comparisons.valid
        totals = np.zeros((len(rollout.launch), summaries.count), order="F")
        for stretch in self._counted(summaries):
            if not valid[stretch.cohort, stretch.periods.start]:
                continue
            own = stretch.match.shares(self._values(stretch) - stretch.baselines)
            shares = np.zeros((len(own), len(totals)))
            for row, period in zip(shares, own, strict=True):
                row[stretch.units] = period
            summaries.add(totals, stretch.cohort, shares.T, stretch.periods.start)
        totals -= self.loads(summaries, treated=True) * divide(
            summaries.effects, summaries.exposure, otherwise=0.0
        )
        return np.asarray(totals * divide(1.0, summaries.weight, otherwise=0.0))

    def loads(self, summaries: Summaries, *, treated: bool, matched: bool = True) -> Array:
        """Units x columns: how far each column leans on each unit, as treated or as a control.

        Unless `matched`, the controls count by their size alone.
        """
        totals = np.zeros((len(self.rollout.launch), summaries.count), order="F")
        for stretch in self._counted(summaries):
            pool, counts = stretch.pool, np.zeros(summaries.count)
            valid = self.comparisons.valid[stretch.cohort, stretch.periods]
            summaries.add(counts, stretch.cohort, valid.astype(float), stretch.periods.start)
            side = np.flatnonzero(pool.treated == treated)
            loads = (stretch.match.loads * pool.exposure)[side]
            if not (matched or treated):
                loads = divide(loads.sum() * pool.mass[side], pool.mass[side].sum(), otherwise=0.0)
            on_each = np.zeros(len(totals))
            on_each[stretch.units[side]] = loads
            for column in np.flatnonzero(counts):
                totals[:, column] += counts[column] * on_each
        return totals

    def _values(self, stretch: Stretch) -> Array:
        return np.asarray(self._by_period[stretch.periods].take(stretch.units, axis=1))

    @cached_property
    def _by_period(self) -> Array:
        """Periods x units, since arithmetic is quickest along the long side."""
        return np.ascontiguousarray(self.rollout.values.T)

    def _counted(self, summaries: Summaries) -> Iterator[Stretch]:
        for stretch in self._stretches():
            if summaries.detailed or stretch.periods.stop > self.rollout.starts[stretch.cohort]:
                yield stretch

    def _stretches(self) -> Iterator[Stretch]:
        """With gaps nearly every period has its own, and they may be too many to keep."""
        return iter(self._kept) if self._kept is not None else _stretches(self.rollout)

    @cached_property
    def _kept(self) -> list[Stretch] | None:
        rollout = self.rollout
        cohorts = len(rollout.starts)
        most = cohorts * (cohorts if rollout.balanced else rollout.periods) * len(rollout.launch)
        return list(_stretches(rollout)) if most <= _MOST_KEPT else None


def given_traits(rollout: Rollout) -> Fit:
    """Plain difference-in-differences, unless the units have covariates, strata or clusters."""
    return Conditional(rollout) if rollout.traits else differences(rollout)


def _stretches(rollout: Rollout) -> Iterator[Stretch]:
    traits, bases = rollout.traits, rollout.baselines(rollout.values)
    strata = traits.strata if traits.covariates is None else None
    x = traits.regressors(len(bases)).T.copy() if strata is None else np.empty(0)
    until = np.array([rollout.serves_until(group) for group in range(len(rollout.starts) + 1)])
    seen, serving = ~np.isnan(rollout.values.T.copy()), np.arange(rollout.periods)[:, None] < until
    groups = np.arange(len(until))
    for cohort, base in enumerate(bases.T.copy()):
        taking_part = (groups == cohort) | ((groups > cohort) & serving)
        usable = taking_part.take(rollout.group, axis=1) & seen & ~np.isnan(base)
        edges = 1 + np.flatnonzero((usable[1:] != usable[:-1]).any(axis=1))
        for first, stop in zip([0, *edges], [*edges, rollout.periods], strict=True):
            units = np.flatnonzero(usable[first])
            treated = rollout.group[units] == cohort
            if treated.all() or not treated.any():
                continue
            exposure = base[units] if rollout.proportional else np.ones(len(units))
            pool = Pool(treated, rollout.weights[units], exposure)
            match: Match = (
                DoublyRobust(pool, x.take(units, axis=1))
                if strata is None
                else Stratified(pool, strata[units])
            )
            yield Stretch(cohort, slice(first, stop), units, pool, base[units], match)
