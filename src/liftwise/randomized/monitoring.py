"""A test that is read every day: where each metric stands, and where the first one stood."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftwise import wording
from liftwise.decisions.monitor import chance_to_settle, leading_with
from liftwise.decisions.verdict import Goals
from liftwise.randomized.progress import day_of, days_until, start_of
from liftwise.randomized.readings import Evidence
from liftwise.randomized.requests import OVERALL, Axis
from liftwise.randomized.summary import Summary
from liftwise.results import Check, Effect, Verdict
from liftwise.results.ab import AbResult
from liftwise.results.monitor import DateReading, Monitor
from liftwise.sql.instants import DAY, floored
from liftwise.stats.arrays import Array, divide
from liftwise.stats.sequential import Look
from liftwise.tables.units import Measure, UnitTable

_MOST_DATES, _MOST_CELLS = 60, 200_000
_LEAST_SHARE = 1e-9


@dataclass(frozen=True)
class Watch:
    units: UnitTable
    summary: Summary
    goals: Goals
    planned_units: int
    #: Each arm's planned share, in any units.
    split: Mapping[str, float]

    @cached_property
    def looks(self) -> dict[str, Look]:
        """Metrics have windows of their own, so each has its own share of the plan."""
        return {
            measure.name: self._look(measure, self.summary.outcomes[measure.name].n)
            for measure in self.units.measures
        }

    def _look(self, measure: Measure, counts: Array) -> Look:
        """`counts` are the metric's units with a value, by (arm, stratum), today or earlier."""
        so_far = divide(counts.sum(), self.summary.outcomes[measure.name].n.sum(), otherwise=1.0)
        finished = float(so_far) * self.units.finished(measure)
        return Look(
            max(finished * self._worth(counts) / self.planned_units, _LEAST_SHARE),
            -1 if measure.name in self.goals.lower_is_better else 1,
            is_growing=self.units.is_from_logs and not measure.window,
        )

    def _worth(self, counts: Array) -> float:
        """Under a ramp, the weakest comparison's precision over that of the planned split.

        Taken at face value, a large stretch at 99/1 would lower the bound before much was known.
        """
        if self.units.audit.ramp is None:
            return 1.0
        shares = np.array([self.split[arm] for arm in self.units.arms])
        planned = _precisions(counts.sum() * shares[:, None] / shares.sum())
        return min(float(divide(_precisions(counts), planned, otherwise=1.0).min()), 1.0)

    @property
    def _deciding(self) -> list[str]:
        return [self.goals.primary, *self.goals.guardrails]

    @property
    def measured(self) -> float:
        return round(min(self.looks[name].share for name in self._deciding), 8)

    def goes_on(self, verdict: Verdict) -> bool:
        return verdict.decision == "inconclusive" and self.measured < 1

    def over(self, result: AbResult) -> AbResult:
        """The result with its monitor, and a verdict that leads with the progress."""
        monitor = self._monitor(result.verdict, result.effects)
        knows_pace = self.units.is_from_logs
        verdict = leading_with(result.verdict, monitor, self.planned_units, knows_pace=knows_pace)
        checks = (*result.checks, *(self._growing() if result.effects else ()))
        return replace(result, monitor=monitor, verdict=verdict, checks=checks)

    def _growing(self) -> list[Check]:
        if not (names := [name for name in self._deciding if self.looks[name].is_growing]):
            return []
        message = (
            f"Without a window, a unit's {wording.joined(names)} grows from look to look. That "
            "needs wider bounds, which cut a planned 80% power to about 50%. Set `window`."
        )
        return [Check("window", "warn", message)]

    def _monitor(self, verdict: Verdict, effects: Sequence[Effect]) -> Monitor:
        """Without effects, no unit's window has closed."""
        units, goals, names = self.units, self.goals, self._deciding
        measured = self.measured if effects else 0.0
        entries = units.audit.entries
        enrolled = int(entries.arrivals.counts.sum()) if entries else units.size
        progress = enrolled / self.planned_units
        if verdict.decision != "inconclusive" or measured >= 1:
            return Monitor(progress, "stop", 0, measured)

        days = None
        if entries:
            worth = self._worth(self.summary.counts)
            needed = self.planned_units + (1 - worth) * units.size
            days = days_until(
                entries.arrivals, needed, max(entries.windows[name] or 0 for name in names)
            )
        chance = chance_to_settle(effects, goals, self.looks)
        return Monitor(progress, "continue", days, measured, chance)

    @cached_property
    def _primary(self) -> Measure:
        return self.units.measures[self.units.metric_names.index(self.goals.primary)]

    @cached_property
    def dates(self) -> Axis | None:
        """Groups units by how long before the last day their window closed, in days or steps."""
        entries, measure = self.units.audit.entries, self._primary
        if not entries or measure.metric.form == "quantile":  # quantiles do not add up over days
            return None
        start, wait = start_of(entries.arrivals), (measure.window or 1) - 1
        days = max((entries.arrivals.last - start) / DAY, 1)
        most = min(_MOST_DATES, max(_MOST_CELLS // self.summary.counts.size, 1))
        # Early testers join the first day, and get no dates of their own.
        opens = f"greatest({entries.opens}, {start // DAY * DAY})"
        ago = f"({self._last_day + DAY - 1 - wait} - {opens})"
        return Axis("date", floored(ago, math.ceil(days / most) * DAY))

    @property
    def _last_day(self) -> int:
        assert self.units.audit.entries
        return (self.units.audit.entries.arrivals.end - 1) // DAY * DAY

    def by_date(self, evidence: Evidence) -> list[DateReading]:
        """What each day's readout said, or without a window, the units exposed by each day."""
        if not self.dates:
            return []
        measure, sums = self._primary, evidence.sums[self._primary.name, self.dates]
        cells, agos = sums.cells(len(evidence.arms), "date"), sums.levels("date").tolist()
        running = cells.with_sums(np.cumsum(cells.sums[::-1], axis=0))
        readings = []
        for place, ago in enumerate(reversed(agos)):
            if ago < 0 or not running[place].n.any():  # only another metric's window has closed
                continue
            look = self._look(measure, running[place].n)
            date = day_of(self._last_day - ago)
            sample = replace(evidence.sample(measure, running[place], OVERALL), look=look)
            readings += [
                DateReading(
                    **effect.decisive.reading(),
                    metric=measure.name,
                    arm=effect.arm,
                    date=date,
                    measured=look.share,
                )
                for effect in evidence.by_arm([sample])
            ]
        return readings


def _precisions(counts: Array) -> Array:
    """Of each arm against the control, from units by (arm, stratum)."""
    control, treated = counts[0], counts[1:]
    return np.asarray(divide(control * treated, control + treated, otherwise=0.0).sum(-1))
