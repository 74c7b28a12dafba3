"""From effects and checks to a decision, in one plain sentence."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from liftwise import wording
from liftwise.results import Check, Decision, Effect, Interval, Verdict
from liftwise.results.ab import Guardrail, GuardrailState
from liftwise.stats.multiple import holm

E = TypeVar("E", bound=Effect)


@dataclass(frozen=True)
class Goals:
    """What the team wants from its metrics."""

    primary: str
    alpha: float
    lower_is_better: Collection[str] = ()
    #: The loss that each guardrail metric may suffer: a share, or an amount such as "0.1 abs".
    guardrails: Mapping[str, float | str] = field(default_factory=dict)
    #: In a do-no-harm test, the loss that the primary metric may suffer.
    margin: float | str | None = None

    def direction(self, effect: Effect) -> int:
        return -1 if effect.metric in self.lower_is_better else 1

    def gain(self, effect: Effect) -> float:
        return self.direction(effect) * (effect.estimate or 0.0)

    def is_significant(self, effect: Effect) -> bool:
        return effect.decisive_p is not None and effect.decisive_p < self.alpha

    def with_chance(self, effect: E) -> E:
        """With the level at which its interval would just reach zero, counted on one side."""
        if effect.p_value is None:
            return effect
        tail = effect.p_value / 2
        return replace(effect, chance_better=1 - tail if self.gain(effect) > 0 else tail)

    def guardrail(self, effect: Effect) -> Guardrail:
        return self.within(effect, self.guardrails[effect.metric])

    def within(self, effect: Effect, limit: float | str) -> Guardrail:
        """Held if every plausible change is within the tolerated loss; broken if none is."""
        loss, is_absolute = split_loss(limit)
        changes = _amounts(effect, self.alpha) if is_absolute else _lifts(effect)
        gains = [self.direction(effect) * change for change in changes or (-math.inf, math.inf)]
        state: GuardrailState = (
            "held" if min(gains) >= -loss else "broken" if max(gains) < -loss else "in doubt"
        )
        return Guardrail(loss, state, is_absolute)


def split_loss(limit: float | str) -> tuple[float, bool]:
    """Its size, and whether that is in the metric's own units."""
    return float(str(limit).removesuffix(" abs")), isinstance(limit, str)


def _lifts(effect: Effect) -> list[float]:
    if pieces := effect.decisive.lift_set:
        return [end for piece in pieces for end in piece]
    # From a baseline of zero, any change is an infinite lift.
    return [math.copysign(math.inf, end) for end in effect.decisive.ci or ()]


def _amounts(effect: Effect, alpha: float) -> Interval | None:
    if not _never_happened(effect):
        return effect.decisive.ci
    # No case among n units has a chance below alpha / 2 unless the rate is under this over n.
    most = -math.log(alpha / 2)
    fall, rise = most / effect.n_control, most / effect.n_treated
    return (-fall, rise) if effect.baseline == 0 else (-rise, fall)


def _never_happened(effect: Effect) -> bool:
    """Whether a rate is 0 for every unit of both arms, or 1."""
    return effect.is_rate and effect.estimate == 0 and effect.baseline in (0, 1)


def withheld(checks: Sequence[Check], goals: Goals, arms: Sequence[str], reason: str) -> Verdict:
    """The verdict of the checks alone. `reason` says why there is no other, if they pass."""
    failed = [check for check in checks if check.status == "fail"]
    fatal = [check for check in failed if check.metric in (None, goals.primary, *goals.guardrails)]
    if not fatal:
        return Verdict("inconclusive", reason, dict.fromkeys(arms, "inconclusive"))
    names = wording.joined(list(dict.fromkeys(check.name.replace("_", " ") for check in fatal)))
    plural = "s" if len({check.name for check in fatal}) > 1 else ""
    reason = f"Do not act on these numbers: the {names} check{plural} failed."
    return Verdict("untrustworthy", reason, dict.fromkeys(arms, "untrustworthy"))


def decide(effects: Sequence[Effect], checks: Sequence[Check], goals: Goals) -> Verdict:
    """Decide each arm on the primary metric and the guardrails, and lead with the best arm."""
    overall = [effect.decisive for effect in effects if effect.segment is None]
    primaries = [effect for effect in overall if effect.metric == goals.primary]
    of_checks = withheld(checks, goals, [effect.arm for effect in primaries], "")
    if of_checks.decision == "untrustworthy":
        return of_checks

    void = {check.metric for check in checks if check.status == "fail"}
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
        losers = [
            reason
            for arm, (decided, reason) in by_arm.items()
            if decided == "reject" and arm != best.arm
        ]
        others = _first_few(losers, "arms were rejected")
        reason = ". Also, ".join([f"Of {len(primaries)} arms, {reason}", *filter(None, [others])])
    return Verdict(decision, reason + ".", {arm: decided for arm, (decided, _) in by_arm.items()})


