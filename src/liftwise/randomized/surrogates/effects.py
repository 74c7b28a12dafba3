"""Each arm's corrected effect, with what would overturn it or settle it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from liftwise.randomized.effects import with_adjusted_p
from liftwise.randomized.inference import Inference
from liftwise.randomized.surrogates.scoring import Estimates
from liftwise.results import Effect
from liftwise.stats.arrays import divide, finite
from liftwise.stats.distributions import normal_quantile
from liftwise.stats.multiple import holm

POWER = 0.8


def read_effects(
    template: Effect, arms: Sequence[str], found: Sequence[Estimates], alpha: float, r2: float
) -> list[Effect]:
    """`template` holds what all arms share: the outcome's name, the method and its kind."""
    inference = Inference(alpha)
    effects = [_effect(template, *pair, inference) for pair in zip(arms, found, strict=True)]
    return [
        replace(effect, details={**effect.details, **_what_if(effect, each, alpha, r2)})
        for effect, each in zip(with_adjusted_p(effects, holm), found, strict=True)
    ]


def _effect(template: Effect, arm: str, found: Estimates, inference: Inference) -> Effect:
    reading = inference.read(found.unadjusted, found.corrected)
    left = divide(found.corrected.cov[0, 0], found.unadjusted.estimate.cov[0, 0])
    return replace(
        template,
        **vars(reading),
        arm=arm,
        n_control=int(found.raw.control.n),
        n_treated=int(found.raw.treated.n),
        variance_reduction=finite(1 - left) if reading.se else None,
        unadjusted=inference.read(found.unadjusted, found.unadjusted.estimate),
        details={
            "covariance": found.corrected.cov[:2, :2],
            "naive": vars(inference.read(found.raw, found.naive)),
            "variance": vars(found.parts),
        },
    )


def _what_if(effect: Effect, found: Estimates, alpha: float, r2: float) -> dict[str, Any]:
    if effect.p_value is None or effect.p_adjusted is None or effect.estimate is None:
        return {"sensitivity": None, "to_settle": None}
    # The level that this arm has to meet, once the other arms are counted.
    if 0 < effect.p_adjusted < 1:
        alpha *= effect.p_value / effect.p_adjusted
    low, high = Inference(alpha).read(found.unadjusted, found.corrected).ci or (0.0, 0.0)
    direct = -low if effect.estimate > 0 else -high
    sensitivity = {
        "direct_effect": direct,
        "share_of_effect": finite(divide(abs(direct), abs(effect.estimate))),
        "lift": finite(divide(direct, abs(effect.baseline or 0.0))),
    }
    if not low <= 0 <= high:
        return {"sensitivity": sensitivity, "to_settle": None}
    critical = abs(effect.estimate + direct) / float(found.corrected.se)
    just, likely = (
        (effect.estimate / z) ** 2 for z in (critical, critical + normal_quantile(POWER))
    )
    to_settle = {
        "r2": found.parts.r2_for(just, r2),
        "traffic": found.parts.traffic_for(just),
        "traffic_for_power": found.parts.traffic_for(likely),
        "power": POWER,
    }
    return {"sensitivity": sensitivity, "to_settle": to_settle}
