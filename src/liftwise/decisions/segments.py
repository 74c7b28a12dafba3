"""Adds to a verdict where the effect differs. Segments explain, and never decide."""

from collections.abc import Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.decisions.verdict import Goals, size_of
from liftwise.results import Verdict
from liftwise.results.ab import AbEffect, Heterogeneity


def saying_where(
    verdict: Verdict, effects: Sequence[AbEffect], tests: Sequence[Heterogeneity], goals: Goals
) -> Verdict:
    """Names the clearest difference in the primary metric, corrected for all that were sought."""
    p_values = {
        test: p for test in tests if test.metric == goals.primary and (p := _p(test)) is not None
    }
    if verdict.decision == "untrustworthy" or not p_values:
        return verdict
    test = min(p_values, key=p_values.__getitem__)
    p = p_values[test] * len(p_values)
    if p >= goals.alpha:
        return verdict
    own = [effect for effect in effects if (effect.metric, effect.arm) == (test.metric, test.arm)]
    low, high = _extremes(own, test)
    of_arm = f" of {wording.quoted(test.arm)}" if len(verdict.arms) > 1 else ""
    where = (
        f"The effect{of_arm} differs by {test.column} ({wording.p_equals(p)}): "
        f"{size_of(high)} for {wording.quoted(high.value)}, "
        f"{size_of(low)} for {wording.quoted(low.value)}."
    )
    return replace(verdict, reason=f"{verdict.reason} {where}")


def _p(test: Heterogeneity) -> float | None:
    """Absolute effects differ whenever baselines do, so they count only if there are no lifts."""
    return test.p_value if test.lift_p_value is None else test.lift_p_value


def _extremes(effects: Sequence[AbEffect], test: Heterogeneity) -> tuple[AbEffect, AbEffect]:
    """The segments that are the most standard errors below and above the overall effect.

    The lowest and highest estimates would just be those of the smallest segments.
    """
    overall = next(effect for effect in effects if effect.segment is None)

    def departure(effect: AbEffect) -> float:
        expected = overall.estimate or 0.0
        if test.lift_p_value is not None:
            expected = (overall.lift or 0.0) * abs(effect.baseline or 0.0)
        return ((effect.estimate or 0.0) - expected) / (effect.se or 1.0)

    measured = [effect for effect in effects if effect.column == test.column and effect.se]
    return min(measured, key=departure), max(measured, key=departure)