def _decide_arm(primary: Effect, effects: list[Effect], goals: Goals) -> tuple[Decision, str]:
    guardrails = [
        (effect, goals.guardrail(effect)) for effect in effects if effect.metric in goals.guardrails
    ]
    broken = [pair for pair in guardrails if pair[1].state == "broken"]
    doubtful = [pair for pair in guardrails if pair[1].state == "in doubt"]
    harmed = _harmed([effect for effect in effects if effect is not primary], goals)
    arm = wording.quoted(primary.arm)
    if broken:
        effect, guardrail = broken[0]
        return "reject", f"{arm} {_change(effect)}, past its guardrail of {guardrail.tolerance}"
    decision, finding = _judge(primary, goals)
    if decision != "ship":
        return decision, f"{arm} {finding}{_harms(harmed, 'and')}"
    if doubtful:
        return "inconclusive", f"{arm} {finding}, but {_doubt(*doubtful[0], goals)}"
    return "ship", f"{arm} {finding}{_harms(harmed, 'but')}"


def _judge(primary: Effect, goals: Goals) -> tuple[Decision, str]:
    """On the primary metric alone."""
    if goals.margin:
        return _against_margin(primary, goals.within(primary, goals.margin), goals)
    if not goals.is_significant(primary):
        return "inconclusive", _no_clear_change(primary)
    return "reject" if goals.gain(primary) < 0 else "ship", _change(primary)


def _against_margin(effect: Effect, margin: Guardrail, goals: Goals) -> tuple[Decision, str]:
    """A loss that is clear, and yet may be within the margin, decides nothing."""
    loss = _loss(effect, margin, goals)
    if effect.ci is None and margin.state == "held":
        return "ship", f"had no case that differed in {effect.metric}, which rules out {loss}"
    if effect.ci is None:
        return "inconclusive", _no_clear_change(effect)
    # The sentence must quote the interval that was held against the margin.
    shown = replace(effect, lift_set=None) if margin.is_absolute else effect
    change = f"changed {effect.metric} by {size_of(shown)} (plausibly {_plausible(shown)})"
    if margin.state == "held":
        return "ship", f"{change}, which rules out {loss}"
    if margin.state == "broken":
        return "reject", f"{change}, past the margin of {margin.tolerance}"
    return "inconclusive", f"{change}, so {loss} cannot be ruled out"


def _harmed(others: list[Effect], goals: Goals) -> list[Effect]:
    """Corrected across the metrics, or a long list of them would always seem to show harm."""
    p_values = holm(
        [math.nan if effect.decisive_p is None else effect.decisive_p for effect in others]
    )
    pairs = zip(others, p_values, strict=True)
    return [effect for effect, p in pairs if p < goals.alpha and goals.gain(effect) < 0]


def _loss(effect: Effect, limit: Guardrail, goals: Goals) -> str:
    return f"a {'fall' if goals.direction(effect) > 0 else 'rise'} of over {limit.tolerance}"


def _doubt(effect: Effect, guardrail: Guardrail, goals: Goals) -> str:
    loss = _loss(effect, guardrail, goals)
    doubt = f"{loss} in the guardrail {effect.metric} cannot be ruled out"
    if effect.baseline == 0 and not guardrail.is_absolute:
        return f'{doubt}: its baseline is zero, so give its limit as an amount, such as "0.001 abs"'
    return doubt


def _change(effect: Effect) -> str:
    verb = "raised" if (effect.estimate or 0) > 0 else "lowered"
    size = size_of(effect).lstrip("+-")
    return f"{verb} {effect.metric} by {size} (plausibly {_plausible(effect)})"


def _plausible(effect: Effect) -> str:
    if effect.has_bounded_lift:
        return wording.lifts(effect.lift_set)
    return wording.span(effect.ci, rate=effect.is_rate)


def size_of(effect: Effect) -> str:
    if effect.has_bounded_lift:
        return wording.percent(effect.lift, signed=True)
    return wording.amount(effect.estimate, rate=effect.is_rate, signed=True)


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
    return (
        f"made no clear difference to {effect.metric}; "
        f"the data rule out effects below {low} or above {high}"
    )


def _harms(harmed: list[Effect], word: str) -> str:
    names = [f"{effect.metric} ({size_of(effect)})" for effect in harmed]
    return f", {word} it harmed {_first_few(names, 'metrics')}" if names else ""


def _first_few(items: list[str], rest: str) -> str:
    return wording.joined(
        items if len(items) <= 5 else [*items[:4], f"{len(items) - 4} other {rest}"]
    )
