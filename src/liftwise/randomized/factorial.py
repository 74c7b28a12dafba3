"""A factorial test: its main effects, its interactions, and its cells' planned split."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations as pairs_of
from itertools import product

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.effects import Comparisons
from liftwise.randomized.readings import Evidence
from liftwise.results.ab import AbEffect
from liftwise.results.factorial import Factor, Interaction, combinations
from liftwise.stats.factorial import differences
from liftwise.tables.arms import arm_key
from liftwise.tables.units import UnitTable


def main_effects(units: UnitTable) -> Comparisons | None:
    """None if the test is not factorial."""
    if not (factors := units.factors):
        return None
    for measure in units.measures:
        if measure.metric.form == "quantile":
            raise InputError(
                f"{wording.quoted(measure.name)} in `metrics` is a quantile, which cannot be "
                "averaged over a factorial test's cells. Use the share beyond a threshold, such "
                "as slow=(latency > 800), or give `arm` one column at a time."
            )
    levels = [len(factor.levels) for factor in factors]
    return Comparisons(
        tuple(arm for factor in factors for arm in factor.arms[1:]),
        tuple(differences(levels, [place]) for place in range(len(factors))),
    )


def cell_effects(evidence: Evidence, factors: Sequence[Factor]) -> list[AbEffect]:
    """Each combination against that of all the controls."""
    plain = replace(evidence, comparisons=None)
    return plain.by_arm(plain.overall()) if factors else []


def interactions(evidence: Evidence, factors: Sequence[Factor]) -> list[Interaction]:
    """Of each two factors' levels, averaged over any other factors."""
    if not factors:
        return []
    levels, pairs = [len(factor.levels) for factor in factors], [*pairs_of(range(len(factors)), 2)]
    between = {
        f"{one} x {other}": (one, other)
        for first, second in pairs
        for one, other in product(factors[first].arms[1:], factors[second].arms[1:])
    }
    blocks = tuple(differences(levels, pair) for pair in pairs)
    crossed = replace(evidence, comparisons=Comparisons(tuple(between), blocks))
    return [
        Interaction(
            metric=effect.metric,
            between=between[effect.arm],
            estimate=effect.estimate,
            se=effect.se,
            ci=effect.ci,
            p_value=effect.p_value,
            p_adjusted=effect.p_adjusted,
            ci_adjusted=effect.ci_adjusted,
        )
        for effect in crossed.by_arm(crossed.overall())
    ]


def cell_split(split: Mapping[str, float], factors: Sequence[Factor]) -> Mapping[str, float]:
    """Each cell's planned share, from those of the levels. A factor without any is split evenly."""
    cells = combinations(factors)
    if not (factors and split) or {*map(arm_key, split)} <= {*map(arm_key, cells)}:
        return split
    given = {arm: share for name, share in split.items() for arm in _arms_named(name, factors)}
    for factor in factors:
        missing = [arm for arm in factor.arms if arm not in given]
        if 0 < len(missing) < len(factor.arms):
            raise InputError(f"`split` gives no share for {wording.examples(missing)}.")
    return {name: math.prod(given.get(arm, 1.0) for arm in arms) for name, arms in cells.items()}


def _arms_named(name: str, factors: Sequence[Factor]) -> list[str]:
    """A level on its own, such as control, stands for that of every factor which has it."""
    arms = [
        arm
        for factor in factors
        for arm, level in zip(factor.arms, factor.levels, strict=True)
        if arm_key(name) in (arm_key(arm), arm_key(level))
    ]
    if not arms:
        choices = [arm for factor in factors for arm in factor.arms]
        raise InputError(
            f"`split` names {wording.quoted(name)}, which is no level of a factor. "
            + wording.suggestion(name, choices)
        )
    return arms
