"""Which variables to sum, for a metric and for a covariate."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.randomized.pilot import Pilot
from liftwise.randomized.requests import OVERALL, Axis, Products
from liftwise.tables.units import Feature, Measure


def metric_products(
    pilot: Pilot,
    measure: Measure,
    terms: Sequence[str] = ("0",),
    order: int = 2,
    by: Axis = OVERALL,
) -> Products:
    """(numerator, denominator, *terms), over the units that have a value."""
    measure = by.of(measure)
    numerator = pilot.centred(measure.numerator, measure.denominator)
    order = 2 if measure.squares else order  # totals hold no cubes
    variables = (numerator, measure.denominator or "1", *terms, *by.extra_variables(measure))
    return Products(variables, pilot.present(measure.numerator), order, by)


def mean_products(sql: str, present: str | None = None) -> Products:
    return Products((sql, "1", "0"), present)


def balance_products(pilot: Pilot, feature: Feature) -> dict[str, Products]:
    """The ways in which a covariate could differ by arm, by their names."""
    column, name = feature.column, wording.quoted(feature.name)
    if feature.is_category:
        flags = _level_flags(pilot, feature)
        return {f"{name} = {label}": mean_products(sql) for label, sql in flags.items()}
    products = {name: mean_products(pilot.centred(column), pilot.present(column))}
    if column in pilot.incomplete:
        products[f"whether {name} is missing"] = mean_products(pilot.indicator(f"{column} is null"))
    return products


def linear_terms(pilot: Pilot, feature: Feature) -> list[str]:
    """A covariate as regressors. A number with nulls is two: filled with zero, and a flag."""
    column = feature.column
    if feature.is_category:
        return list(_level_flags(pilot, feature).values())
    if column not in pilot.incomplete:
        return [pilot.centred(column)]
    return [f"coalesce({pilot.centred(column)}, 0)", pilot.indicator(f"{column} is null")]


def _level_flags(pilot: Pilot, feature: Feature) -> dict[str, str]:
    code = feature.sql(pilot.dialect)
    return {
        wording.quoted(label or "(missing)"): pilot.indicator(
            f"{feature.column} is null" if level is None else f"{code} = {level}"
        )
        for level, label in pilot.levels[feature.column].items()
    }
