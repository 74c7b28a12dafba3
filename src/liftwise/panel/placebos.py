"""Placebo rollouts in a panel, each measured and tested as `did` would."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise import progress, wording
from liftwise.decisions.false_positives import Draws, conclude, rate_check, summary
from liftwise.io.session import Session
from liftwise.panel.history import History, load_history, with_effect
from liftwise.panel.reasons import method_name
from liftwise.results import Check, Reading, Result
from liftwise.specs.aa import AaSpec
from liftwise.stats.reading import read


@dataclass(frozen=True)
class Placebos:
    """The readings of placebo rollouts of one length, with or without a planted effect."""

    history: History
    length: int
    readings: list[Reading]
    #: What `did` chose most often.
    method: str | None
    effect: float
    absolute: bool

    @classmethod
    def run(
        cls, history: History, length: int, draws: int, effect: float = 0.0, absolute: bool = False
    ) -> "Placebos":
        progress.step(f"Running placebo rollouts of {wording.counted(length, 'period')}")
        readings, methods = [], Counter[str]()
        for rollout in history.placebos(length, draws):
            found = history.measure(with_effect(rollout, effect, absolute) if effect else rollout)
            if found:
                methods[method_name(found)] += 1
            alpha = history.options.alpha
            readings.append(read(found.estimate, found.rule, alpha) if found else Reading())
        method = max(methods, key=methods.__getitem__, default=None)
        return cls(history, length, readings, method, effect, absolute)

    @property
    def draws(self) -> Draws:
        p, estimates, lifts = (
            np.array([getattr(each, name) for each in self.readings], float)
            for name in ("p_value", "estimate", "lift")
        )
        found = (p < self.history.options.alpha) & (estimates * self.effect >= 0)
        return Draws(p[:, None], found, np.array([*map(self._covers, self.readings)]), lifts)

    def _covers(self, reading: Reading) -> float:
        pieces = (reading.ci and (reading.ci,)) if self.absolute else reading.lift_set
        return any(low <= self.effect <= high for low, high in pieces) if pieces else math.nan

    def judged(self, planted: "Placebos | None" = None) -> tuple[dict[str, Any], Check]:
        """The entry for `rates`, and the check of its false positives."""
        history, options, draws = self.history, self.history.options, len(self.readings)
        independent = history.independent(self.length, draws)
        rate = {
            "metric": history.metric,
            **summary(self.draws, planted.draws if planted else None, independent),
            "method": self.method,
        }
        remedies = [
            *(
                f"leave --{name} at auto"
                for name in ("inference", "scale")
                if getattr(options, name) != "auto"
            ),
            *["match the earlier trend with --controls synthetic"]
            * (options.controls != "synthetic"),
            "choose the treated units at random",
        ]
        advice = f"To lower it, {wording.joined(remedies, 'or')}."
        return rate, rate_check(rate, independent, options.alpha, 1, advice)

    @property
    def details(self) -> dict[str, Any]:
        history = self.history
        return {
            "draws": len(self.readings),
            "units": len(history.units),
            "treated": history.count,
            "is_named": history.alike is not None,
            "periods": self.length,
            "history": history.periods,
        }


def placebo_rollouts(spec: AaSpec) -> Result:
    with Session(spec) as session:
        history = load_history(session, spec)
    length = history.require_room(spec.periods or history.usual_length, "periods")
    draws, planted = spec.draws or history.usual_draws, None
    if spec.effect:
        history.require_possible(spec.effect, spec.absolute, "effect")
        planted = Placebos.run(history, length, draws, spec.effect, spec.absolute)
    placebos = Placebos.run(history, length, draws)
    rate, check = placebos.judged(planted)
    return Result(
        spec=spec,
        verdict=conclude([rate], [check], spec.alpha),
        checks=(check,),
        details={"kind": "rollouts", **placebos.details, "effect": spec.effect, "rates": [rate]},
        notes=history.notes,
        queries=tuple(session.queries),
    )
