"""What a change is worth in a year: its effect on one unit, times the units of a year."""

from collections.abc import Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.summary import Summary
from liftwise.results import Reading, Yearly
from liftwise.results.ab import AbEffect
from liftwise.tables.units import UnitTable

_ADVICE = "Use a total for each unit, such as sum(revenue)."


def units_a_year(units: UnitTable, summary: Summary, per_year: float | None) -> dict[str, float]:
    """For each metric that adds up over units, how many of a year's would have a value."""
    if not per_year:
        return {}
    counts = {}
    for measure in units.measures:
        valued, counted = summary.outcomes[measure.name].n.sum(), sum(units.counts_of(measure))
        is_average = units.is_from_logs and valued < counted  # a total of no events is not blank
        functions = {part.function for part in measure.metric.numerator.aggregates}
        # In a table, an extreme may only pick the value that all of a unit's rows repeat.
        is_extreme = units.is_from_logs and functions & {"min", "max"}
        is_average |= bool("avg" in functions or is_extreme) and measure.name not in summary.rates
        if not (measure.denominator or measure.metric.form == "quantile" or is_average):
            counts[measure.name] = per_year * float(valued / counted) if counted else per_year
    if not counts:
        raise InputError(
            "`per_year` needs a metric that adds up over units, which a ratio, a quantile, an "
            f"average or an extreme does not. {_ADVICE}"
        )
    return counts


def with_yearly(
    effects: Sequence[AbEffect], units: UnitTable, a_year: dict[str, float]
) -> list[AbEffect]:
    """A segment has its share of the year's units."""
    if not a_year:
        return list(effects)
    whole = {(own.metric, own.arm): own for own in effects if own.segment is None}

    def yearly(effect: AbEffect) -> Yearly | None:
        everyone = whole[effect.metric, effect.arm]
        if effect.metric not in a_year or not _size(everyone):
            return None
        if units.is_triggered:  # a year's units are all that are exposed
            return _scaled(effect.overall or Reading(), a_year[effect.metric])
        return _scaled(effect.decisive, a_year[effect.metric] * _size(effect) / _size(everyone))

    return [replace(effect, yearly=yearly(effect)) for effect in effects]


def yearly_notes(units: UnitTable, a_year: dict[str, float]) -> list[str]:
    others = [name for name in units.metric_names if name not in a_year]
    if not (a_year and others):
        return []
    return [f"No yearly total for {wording.examples(others)}, as only sums add up. {_ADVICE}"]


def _size(effect: AbEffect) -> int:
    return effect.n_control + effect.n_treated


def _scaled(reading: Reading, units: float) -> Yearly | None:
    if reading.estimate is None:
        return None
    ci = reading.ci and (reading.ci[0] * units, reading.ci[1] * units)
    return Yearly(reading.estimate * units, ci)
