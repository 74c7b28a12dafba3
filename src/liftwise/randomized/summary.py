"""The first pass over the units: every sum that the trust checks need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftwise import progress
from liftwise.randomized.pilot import Profile, take_profile
from liftwise.randomized.requests import Block, Reducer
from liftwise.randomized.terms import balance_blocks, mean_block, metric_block
from liftwise.sql.dialect import flag
from liftwise.sql.expressions.metrics import infinite_values
from liftwise.stats.arms import NUMERATOR
from liftwise.stats.arrays import Array
from liftwise.stats.moments import Moments
from liftwise.tables.units import Feature, Measure, UnitTable

_EVERYONE = Block(("0", "1", "0"))


@dataclass(frozen=True)
class Survey:
    """Moments here have the batch axes (arm, stratum)."""

    units: UnitTable
    profile: Profile
    reducer: Reducer
    extras: Mapping[str, Array]

    @property
    def counts(self) -> Array:
        return self.cells(_EVERYONE).n

    def cells(self, block: Block) -> Moments:
        return self.reducer.cells([block])[0]

    def outcome(self, measure: Measure) -> Moments:
        return self.cells(metric_block(self.profile, measure))

    def balance(self, feature: Feature) -> dict[str, Moments]:
        blocks = balance_blocks(self.units, self.profile, feature)
        return {name: self.cells(block) for name, block in blocks.items()}

    def varies(self, feature: Feature) -> bool:
        parts = (cells.total((0, 1)) for cells in self.balance(feature).values())
        return any(part.scatter[0, 0] > 1e-12 * part.products[0, 0] for part in parts)

    def missing(self, measure: Measure) -> Moments | None:
        """Moments of the rows without a value, over all rows; None if there can be none."""
        block = _missing_block(self.units, self.profile, measure)
        return self.cells(block) if block else None

    def largest_square(self, measure: Measure) -> float:
        """The largest square of one unit's centred numerator."""
        return float(self.extras[_peak(self.profile, measure)].max())

    @cached_property
    def rates(self) -> set[str]:
        """The metrics that count successes, and so read best as percentages."""
        return {measure.name for measure in self.units.measures if self.is_rate(measure)}

    def is_rate(self, measure: Measure) -> bool:
        if measure.metric.form == "quantile":
            return False
        if measure.denominator:
            return not self.extras[_beyond_rate(measure)].any()
        total, level = self.outcome(measure).total((0, 1)), self.profile.level(measure)
        squares, first = total.products[NUMERATOR, NUMERATOR], total.n * total.mean[NUMERATOR]
        # The sum of y (y - 1), with y = centred + level, is zero only by 0s and 1s or by a fluke.
        excess = squares + (2 * level - 1) * first + total.n * level * (level - 1)
        return bool(level in (0, 1) and abs(excess) < 1e-6 and not measure.squares)


def take_survey(units: UnitTable, foresee: Callable[[Profile], Sequence[Block]]) -> Survey:
    """`foresee` gives blocks that later steps will probably want, which can share the pass."""
    progress.step("Summing the units")
    profile = take_profile(units)
    while True:
        reducer, unsure = Reducer(units), _unsure_columns(units, profile)
        blocks = [*_blocks(units, profile), *foresee(profile)]
        counts = {f"count({column})": column for column in unsure}
        extras = reducer.fetch(blocks, extras=[*counts, *_extras(units, profile)])
        overlooked = [column for sql, column in counts.items() if extras[sql].sum() < units.size]
        if not overlooked:
            survey = Survey(units, profile, reducer, extras)
            _require_finite(survey)
            return survey
        profile = profile.with_nulls(overlooked)


def _unsure_columns(units: UnitTable, profile: Profile) -> list[str]:
    if units.multiplicity:
        return []
    columns = [measure.numerator for measure in (*units.measures, *units.daily)]
    columns += [feature.column for feature in units.features if not feature.is_category]
    return [column for column in columns if column not in profile.incomplete]


def _blocks(units: UnitTable, profile: Profile) -> list[Block]:
    blocks = [_EVERYONE, *(metric_block(profile, measure) for measure in units.measures)]
    blocks += filter(None, (_missing_block(units, profile, each) for each in units.measures))
    for feature in units.features:
        blocks += balance_blocks(units, profile, feature).values()
    return blocks


def _missing_block(units: UnitTable, profile: Profile, measure: Measure) -> Block | None:
    if measure.blank_rows:
        return Block((*measure.blank_rows, "0"))
    has_no_rows = units.is_from_logs and measure.metric.is_per_row  # no events, so no blank ones
    if measure.numerator not in profile.incomplete or has_no_rows:
        return None
    return mean_block(profile.indicator(f"{measure.numerator} is null"))


def _extras(units: UnitTable, profile: Profile) -> list[str]:
    peaks = [_peak(profile, measure) for measure in units.measures]
    return [*peaks, *(_beyond_rate(each) for each in units.measures if each.denominator)]


def _peak(profile: Profile, measure: Measure) -> str:
    centred = profile.centred(measure.numerator, measure.denominator)
    return f"max({centred} * {centred})"


def _beyond_rate(measure: Measure) -> str:
    y, d = measure.numerator, measure.denominator
    return f"max({flag(f'{y} < 0 or {y} > {d} or {y} <> floor({y})')})"


def _require_finite(survey: Survey) -> None:
    for measure in survey.units.measures:
        if not np.isfinite(survey.outcome(measure).sums).all():
            raise infinite_values(measure.metric.columns)
    for feature in survey.units.features:
        if not all(np.isfinite(cells.sums).all() for cells in survey.balance(feature).values()):
            raise infinite_values([feature.name])
