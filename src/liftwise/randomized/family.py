"""Corrects a metric's effects for the number of arms, so that one interval tells each story."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftwise.randomized.effects import Fit
from liftwise.randomized.inference import Inference
from liftwise.results.ab import AbEffect
from liftwise.stats.arms import Comparison
from liftwise.stats.arrays import divide
from liftwise.stats.dunnett import Bonferroni, Dunnett, Family
from liftwise.stats.rules import Tabulated


def family_of(raw: Comparison, tested: Sequence[int], inference: Inference) -> Family:
    """For those of the comparisons that have a p-value."""
    if inference.share_of_plan is not None:
        return Bonferroni(len(tested))
    control, treated = raw.control, raw.treated
    by_size = divide(treated.n, control.n + treated.n, otherwise=0.0)
    measured = divide(control.variance, control.variance + treated.variance, otherwise=0.0)
    # The less the comparisons share, the stricter the correction; so the smaller is the safer.
    return Dunnett(np.minimum(by_size, measured)[list(tested)])


def corrected(fit: Fit, effects: Sequence[AbEffect], inference: Inference) -> list[AbEffect]:
    """The fit's effects, one an arm, each read again at its share of the level."""
    p_values = {
        place: p for place, effect in enumerate(effects) if (p := effect.p_value) is not None
    }
    if len(p_values) < 2:
        return [effect.as_only_comparison() for effect in effects]
    family = family_of(fit.estimated.raw, list(p_values), inference)
    level, corrected = family.level(inference.alpha), list(effects)
    for place, p in p_values.items():
        estimated, rule = fit.estimated[place], fit.rules[place][0]
        # A table holds one level only.
        rule = None if isinstance(rule, Tabulated) else rule
        reading = inference.read(
            estimated.raw, estimated.adjusted, rule, level, is_rate=effects[place].is_rate
        )
        corrected[place] = replace(
            effects[place],
            p_adjusted=family.adjusted(p),
            ci_adjusted=reading.ci,
            lift_set_adjusted=reading.lift_set,
        )
    return corrected
