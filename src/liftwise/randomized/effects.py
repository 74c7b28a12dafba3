"""Turns metrics' moments into effects, many at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwise import wording
from liftwise.randomized.cuped import Index
from liftwise.randomized.inference import Estimated, Inference, estimate, estimate_quantile
from liftwise.randomized.summary import Survey
from liftwise.results import Effect
from liftwise.stats.adjustment import correlation
from liftwise.stats.arrays import Array, finite
from liftwise.stats.bootstrap import studentised
from liftwise.stats.moments import Moments
from liftwise.stats.rules import Rule, Tabulated
from liftwise.tables.quantiles import Curves
from liftwise.tables.units import Measure

#: For one arm, the rules of the adjusted and of the unadjusted estimate.
RulePair = tuple[Rule | None, Rule | None]

_BATCH_CELLS = 50_000


@dataclass(frozen=True)
class Case:
    """A metric to read: over all units, in a segment, or on some days."""

    measure: Measure
    index: Index
    #: With the batch axes (arm, stratum).
    cells: Moments
    #: The segment's column and code, by which a quantile finds its curves.
    segment: tuple[str, int] = ("", 0)
    #: For the bootstrap, makes the moments of resamples, with a leading axis of draws.
    resample: Callable[[], Moments] | None = None


@dataclass(frozen=True)
class Found:
    """One effect for each arm but the control, and the estimates behind them."""

    effects: list[Effect]
    estimated: Estimated


@dataclass(frozen=True)
class Reader:
    survey: Survey
    inference: Inference
    curves: Mapping[tuple[str, str], Curves]

    def read(self, cases: Sequence[Case]) -> list[Found]:
        found: dict[int, Found] = {}
        alike: dict[tuple[int, bool], list[int]] = {}
        for place, case in enumerate(cases):
            if case.measure.metric.form == "quantile":
                found[place] = self._quantile(case)
            elif case.resample:
                found[place] = self._bootstrapped(case, case.resample())
            else:
                alike.setdefault((case.cells.order, case.index.is_pooled), []).append(place)
        size = max(1, _BATCH_CELLS // self.survey.counts.size)
        for places in alike.values():
            for batch in (places[start : start + size] for start in range(0, len(places), size)):
                found |= zip(batch, self._together([cases[each] for each in batch]), strict=True)
        return [found[place] for place in range(len(cases))]

    def _together(self, cases: Sequence[Case]) -> Iterator[Found]:
        cells = Moments.stack([case.cells for case in cases])
        levels = np.array([[self.survey.profile.level(case.measure)] for case in cases])
        batch, correlations = estimate(cells, levels, cases[0].index.is_pooled), correlation(cells)
        adjusted, plain = (
            Tabulated.of(self.inference.rule(batch.raw, each), each, self.inference.alpha)
            for each in (batch.adjusted, batch.raw.estimate)
        )
        for place, case in enumerate(cases):
            rules = [
                (adjusted[place, arm], plain[place, arm]) for arm in range(len(case.cells.n) - 1)
            ]
            yield self._found(case, batch[place], rules, correlations[place])

    def _quantile(self, case: Case) -> Found:
        column, code = case.segment
        by_arm = self.curves[case.measure.name, column]
        curves = [by_arm.get((code, arm)) for arm in range(len(case.cells.n))]
        estimated, rules = estimate_quantile(case.cells, curves, self.inference)
        return self._found(
            case, estimated, [(each, each) for each in rules], correlation(case.cells)
        )

    def _bootstrapped(self, case: Case, drawn: Moments) -> Found:
        level = self.survey.profile.level(case.measure)
        one, many = (estimate(cells, level, case.index.is_pooled) for cells in (case.cells, drawn))
        rules = [
            (
                studentised(one.adjusted[arm], many.adjusted[:, arm]),
                studentised(one.raw.estimate[arm], many.raw.estimate[:, arm]),
            )
            for arm in range(len(one.theta))
        ]
        return self._found(case, one, rules, correlation(case.cells))

    def _found(self, case: Case, found: Estimated, rules: Sequence[RulePair], rho: Array) -> Found:
        effects = [
            self._effect(case, arm, found[place], rules[place], finite(rho))
            for place, arm in enumerate(self.survey.units.arms[1:])
        ]
        if case.segment[0] or self.survey.profile.present(case.measure.numerator):
            present = case.cells.n.sum(-1)
            effects = list(map(_counting_unpaired, effects, present[0] + present[1:]))
        return Found(effects, found)

    def _effect(
        self, case: Case, arm: str, found: Estimated, rules: RulePair, rho: float | None
    ) -> Effect:
        raw, is_adjusted = found.raw, bool(found.theta != 0)
        unadjusted = self.inference.read(raw, raw.estimate, rules[1])
        reading = self.inference.read(raw, found.adjusted, rules[0]) if is_adjusted else unadjusted
        reduction = finite(found.variance_reduction) if reading.se else None
        n_control, n_treated = int(raw.control.n), int(raw.treated.n)
        details: dict[str, Any] = {"covariance": found.adjusted.cov[:2, :2].tolist()}
        if is_adjusted and reduction is not None:
            details |= {
                "theta": float(found.theta),
                "correlation": rho,
                "equivalent_units": round((n_control + n_treated) / (1 - reduction)),
            }
        return Effect(
            **vars(reading),
            metric=case.measure.name,
            arm=arm,
            method=(case.index if is_adjusted else Index()).method,
            n_control=n_control,
            n_treated=n_treated,
            variance_reduction=reduction,
            unadjusted=unadjusted,
            is_rate=case.measure.name in self.survey.rates,
            details=details,
        )


def _counting_unpaired(effect: Effect, present: float) -> Effect:
    """Missing values or a segment can leave a stratum with one arm, where the test had both."""
    alone = present - effect.n_control - effect.n_treated
    if not alone or effect.estimate is None:
        return effect
    note = f"Left out: {wording.counted(alone, 'unit')} in strata where the other arm has no value."
    return replace(effect, note=" ".join(filter(None, [effect.note, note])))


def with_adjusted_p(
    effects: Sequence[Effect], correct: Callable[[list[float]], Array]
) -> list[Effect]:
    """The effects, with their p-values corrected as one family."""
    adjusted = correct([np.nan if each.p_value is None else each.p_value for each in effects])
    return [replace(each, p_adjusted=finite(p)) for each, p in zip(effects, adjusted, strict=True)]
