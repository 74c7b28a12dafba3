"""Adds to a verdict that it is about the triggered units, and what it comes to over all."""

from collections.abc import Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.decisions.verdict import Goals
from liftwise.results import Reading, Verdict
from liftwise.results.ab import AbEffect


def saying_overall(verdict: Verdict, effects: Sequence[AbEffect], goals: Goals) -> Verdict:
    """With several arms, of the best one that has the verdict's decision."""
    if verdict.decision == "untrustworthy":
        return verdict
    primaries = [own for own in effects if own.metric == goals.primary and own.segment is None]
    best = max(
        primaries, key=lambda own: (verdict.arms.get(own.arm) == verdict.decision, goals.gain(own))
    )
    sentence = "That is among the units that met the trigger"
    overall = best.overall
    # Unless the metric is a plain total the two can disagree, and a headline tells one story.
    if overall and overall.has_bounded_lift and _sign(overall) == _sign(best.decisive):
        size = f"plausibly {wording.lifts(overall.lift_set)}"
        size = f"{wording.percent(overall.lift, signed=True)} ({size})" if _sign(overall) else size
        of_arm = f" of {wording.quoted(best.arm)}" if len(primaries) > 1 else ""
        sentence += f"; over all units, the lift{of_arm} is {size}"
    return replace(verdict, reason=f"{verdict.reason} {sentence}.")


def _sign(reading: Reading) -> int:
    """Zero if the interval leaves it open."""
    low, high = reading.ci or (0, 0)
    return (low > 0) - (high < 0)
