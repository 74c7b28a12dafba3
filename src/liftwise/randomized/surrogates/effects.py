"""Each arm's corrected effect, with what would overturn it or settle it."""

from collections.abc import Sequence
from dataclasses import replace

from liftwise.randomized.effects import covariance_of
from liftwise.randomized.family import together
from liftwise.randomized.inference import Inference
from liftwise.randomized.surrogates.scoring import Estimates
from liftwise.results import Reading
from liftwise.results.surrogate import Sensitivity, SurrogateEffect, ToSettle
from liftwise.stats.arrays import divide, finite
from liftwise.stats.distributions import normal_quantile
from liftwise.stats.dunnett import Bonferroni
from liftwise.stats.reading import read
from liftwise.stats.surrogacy import r2_for, traffic_for

POWER = 0.8


def read_effects(
    arms: Sequence[str],
    by_arm: Sequence[Estimates],
    alpha: float,
    r2: float,
    *,
    metric: str,
    method: str,
    is_rate: bool,
) -> tuple[SurrogateEffect, ...]:
    inference, effects = Inference(alpha), []
    for arm, estimates in zip(arms, by_arm, strict=True):
        unadjusted, corrected = estimates.unadjusted, estimates.corrected
        reading = inference.read(unadjusted, corrected)
        left = divide(corrected.cov[0, 0], unadjusted.estimate.cov[0, 0])
        effect = SurrogateEffect(
            **vars(reading),
            metric=metric,
            arm=arm,
            method=method,
            n_control=int(unadjusted.control.n),
            n_treated=int(unadjusted.treated.n),
            variance_reduction=finite(1 - left) if reading.se else None,
            unadjusted=inference.read(unadjusted, unadjusted.estimate),
            is_rate=is_rate,
            covariance=covariance_of(corrected),
            naive=inference.read(estimates.raw, estimates.naive),
            variance=estimates.parts,
        )
        effects.append(effect)

    def read_at(place: int, level: float) -> Reading:
        return inference.read(by_arm[place].unadjusted, by_arm[place].corrected, level=level)

    # The model's errors tie the arms together in ways that Dunnett's method does not allow for.
    effects = together(effects, lambda places: Bonferroni(len(places)), read_at, alpha)
    level = alpha / max(1, sum(effect.p_value is not None for effect in effects))
    pairs = zip(effects, by_arm, strict=True)
    return tuple(_with_what_if(effect, estimates, level, r2) for effect, estimates in pairs)


def _with_what_if(
    effect: SurrogateEffect, estimates: Estimates, alpha: float, r2: float
) -> SurrogateEffect:
    """`alpha` is the level that this arm has to meet, once the other arms are counted."""
    if effect.p_value is None or effect.estimate is None:
        return effect
    rule = Inference(alpha).rule(estimates.unadjusted, estimates.corrected)
    low, high = read(estimates.corrected, rule, alpha).ci or (0.0, 0.0)
    direct = -low if effect.estimate > 0 else -high
    sensitivity = Sensitivity(
        direct_effect=direct,
        share_of_effect=finite(divide(abs(direct), abs(effect.estimate))),
        lift=finite(divide(direct, abs(effect.baseline or 0.0))),
    )
    if not low <= 0 <= high:
        return replace(effect, sensitivity=sensitivity)
    critical = abs(effect.estimate + direct) / float(estimates.corrected.se)
    just, likely = (
        (effect.estimate / z) ** 2 for z in (critical, critical + normal_quantile(POWER))
    )
    to_settle = ToSettle(
        r2=r2_for(effect.variance, just, r2),
        traffic=traffic_for(effect.variance, just),
        traffic_for_power=traffic_for(effect.variance, likely),
        power=POWER,
    )
    return replace(effect, sensitivity=sensitivity, to_settle=to_settle)
