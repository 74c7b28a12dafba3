"""Whether a test that is read every day should stop, and what its verdict then leads with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.decisions.verdict import Goals, split_loss
from liftwise.results import Check, Effect, Verdict
from liftwise.results.monitor import Monitor
from liftwise.stats.counts import ALARM
from liftwise.stats.sequential import Look, chance_of_crossing, final_bound

#: A test with less than this chance of a verdict is called unlikely to settle.
UNLIKELY = 0.05
# Over 56 looks, a check at the usual level gives about ten times its false alarms.
_LEAST_IN_DOUBT = ALARM / 10


def tempered(checks: Sequence[Check]) -> tuple[Check, ...]:
    """For a look at which nothing is decided: a check that only just failed can wait a day."""
    again = "Daily looks can give that by chance, so see whether it lasts."
    return tuple(
        replace(check, status="warn", message=f"{check.message} {again}")
        if check.status == "fail" and _is_in_doubt(check)
        else check
        for check in checks
    )


def _is_in_doubt(check: Check) -> bool:
    """An arm with no triggered unit fails at any p-value, though it may only be too early."""
    p = check.p_value or 0
    return p >= _LEAST_IN_DOUBT and (p < ALARM or check.name == "trigger_balance")


def chance_to_settle(
    effects: Sequence[Effect], goals: Goals, looks: Mapping[str, Look]
) -> float | None:
    """Roughly, that the most promising arm will ship or be rejected at the planned size.

    It is Spiegelhalter, Freedman and Blackburn's (1986) predictive power, on a flat prior.
    """
    by_arm: dict[str, list[tuple[float, float]]] = {}
    limits = {goals.primary: goals.margin or 0.0, **goals.guardrails}
    deciding = [own for own in effects if own.segment is None and own.metric in limits]
    bound = final_bound(goals.alpha / max(len({effect.arm for effect in deciding}), 1))
    for effect in deciding:
        look = looks[effect.metric]
        if look.is_growing or (not effect.se and effect.metric == goals.primary):
            return None
        if effect.se:
            loss, is_absolute = split_loss(limits[effect.metric])
            slack = loss if is_absolute else loss * abs(effect.baseline or 0.0)
            z = (goals.gain(effect) + slack) / effect.se
            above, below = (chance_of_crossing(side * z, look.share, bound) for side in (1, -1))
            by_arm.setdefault(effect.arm, []).append((above, below))
    # To ship, every metric must end above its limit; to be rejected, one below it is enough.
    chances = [
        min(above for above, _ in own) + max(below for _, below in own) for own in by_arm.values()
    ]
    return max(chances, default=None)


def leading_with(
    verdict: Verdict, monitor: Monitor, planned_units: int, *, knows_pace: bool
) -> Verdict:
    """The progress, then the reason, then a word if there is little to wait for."""
    enrolled, measured = map(wording.percent, (monitor.progress, monitor.measured))
    progress = f"{enrolled} of the {planned_units:,} planned units are enrolled"
    if measured != enrolled:
        progress += f" and {measured} measured"
    if monitor.days_left:
        progress += f", with about {wording.counted(monitor.days_left, 'day')} left"
    elif knows_pace and monitor.action == "continue":
        progress += ", but too few arrived in the last week to reach the plan"
    sentences = [f"{progress}.", verdict.reason]
    if monitor.chance_to_settle is not None and monitor.chance_to_settle < UNLIKELY:
        sentences.append(
            "Even the planned size is unlikely to settle it (a chance of "
            f"{wording.chance(monitor.chance_to_settle)}), so consider stopping."
        )
    return replace(verdict, reason=" ".join(sentences))
