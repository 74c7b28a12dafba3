"""From effects and checks to a decision, in one plain sentence."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from liftwise import wording
from liftwise.results import Check, Decision, Effect, Verdict
from liftwise.stats.multiple import holm


@dataclass(frozen=True)
class Goals:
    """What the team wants from its metrics."""

    primary: str
    alpha: float
    lower_is_better: Collection[str] = ()
    #: The relative loss that each guardrail metric may suffer.
    guardrails: Mapping[str, float] = field(default_factory=dict)

    def direction(self, effect: Effect) -> int:
        return -1 if effect.metric in self.lower_is_better else 1

    def gain(self, effect: Effect) -> float:
        return self.direction(effect) * (effect.estimate or 0.0)

    def is_significant(self, effect: Effect) -> bool:
        return effect.decisive_p is not None and effect.decisive_p < self.alpha


def decide(effects: Sequence[Effect], checks: Sequence[Check], goals: Goals) -> Verdict:
    """Decide each arm on the primary metric and the guardrails, and lead with the best arm."""
    overall = [effect for effect in effects if effect.segment is None]
    primaries = [effect for effect in overall if effect.metric == goals.primary]
    failed = [check for check in checks if check.status == "fail"]
    fatal = [check for check in failed if check.metric in (None, goals.primary, *goals.guardrails)]
    if fatal:
        names = wording.joined(list(dict.fromkeys(check.name.replace("_", " ") for check in fatal)))
        plural = "s" if len({check.name for check in fatal}) > 1 else ""
        reason = f"Do not act on these numbers: the {names} check{plural} failed."
        return Verdict(
            "untrustworthy", reason, {effect.arm: "untrustworthy" for effect in primaries}
        )

    void = {check.metric for check in failed}
    by_arm = {}
    for primary in primaries:
        same_arm = [
            effect for effect in overall if effect.arm == primary.arm and effect.metric not in void
        ]
        by_arm[primary.arm] = _decide_arm(primary, same_arm, goals)
    order = ("reject", "inconclusive", "ship")
    best = max(
        primaries, key=lambda effect: (order.index(by_arm[effect.arm][0]), goals.gain(effect))
    )
    decision, reason = by_arm[best.arm]
    if len(primaries) > 1:
        reason = f"Of {len(primaries)} arms, {reason}"
    return Verdict(decision, reason + ".", {arm: decided for arm, (decided, _) in by_arm.items()})


def _decide_arm(primary: Effect, effects: list[Effect], goals: Goals) -> tuple[Decision, str]:
    guardrails = {
        effect.metric: (effect, guardrail_state(effect, goals))
        for effect in effects
        if effect.metric in goals.guardrails
    }
    broken = [effect for effect, state in guardrails.values() if state == "broken"]
    doubtful = [effect for effect, state in guardrails.values() if state == "in doubt"]
    harmed = _harmed([effect for effect in effects if effect is not primary], goals)
    arm = wording.quoted(primary.arm)
    if broken:
        limit = wording.percent(goals.guardrails[broken[0].metric])
        return "reject", f"{arm} {_change(broken[0])}, past its guardrail of {limit}"
    if not goals.is_significant(primary):
        return "inconclusive", f"{arm} {_no_clear_change(primary)}{_harms(harmed, 'and')}"
    if goals.gain(primary) < 0:
        return "reject", f"{arm} {_change(primary)}{_harms(harmed, 'and')}"
    if doubtful:
        name = doubtful[0].metric
        loss = f"a loss of over {wording.percent(goals.guardrails[name])} in the guardrail {name}"
        return "inconclusive", f"{arm} {_change(primary)}, but {loss} cannot be ruled out"
    return "ship", f"{arm} {_change(primary)}{_harms(harmed, 'but')}"


def _harmed(others: list[Effect], goals: Goals) -> list[Effect]:
    """Corrected across the metrics, or a long list of them would always seem to show harm."""
    p_values = holm(
        [math.nan if effect.decisive_p is None else effect.decisive_p for effect in others]
    )
    pairs = zip(others, p_values, strict=True)
    return [effect for effect, p in pairs if p < goals.alpha and goals.gain(effect) < 0]


def guardrail_state(effect: Effect, goals: Goals) -> Literal["held", "in doubt", "broken"]:
    """Held if every plausible lift is within the tolerated loss; broken if none is."""
    floor, direction = -goals.guardrails[effect.metric], goals.direction(effect)
    if effect.lift_set:
        gains = [direction * end for piece in effect.lift_set for end in piece]
    elif effect.ci:  # from a baseline of zero, any change is an infinite lift
        gains = [math.copysign(math.inf, direction * end) for end in effect.ci]
    else:
        return "in doubt"
    return "held" if min(gains) >= floor else "broken" if max(gains) < floor else "in doubt"


def _change(effect: Effect) -> str:
    verb = "raised" if (effect.estimate or 0) > 0 else "lowered"
    if effect.lift is not None and effect.has_bounded_lift:
        size, plausible = wording.percent(abs(effect.lift)), wording.lifts(effect.lift_set)
    else:
        size = wording.amount(effect.estimate, rate=effect.is_rate, signed=True).lstrip("+-")
        plausible = wording.span(effect.ci, rate=effect.is_rate)
    return f"{verb} {effect.metric} by {size} (plausibly {plausible})"


def _no_clear_change(effect: Effect) -> str:
    if effect.p_value is None or effect.ci is None:
        cause = (effect.note or "There is no p-value.").rstrip(".")
        return f"cannot be judged on {effect.metric}: {cause[0].lower()}{cause[1:]}"
    if effect.lift_set and effect.has_bounded_lift:
        low, high = (wording.percent(end, signed=True) for end in effect.lift_set[0])
    elif all(map(math.isfinite, effect.ci)):
        low, high = (wording.amount(end, rate=effect.is_rate, signed=True) for end in effect.ci)
    else:
        return f"made no clear difference to {effect.metric}, and no effect can be ruled out"
    # Significant on its own, but not once the other arms are counted.
    caveat = " once all arms are counted" if effect.ci[0] > 0 or effect.ci[1] < 0 else ""
    return (
        f"made no clear difference to {effect.metric}{caveat}; "
        f"the data rule out effects below {low} or above {high}"
    )


def _harms(harmed: list[Effect], word: str) -> str:
    names = [effect.metric for effect in harmed]
    if len(names) > 5:
        names = [*names[:4], f"{len(names) - 4} other metrics"]
    return f", {word} it harmed {wording.joined(names)}" if names else ""
