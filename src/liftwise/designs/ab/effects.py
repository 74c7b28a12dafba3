"""Each metric's effects, overall and within segments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from liftwise.data.units.model import Measure
from liftwise.data.units.quantiles import Curves
from liftwise.designs.ab.infer import Estimated, Inference, estimate, estimate_quantile
from liftwise.designs.ab.prepare import Prepared
from liftwise.results import Effect, Reading
from liftwise.stats.adjustment import correlation
from liftwise.stats.arrays import Array, finite
from liftwise.stats.moments import Moments
from liftwise.stats.rules import Rule

#: For one arm, the rules of the adjusted and the unadjusted estimate; None is the usual rule.
RulePair = tuple[Rule | None, Rule | None]


@dataclass(frozen=True)
class Reader:
    """Turns a metric's moments into its effects."""

    prepared: Prepared
    inference: Inference
    curves: Mapping[tuple[str, str], Curves]

    def estimated(
        self, measure: Measure, cells: Moments, segment: str = "", code: int = 0
    ) -> tuple[Estimated, list[RulePair]]:
        survey, arms = self.prepared.survey, len(cells.n)
        if measure.metric.form == "quantile":
            curves = [self.curves[measure.name, segment].get((code, arm)) for arm in range(arms)]
            estimated, rules = estimate_quantile(cells, curves, self.inference)
            return estimated, [(rule, rule) for rule in rules]
        is_pooled = self.prepared.indexes[measure.name].is_pooled
        return estimate(cells, survey.profile.level(measure), is_pooled), [(None, None)] * (
            arms - 1
        )

    def effects(
        self, measure: Measure, cells: Moments, estimated: Estimated, rules: Sequence[RulePair]
    ) -> list[Effect]:
        """One effect for each arm but the control."""
        survey = self.prepared.survey
        rho, is_rate = finite(correlation(cells)), survey.is_rate(measure)
        return [
            replace(
                self._effect(measure, arm, estimated[place], rules[place], rho), is_rate=is_rate
            )
            for place, arm in enumerate(survey.units.arms[1:])
        ]

    def _effect(
        self, measure: Measure, arm: str, found: Estimated, rules: RulePair, rho: float | None
    ) -> Effect:
        raw, is_adjusted = found.raw, bool(found.theta != 0)
        unadjusted = self.inference.read(raw, raw.estimate, rules[1])
        reading = self.inference.read(raw, found.adjusted, rules[0]) if is_adjusted else unadjusted
        reduction = finite(found.variance_reduction) if reading.se else None
        n_control, n_treated = int(raw.control.n), int(raw.treated.n)
        details: dict[str, Any] = {"covariance": found.adjusted.cov[:2, :2]}
        if is_adjusted and reduction is not None:
            details |= {
                "theta": float(found.theta),
                "correlation": rho,
                "equivalent_units": round((n_control + n_treated) / (1 - reduction)),
            }
        return Effect(
            **{entry.name: getattr(reading, entry.name) for entry in fields(Reading)},
            metric=measure.name,
            arm=arm,
            method=self.prepared.indexes[measure.name].method if is_adjusted else "no adjustment",
            n_control=n_control,
            n_treated=n_treated,
            variance_reduction=reduction,
            unadjusted=unadjusted,
            details=details,
        )

    def plain_cuped(self, measure: Measure) -> list[dict[str, Any]] | None:
        """Beside CUPAC: what CUPED on the best single covariate gives for each arm."""
        index = self.prepared.plain.get(measure.name)
        if index is None or measure.metric.form == "quantile":
            return None
        survey = self.prepared.survey
        cells = survey.cells(self.prepared.block(measure, index))
        found = estimate(cells, survey.profile.level(measure), is_pooled=True)
        return [
            {
                **vars(self.inference.read(each.raw, each.adjusted)),
                "method": index.method,
                "variance_reduction": finite(each.variance_reduction),
            }
            for each in (found[arm] for arm in range(len(found.theta)))
        ]


def with_adjusted_p(
    effects: Sequence[Effect], correct: Callable[[list[float]], Array]
) -> list[Effect]:
    """The effects, with their p-values corrected as one family."""
    adjusted = correct([np.nan if each.p_value is None else each.p_value for each in effects])
    return [replace(each, p_adjusted=finite(p)) for each, p in zip(effects, adjusted, strict=True)]
