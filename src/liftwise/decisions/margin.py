"""The check that a relative margin has a baseline to be a share of."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.decisions.verdict import Goals
from liftwise.results import Check, Status
from liftwise.results.ab import AbEffect
from liftwise.stats.distributions import normal_quantile


def margin_baseline(effects: Sequence[AbEffect], goals: Goals, *, is_early: bool) -> list[Check]:
    """While a monitored test `is_early`, more units may yet give it one."""
    if not isinstance(goals.margin, float):
        return []
    z = normal_quantile(goals.alpha / 2)
    if not any(
        effect.baseline**2 <= z**2 * effect.covariance[1][1]
        for effect in effects
        if effect.metric == goals.primary and effect.baseline is not None
    ):
        return []
    message = (
        f"The baseline of {goals.primary} cannot be told from zero, so a loss of "
        f"{wording.percent(goals.margin)} of it has no size. Give `margin` as an amount, in the "
        'form "0.001 abs".'
    )
    status: Status = "warn" if is_early else "fail"
    return [Check("margin", status, message)]
