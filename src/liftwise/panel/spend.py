"""What a campaign added to spend, and what that bought."""

import math
from dataclasses import dataclass, replace

import numpy as np

from liftwise.panel.estimators.blend import against_blend, filled_paths
from liftwise.panel.estimators.comparisons import Summaries
from liftwise.panel.estimators.conditional import Conditional, given_traits
from liftwise.panel.estimators.inference import Measurement
from liftwise.panel.estimators.protocol import Fit
from liftwise.panel.estimators.rollout import Rollout
from liftwise.panel.estimators.scale import choose_scale
from liftwise.panel.estimators.traits import Traits, totals_by
from liftwise.results.did import AddedSpend, Ratio
from liftwise.stats.arrays import Array, divide
from liftwise.stats.estimate import Estimate
from liftwise.stats.fieller import fieller_set
from liftwise.stats.rules import Student

_ANY = ((-math.inf, math.inf),)


@dataclass(frozen=True)
class Spent:
    """The added spend, and how its error goes with that of the outcome."""

    amount: float
    se: float = 0.0
    df: float = math.inf
    correlation: float = 0.0

    def reach(self, alpha: float) -> float:
        return self.se * float(Student(self.df).multiplier(alpha))

    def stated(self, alpha: float) -> AddedSpend:
        reach = self.reach(alpha)
        return AddedSpend(self.amount, (self.amount - reach, self.amount + reach))


def added_spend(fit: Fit, spend: Array) -> Spent:
    """The treated units' spend beyond what they would have spent, in the outcome's own cells."""
    outcome = fit.comparisons.rollout
    spend = np.where(np.isnan(outcome.values), np.nan, spend)
    live = outcome.live & ~np.isnan(spend)
    if not np.nansum(np.abs(spend[~outcome.live])):
        return Spent(float(spend.sum(where=live)))
    costs = _as_rollout(outcome, spend)
    cells = float(costs.weights @ live.sum(axis=1))
    if fit.unit_weights is None or _is_always_on(outcome, spend):
        compared = given_traits(costs).comparisons
    else:  # an earlier campaign must count in the spend's baseline as far as in the outcome's
        compared = against_blend(costs, filled_paths(costs), fit.unit_weights, fit.period_weights)
    amount = float(Summaries(compared).effects[0]) * cells

    # What was spent is known, however unevenly. Only what would have been spent is in doubt, and
    # the controls show by how much.
    (ours, exposure), (theirs, _) = _surprises(costs), _surprises(outcome)
    df = max(len(ours) - 1, 1)
    se = math.sqrt(ours @ ours / df * exposure) * cells
    correlation = divide(ours @ theirs, np.linalg.norm(ours) * np.linalg.norm(theirs), 0.0)
    return Spent(amount, se, df, float(correlation))


def _as_rollout(outcome: Rollout, spend: Array) -> Rollout:
    """Steady spend moves by percentages if the outcome does; bursts, by each unit's size."""
    costs = replace(outcome, values=spend, weights=np.ones(len(spend)), proportional=False)
    if _is_always_on(outcome, spend):
        return replace(costs, proportional=outcome.proportional or choose_scale(costs)[0])
    return replace(costs, values=spend / outcome.mass[:, None], weights=outcome.mass)


def _is_always_on(outcome: Rollout, spend: Array) -> bool:
    """Whether both sides spent in most of the periods before launch."""
    before, treated = spend[:, : outcome.starts[0]] > 0, outcome.treated
    return all(before[side].any(axis=0).mean() > 0.5 for side in (treated, ~treated))


def _surprises(rollout: Rollout) -> tuple[Array, float]:
    """Each untreated cluster's unexpected change, and the effect's variance over theirs.

    A cluster's variance is taken to fall as the root of its size, halfway between noise that
    averages out and shocks that do not.
    """
    clusters = rollout.traits.clusters
    clusters = np.arange(len(rollout.launch)) if clusters is None else clusters
    fit = Conditional(replace(rollout, traits=Traits()))
    overall = Summaries(fit.comparisons)
    treated, control = (
        divide(fit.loads(overall, treated=side), overall.weight, 0.0) for side in (True, False)
    )
    never = ~rollout.treated[:, None]
    columns = [treated, control, fit.influences(overall) * never, control * never]
    size, seen = np.bincount(clusters, rollout.mass), np.bincount(clusters, never[:, 0]) > 0
    treated, control, influence, load = totals_by(clusters, np.hstack(columns)).T
    surprises = divide(influence, load, otherwise=0.0) * size**0.25
    return surprises[seen], float(divide(treated**2 + control**2, np.sqrt(size), 0.0).sum())


def return_on_spend(fit: Measurement, cells: float, spent: Spent, alpha: float) -> Ratio | None:
    """Fieller's set for the added outcome over the added spend. `cells` makes the effect a total.

    It holds zero exactly when the effect's own interval does.
    """
    if not spent.amount:
        return None
    sign, total = math.copysign(1, spent.amount), float(fit.estimate.effect) * cells
    estimate, se = total / spent.amount, float(fit.estimate.se) * cells
    if not se > 0:
        return Ratio(estimate, None)
    low, high = sorted(sign * float(limit) for limit in fit.rule.critical(alpha))
    if spent.reach(alpha) >= abs(spent.amount) or math.isinf(high - low):
        return Ratio(estimate, _ANY)
    spend_se = spent.reach(alpha) / max(-low, high)  # so that the same limits serve for both
    both = Estimate.of(
        sign * total,
        abs(spent.amount),
        variance=se**2,
        baseline_variance=spend_se**2,
        covariance=spent.correlation * se * spend_se,
    )
    return Ratio(estimate, fieller_set(both, (low, high)))


def cost_per_added(returned: Ratio | None) -> Ratio | None:
    """The inverse of the return, where that is above zero. None if it cannot be."""
    if returned is None:
        return None
    estimate = 1 / returned.estimate if returned.estimate and returned.estimate > 0 else None
    costs = tuple(
        (1 / high, 1 / low if low > 0 else math.inf) for low, high in returned.set or () if high > 0
    )
    return Ratio(estimate, costs or None)
