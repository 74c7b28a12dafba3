"""Random schedules laid over past blocks, each read as `switchback` would read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from liftwise import runs, wording
from liftwise.decisions.false_positives import Draws, conclude, error_rates, rate_check
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.switchbacks.carryover import Lingering
from liftwise.randomized.switchbacks.design import FEWEST_BLOCKS, Allowance, load_blocks
from liftwise.randomized.switchbacks.effects import family, reading
from liftwise.randomized.switchbacks.model import Series, sharpest
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.randomized.switchbacks.terms import time_terms
from liftwise.results import Check, Reading
from liftwise.results.aa import AaSwitchbackResult, ErrorRates, PlaceboSchedules
from liftwise.specs.aa import AaSpec
from liftwise.specs.past import PastSpec
from liftwise.stats.arrays import Array
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule
from liftwise.tables.assignment import Design
from liftwise.tables.blocks import Blocks, Outcome, record_fates
from liftwise.tables.blocks.rows import load_rows

DEFAULT_DRAWS = 400
_MOST_WINDOWS = 4
_METHOD = "block regression"
_ADVICE = "To lower it, use more blocks, an even `split`, or a metric with fewer extreme values."


@dataclass(frozen=True)
class Placebo:
    """One schedule's estimate for each arm but the control."""

    estimates: Sequence[tuple[Estimate, Rule]]
    #: Which stretch of the past it was laid over.
    window: int

    def read(self, arm: int, level: float, change: float = 0.0) -> Reading:
        """A change in every block of an arm moves its estimate by as much, and nothing else."""
        estimate, rule = self.estimates[arm]
        estimate = estimate.shifted(change)
        if isinstance(rule, Lingering):
            rule = Lingering(rule.base, estimate, rule.longer.shifted(change))
        return reading(estimate, rule, level)


@dataclass(frozen=True)
class History:
    """Past blocks, in which nothing was switched."""

    spec: PastSpec
    blocks: Blocks
    allowance: Allowance
    shares: Array
    notes: tuple[str, ...]

    @classmethod
    def load(cls, session: Session, spec: PastSpec, arms: int = 2) -> "History":
        options = spec.block_spec()
        rows = load_rows(session.open(spec.data, spec), options, Design())
        blocks, allowance = load_blocks(rows, options)
        shares = np.array(list(spec.shares(arms).values()))
        return cls(spec, blocks, allowance, shares, tuple(record_fates(rows, blocks)))

    @property
    def periods(self) -> int:
        return int(np.ptp(self.blocks.period)) + 1

    @property
    def level(self) -> float:
        """At which each arm is tested, for the family's level to be alpha."""
        return family(self.shares).level(self.spec.alpha)

    @property
    def smallest_arm(self) -> int:
        """Among those after the control."""
        return int(self.shares[1:].argmin())

    def design(self, length: int, draws: int) -> PlaceboSchedules:
        clock, markets = self.blocks.clock, len(np.unique(self.blocks.market))
        return PlaceboSchedules(draws, markets, clock.spell(clock.length), length, self.periods)

    def placebos(self, metric: int, length: int, draws: int) -> list[Placebo]:
        """Schedules of this length, shared out among the latest stretches of the past."""
        runs.step(f"Running placebo schedules of {wording.counted(length, 'block')}")
        windows, placebos = list(self._windows(metric, length)), []
        if not windows:
            raise InputError(
                f"A test of {wording.counted(length, 'period')} would have fewer than "
                f"{FEWEST_BLOCKS} blocks with a value. Make it longer, or `block` shorter."
            )
        rng, arms = np.random.default_rng(self.spec.seed), len(self.shares)
        for window, blocks in enumerate(windows):
            series = Series(blocks, blocks.outcomes[metric], time_terms(blocks))
            for _ in range(window, draws, len(windows)):
                runs.stop_if_cancelled()
                drawn = rng.choice(arms, len(blocks.arm), p=self.shares)
                model = sharpest(series, Schedule(blocks.market, blocks.period, drawn, arms))
                horizon = self.allowance.horizon(model)
                estimates = [horizon.staying_on(model, arm) for arm in range(1, arms)]
                placebos.append(Placebo(estimates, window))
        return placebos

    def _windows(self, metric: int, length: int) -> Iterator[Blocks]:
        from_end = (self.blocks.period.max() - self.blocks.period) // length
        for place in range(min(self.periods // length, _MOST_WINDOWS)):
            blocks = self.blocks.select(from_end == place)
            if (blocks.outcomes[metric].sizes > 0).sum() >= FEWEST_BLOCKS:
                yield blocks

    def judged(
        self, outcome: Outcome, placebos: Sequence[Placebo], effect: float | None = None
    ) -> tuple[ErrorRates, Check]:
        """The error rates, with the power for an effect, and the check of the false positives."""
        planted = self._draws(outcome, placebos, effect) if effect else None
        name, count = outcome.metric.name, len(placebos)
        rate = error_rates(name, _METHOD, self._draws(outcome, placebos), planted, count)
        return rate, rate_check(rate, count, self.spec.alpha, len(self.blocks.outcomes), _ADVICE)

    def _draws(self, outcome: Outcome, placebos: Sequence[Placebo], effect: float = 0.0) -> Draws:
        spec, arm, level = self.spec, self.smallest_arm, self.level
        change = effect if spec.absolute else effect * scale_of(outcome) if effect else 0.0
        readings = [placebo.read(arm, spec.alpha, change) for placebo in placebos]
        p_own, estimates, lifts = (
            np.array([getattr(own, name) for own in readings], float)
            for name in ("p_value", "estimate", "lift")
        )
        p = np.array([[rule.p_value(own) for own, rule in each.estimates] for each in placebos])
        found = (p_own < level) & (estimates * effect > 0) if effect else (p < level).any(axis=1)
        sets = [(own.ci and (own.ci,)) if spec.absolute else own.lift_set for own in readings]
        covered = [any(a <= effect <= b for a, b in own) if own else np.nan for own in sets]
        return Draws(p, np.asarray(found), np.array(covered, float), lifts)


def scale_of(outcome: Outcome) -> float:
    """The size of the baseline, which turns a lift into an amount."""
    if not outcome.mean:
        raise InputError(f"{outcome.metric.name} averages zero, so its effect needs `absolute`.")
    return abs(outcome.mean)


def placebo_schedules(spec: AaSpec, session: Session) -> AaSwitchbackResult:
    history, draws = History.load(session, spec), spec.draws or DEFAULT_DRAWS
    judged = [
        history.judged(outcome, history.placebos(place, history.periods, draws), spec.effect)
        for place, outcome in enumerate(history.blocks.outcomes)
    ]
    rates, checks = zip(*judged, strict=True)
    return AaSwitchbackResult(
        spec=spec,
        verdict=conclude(rates, checks, spec.alpha),
        checks=checks,
        notes=history.notes,
        kind="schedules",
        effect=spec.effect,
        rates=rates,
        placebos=history.design(history.periods, draws),
    )
