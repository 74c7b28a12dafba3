"""Placebo rollouts in a panel, each measured and tested as `did` would."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from liftwise import runs, wording
from liftwise.decisions.false_positives import Draws, error_rates, rate_check
from liftwise.panel.history import History, with_effect
from liftwise.panel.reasons import method_name
from liftwise.results import Check, Reading
from liftwise.results.aa import ErrorRates, PlaceboRollouts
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
        runs.step(f"Running placebo rollouts of {wording.counted(length, 'period')}")
        readings, methods = [], Counter[str]()
        for rollout in history.placebos(length, draws):
            runs.stop_if_cancelled()
            fit = history.measure(with_effect(rollout, effect, absolute) if effect else rollout)
            if fit:
                methods[method_name(fit)] += 1
            readings.append(
                read(fit.estimate, fit.rule, history.options.alpha) if fit else Reading()
            )
        method = max(methods, key=methods.__getitem__, default=None)
        return cls(history, length, readings, method, effect, absolute)

    @property
    def draws(self) -> Draws:
        p, estimates, lifts = (
            np.array([getattr(reading, name) for reading in self.readings], float)
            for name in ("p_value", "estimate", "lift")
        )
        found = (p < self.history.options.alpha) & (estimates * self.effect >= 0)
        return Draws(p[:, None], found, np.array([*map(self._covers, self.readings)]), lifts)

    def _covers(self, reading: Reading) -> float:
        pieces = (reading.ci and (reading.ci,)) if self.absolute else reading.lift_set
        return any(low <= self.effect <= high for low, high in pieces) if pieces else math.nan

    def judged(self, planted: "Placebos | None" = None) -> tuple[ErrorRates, Check]:
        """The error rates, and the check of the false positives among them."""
        history, options = self.history, self.history.options
        independent = history.independent(self.length, len(self.readings))
        lifted = planted.draws if planted else None
        rate = error_rates(history.metric, self.method, self.draws, lifted, independent)
        remedies = {
            "leave `inference` at auto": options.inference != "auto",
            "leave `scale` at auto": options.scale != "auto",
            "leave `controls` at auto": options.controls != "auto",
            "choose the treated units at random": True,
        }
        applicable = [remedy for remedy, applies in remedies.items() if applies]
        advice = f"To lower it, {wording.joined(applicable, 'or')}."
        return rate, rate_check(rate, independent, options.alpha, 1, advice)

    @property
    def design(self) -> PlaceboRollouts:
        history = self.history
        return PlaceboRollouts(
            draws=len(self.readings),
            units=len(history.units),
            treated=history.count,
            is_named=history.alike is not None,
            periods=self.length,
            history=history.periods,
            is_by_design=history.is_by_design,
        )
