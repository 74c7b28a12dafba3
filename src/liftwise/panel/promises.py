"""What a rollout of one length could find, from the least effects that rehearsals would have."""

import math
from dataclasses import dataclass

import numpy as np

from liftwise import runs
from liftwise.panel.estimators.backtest import count_windows
from liftwise.panel.history import History
from liftwise.panel.placebos import Placebos
from liftwise.results import Reading
from liftwise.results.plan import AtLength, Design, Detectable
from liftwise.specs.plan import PlanSpec
from liftwise.stats.arrays import Array, divide, finite
from liftwise.stats.distributions import t_quantile
from liftwise.stats.reading import read

_CURVE_POINTS, _QUANTILES = 40, 200
#: The error that `did` states counts for as many of the units' own misses.
_STATED_WINDOWS = 4


@dataclass(frozen=True)
class Promise:
    """Sizes are in the terms of `mde`: lifts, or with `absolute` amounts."""

    spec: PlanSpec
    history: History
    length: int
    #: In order, the least effect that would have moved each rehearsal's interval clear of zero.
    thresholds: Array
    #: How often the named units themselves were tried, if the promise is theirs.
    own_launches: int | None = None

    @property
    def size(self) -> float:
        """The effect that is found with the power that is wanted."""
        place = math.ceil(round(self.spec.wanted_power * len(self.thresholds), 9)) - 1
        return float(self.thresholds[place])

    @property
    def power(self) -> float:
        return self._power_at(abs(self.spec.mde)) if self.spec.mde else self.spec.wanted_power

    @property
    def at_length(self) -> AtLength:
        period_days = self.history.period_days
        days = math.ceil(self.length * period_days) if period_days else None
        return AtLength(
            periods=self.length, days=days, **vars(self.detectable(self.size, self.power))
        )

    @property
    def cost(self) -> float | None:
        """Of bringing about the detectable effect, in every treated unit and period."""
        amount = self.at_length.mde_absolute
        if not self.spec.cost_per_unit or amount is None:
            return None
        volume = float(self.history.volumes[self.history.named].sum())
        return self.spec.cost_per_unit * abs(amount) * volume * self.length

    @property
    def design(self) -> Design:
        return Design(units=tuple(self.history.names), budget=self.cost, **vars(self.at_length))

    def detectable(self, size: float, power: float | None) -> Detectable:
        change, scale = self.spec.direction(self.history.metric) * size, abs(self.history.baseline)
        is_amount = self.spec.absolute
        lift, amount = (divide(change, scale), change) if is_amount else (change, change * scale)
        return Detectable(mde=finite(lift), mde_absolute=finite(amount), power=power)

    def power_curve(self) -> tuple[Detectable, ...]:
        reachable = self.thresholds[np.isfinite(self.thresholds)]
        if not len(reachable):
            return ()
        sizes = np.linspace(0, np.quantile(reachable, 0.99), _CURVE_POINTS)
        return tuple(self.detectable(size, self._power_at(size)) for size in sizes.tolist())

    def _power_at(self, size: float) -> float:
        return float((self.thresholds < size).mean())


def from_placebos(spec: PlanSpec, placebos: Placebos) -> Promise:
    direction = spec.direction(placebos.history.metric)

    def threshold(reading: Reading) -> float:
        if not reading.ci:
            return math.inf
        gap = -reading.ci[0] if direction > 0 else reading.ci[1]
        return float(divide(gap, _scale(spec, reading), otherwise=math.inf))

    thresholds = np.sort(list(map(threshold, placebos.readings)))
    return Promise(spec, placebos.history, placebos.length, thresholds)


def from_own_launches(spec: PlanSpec, history: History, length: int, launches: Array) -> Promise:
    """For the named units themselves, launched at each of these periods.

    Their few misses cannot trace a distribution. So each launch gives the width of an interval,
    and the miss is Student's t, at the stated error corrected by how far they really missed.
    """
    readings = []
    for launch in launches:
        runs.stop_if_cancelled()
        fit = history.measure(history.rollout(history.named, int(launch), length))
        readings.append(read(fit.estimate, fit.rule, spec.alpha) if fit else Reading())
    windows = count_windows(launches, length)
    squares = [((reading.estimate or 0) / reading.se) ** 2 for reading in readings if reading.se]
    df = windows + _STATED_WINDOWS
    spread = math.sqrt((windows * np.mean(squares or [1]) + _STATED_WINDOWS) / df)
    misses = spread * t_quantile((np.arange(_QUANTILES) + 0.5) / _QUANTILES, df)

    thresholds = np.full((len(readings), _QUANTILES), math.inf)
    for row, reading in zip(thresholds, readings, strict=True):
        if reading.ci and reading.se and (scale := _scale(spec, reading)):
            row[:] = (np.ptp(reading.ci) / 2 + reading.se * misses) / scale
    return Promise(spec, history, length, np.sort(thresholds.ravel()), len(launches))


def _scale(spec: PlanSpec, reading: Reading) -> float:
    return 1.0 if spec.absolute else abs((reading.baseline or 0) + (reading.estimate or 0))
