"""Which variables to sum, for a metric and for a covariate."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.randomized.pilot import Profile
from liftwise.randomized.requests import Block
from liftwise.tables.units import Feature, Measure, UnitTable


def metric_block(
    profile: Profile, measure: Measure, terms: Sequence[str] = ("0",), order: int = 2
) -> Block:
    """(numerator, denominator, *terms), over the units that have a value."""
    numerator = profile.centred(measure.numerator, measure.denominator)
    order = 2 if measure.squares else order  # totals hold no cubes
    variables = (numerator, measure.denominator or "1", *terms)
    return Block(variables, profile.present(measure.numerator), order)


def mean_block(sql: str, present: str | None = None) -> Block:
    return Block((sql, "1", "0"), present)


def balance_blocks(units: UnitTable, profile: Profile, feature: Feature) -> dict[str, Block]:
    """The ways in which a covariate could differ by arm, by their names."""
    column, name = feature.column, wording.quoted(feature.name)
    if feature.is_category:
        flags = _level_flags(units, profile, feature)
        return {f"{name} = {label}": mean_block(sql) for label, sql in flags.items()}
    blocks = {name: mean_block(profile.centred(column), profile.present(column))}
    if column in profile.incomplete:
        blocks[f"whether {name} is missing"] = mean_block(profile.indicator(f"{column} is null"))
    return blocks


def linear_terms(units: UnitTable, profile: Profile, feature: Feature) -> list[str]:
    """A covariate as regressors. A number with nulls is two: filled with zero, and a flag."""
    column = feature.column
    if feature.is_category:
        return list(_level_flags(units, profile, feature).values())
    if column not in profile.incomplete:
        return [profile.centred(column)]
    return [f"coalesce({profile.centred(column)}, 0)", profile.indicator(f"{column} is null")]


def _level_flags(units: UnitTable, profile: Profile, feature: Feature) -> dict[str, str]:
    code = feature.sql(units.engine)
    return {
        wording.quoted(label or "(missing)"): profile.indicator(
            f"{feature.column} is null" if level is None else f"{code} = {level}"
        )
        for level, label in profile.levels[feature.column].items()
    }
