"""The verdict of a factorial test: on the main effects, unless the combinations belie them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from liftwise import wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.results import Check, Decision, Effect, Verdict
from liftwise.results.factorial import Factor, Interaction, combinations
from liftwise.stats.counts import ALARM

_BEST_FIRST: tuple[Decision, ...] = ("ship", "inconclusive", "reject")


@dataclass(frozen=True)
class Factorial:
    factors: Sequence[Factor]
    #: Each combination against that of all the controls.
    cells: Sequence[Effect]
    interactions: Sequence[Interaction]

    def decide(self, effects: Sequence[Effect], checks: Sequence[Check], goals: Goals) -> Verdict:
        """What ships is a combination, and a main effect is only an average over several."""
        by_level, by_cell = decide(effects, checks, goals), decide(self.cells, checks, goals)
        if by_level.decision == "untrustworthy":
            return by_level

        def about(cell: str) -> str:
            return decide(_of(self.cells, [cell]), checks, goals).reason

        arms, cells = dict(by_level.arms), combinations(self.factors)
        p, interplay = self._clearest_interaction(goals)
        best = self._simplest_of_the_best(by_cell, goals)
        # To let the cells ship at the test's own level too would be a second chance for noise.
        if best and p < ALARM:
            arms = _in_doubt(arms, "ship", arms)
            arms |= {arm: "ship" for arm in cells[best] if arm in arms}
            return Verdict("ship", f"{interplay}, so the combination decides: {about(best)}", arms)

        by_factor = [decide(_of(effects, own.arms), checks, goals) for own in self.factors]
        by_factor.sort(key=lambda verdict: _BEST_FIRST.index(verdict.decision))
        sentences = [verdict.reason for verdict in by_factor]
        levels = [_level_to_run(own, effects, arms, goals) for own in self.factors]
        chosen = ", ".join(levels)
        state = by_cell.arms.get(chosen)  # None if nothing ships
        # Losses that are each within a margin or a guardrail may add up to more than it.
        add_up = sum(level in arms for level in levels) > 1 and (goals.margin or goals.guardrails)
        if state == "reject" or (state == "inconclusive" and (p < goals.alpha or add_up)):
            arms = _in_doubt(arms, "ship", arms)
            sentences.append(f"But as it would ship, {about(chosen)}")
        if p < goals.alpha:
            sentences.append(f"{interplay}, so see the combinations.")
            arms = _in_doubt(arms, "reject", cells[best] if best else ())
        return Verdict(min(arms.values(), key=_BEST_FIRST.index), " ".join(sentences), arms)

    def _simplest_of_the_best(self, by_cell: Verdict, goals: Goals) -> str | None:
        """Of the cells that ship and are not clearly worse than the best, that of fewest changes.

        Otherwise a change that does nothing would ship with a good one half of the time.
        """
        shipped = _shipped(self.cells, by_cell.arms, goals)
        if not shipped:
            return None
        best, cells = max(shipped, key=goals.gain), combinations(self.factors)
        least = min(goals.direction(best) * end for end in best.decisive.ci or (0.0,))
        controls = {factor.arms[0] for factor in self.factors}
        return max(
            (cell for cell in shipped if goals.gain(cell) >= least),
            key=lambda cell: (len(controls.intersection(cells[cell.arm])), goals.gain(cell)),
        ).arm

    def _clearest_interaction(self, goals: Goals) -> tuple[float, str]:
        """Among those of the metrics that decide: its p-value, and a clause that names it."""
        p_values = {
            own: own.p_adjusted
            for own in self.interactions
            if own.metric in (goals.primary, *goals.guardrails) and own.p_adjusted is not None
        }
        if not p_values:
            return 1.0, ""
        clearest = min(p_values, key=p_values.__getitem__)
        p, names = p_values[clearest], wording.examples(clearest.between)
        return p, f"{names} interact on {clearest.metric} ({wording.p_equals(p)})"


def _of(effects: Sequence[Effect], arms: Collection[str]) -> list[Effect]:
    return [effect for effect in effects if effect.arm in arms and effect.segment is None]


def _shipped(effects: Sequence[Effect], arms: Mapping[str, Decision], goals: Goals) -> list[Effect]:
    """The primary metric's effects, in the arms that ship."""
    return [own for own in effects if own.metric == goals.primary and arms[own.arm] == "ship"]


def _level_to_run(
    factor: Factor, effects: Sequence[Effect], arms: Mapping[str, Decision], goals: Goals
) -> str:
    shipped = _shipped(_of(effects, factor.arms), arms, goals)
    return max(shipped, key=goals.gain).arm if shipped else factor.arms[0]


def _in_doubt(
    arms: Mapping[str, Decision], decision: Decision, among: Collection[str]
) -> dict[str, Decision]:
    """With that decision taken back for those arms."""
    return {
        arm: "inconclusive" if own == decision and arm in among else own
        for arm, own in arms.items()
    }
