"""A switchback's effects, read and corrected for the number of arms as those of `ab` are."""

from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.randomized.family import together
from liftwise.randomized.switchbacks.carryover import Horizon, plain_rule, total
from liftwise.randomized.switchbacks.model import Model
from liftwise.randomized.switchbacks.terms import Term
from liftwise.results import Reading
from liftwise.results.switchback import BuildUp, SwitchbackEffect
from liftwise.stats.arrays import Array, divide, finite
from liftwise.stats.dunnett import Dunnett, Family
from liftwise.stats.estimate import Estimate
from liftwise.stats.reading import read
from liftwise.stats.rules import Rule
from liftwise.tables.blocks import Outcome


def reading(estimate: Estimate, rule: Rule, alpha: float) -> Reading:
    if np.isnan(estimate.effect):
        return Reading(note="The blocks with a value are too few to tell the arms apart.")
    return read(estimate, rule, alpha)


def _plain(estimate: Estimate, alpha: float) -> Reading:
    return reading(estimate, plain_rule(estimate), alpha)


def family(sizes: Array) -> Family:
    """`sizes` are the blocks of the control, and of each arm that is compared with it."""
    return Dunnett(sizes[1:] / (sizes[0] + sizes[1:]))


def effects_of(
    model: Model, horizon: Horizon, outcome: Outcome, arms: Sequence[str], alpha: float
) -> list[SwitchbackEffect]:
    """One for each of the arms but the first."""
    series, schedule = model.series, model.schedule
    sizes = np.bincount(schedule.arm[series.is_known], minlength=len(arms))
    bare = Model(series, schedule, (Term("", np.zeros_like(schedule.arm)),))
    estimates = [horizon.staying_on(model, arm) for arm in range(1, len(arms))]
    lags = f" on {wording.counted(horizon.lags, 'lag')}" if horizon.lags else ""
    effects = []
    for arm, (estimate, rule) in enumerate(estimates, 1):
        unadjusted = total(bare, arm, horizon.lags)
        effect = SwitchbackEffect(
            **vars(reading(estimate, rule, alpha)),
            metric=outcome.metric.name,
            arm=arms[arm],
            method=f"block regression{lags}",
            n_control=int(sizes[0]),
            n_treated=int(sizes[arm]),
            variance_reduction=finite(1 - divide(estimate.se, unadjusted.se) ** 2),
            unadjusted=_plain(unadjusted, alpha),
            is_rate=outcome.is_rate,
            lags=horizon.lags,
            far_lags=horizon.far_lags,
            immediate=_plain(total(model, arm, 0), alpha),
            adjusted_for=tuple(term.name for term in model.terms if term.name),
            autocorrelation=model.rho,
        )
        effects.append(effect)
    return together(
        effects,
        lambda places: family(sizes[[0, *np.add(places, 1)]]),
        lambda place, level: reading(*estimates[place], level),
        alpha,
    )


def build_up(model: Model, horizon: Horizon, arms: Sequence[str], alpha: float) -> list[BuildUp]:
    return [
        BuildUp(arms[arm], lag + 1, so_far.estimate, so_far.ci)
        for arm in range(1, len(arms))
        for lag in range(horizon.far_lags + 1)
        for so_far in [_plain(total(model, arm, horizon.far_lags, lag), alpha)]
    ]
