"""The columns that make a quantile a ratio."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from liftwise.sql.dialect import flag, lookup
from liftwise.sql.executor import hold
from liftwise.sql.expressions.metrics import infinite_values
from liftwise.sql.requests import Relation, listed
from liftwise.stats.quantiles import QuantileCurve
from liftwise.tables.curves import curve_points
from liftwise.tables.units import ARM, STRATUM, UNIT_ID, Measure, Segment, UnitTable

#: Curves by (segment code, arm). Overall, the code is 0.
Curves = Mapping[tuple[int, int], QuantileCurve]


def quantile_curves(values: Relation, probability: float) -> Curves:
    """Of a relation of (part, arm_number, value, weight)."""
    points = curve_points(values, probability)
    return {key: QuantileCurve(probability, *rows) for key, rows in points.items()}


def as_shares(units: UnitTable) -> tuple[UnitTable, dict[tuple[str, str], Curves]]:
    """Turn each quantile metric into the share of a unit's values up to its arm's quantile.

    The curves are returned by (metric, segment column), with "" for the overall ones.
    """
    measures = []
    curves: dict[tuple[str, str], Curves] = {}
    for measure in units.measures:
        if measure.metric.form == "quantile":
            thresholds = {}
            for segment in (None, *units.segments):
                axis = segment.column if segment else ""
                curves[measure.name, axis] = curves_of(units, measure, segment)
                thresholds[axis] = _threshold(units, segment, curves[measure.name, axis])
            units, measure = with_shares(units, measure, thresholds)
        measures.append(measure)
    return replace(units, measures=tuple(measures)), curves


def values_of(units: UnitTable, measure: Measure) -> str:
    """The units, with one row for each of their values."""
    units = units.where(measure.counted or "true")
    if measure.row_values is None:
        return units.with_columns({"value": measure.numerator}).sql
    joined = f"{units.sql} u join {measure.row_values.sql} v on u.{UNIT_ID} = v.{UNIT_ID}"
    return f"(select u.*, value from {joined})"


def _part(units: UnitTable, segment: Segment | None) -> str:
    return segment.code(units.dialect) if segment else "0"


def curves_of(units: UnitTable, measure: Measure, segment: Segment | None) -> Curves:
    part, units = _part(units, segment), units.where(measure.counted or "true")
    values = f"(select {part} as part, v.* from {values_of(units, measure)} v)"
    weighted = f"(select v.*, 1 as weight from {values} v)"
    if units.is_stratified:
        weighted = (
            f"(select v.*, weight from {values} v join {_stratum_weights(units, part)} w "
            f"on v.part = w.part and v.{STRATUM} = w.{STRATUM} and v.{ARM} = w.{ARM})"
        )
    curves = quantile_curves(Relation(units.engine, weighted), measure.metric.quantile or 0.5)
    if not all(np.isfinite(curve.values).all() for curve in curves.values()):
        raise infinite_values(measure.metric.columns)
    return curves


def _stratum_weights(units: UnitTable, part: str) -> str:
    """Weights that give every arm the same mix of the strata that hold all arms.

    As in `stats.arms.stratum_weights`, a stratum's stretches share its size by their precision.
    """
    divide, parent = units.dialect.divide, units.design_axes.get("parent", STRATUM)
    placed = f"(select {part} as part, {parent} as parent, u.* from {units.sql} u)"
    keys, stratum = f"part, parent, {STRATUM}, {ARM}", f"over (partition by part, {STRATUM})"
    sizes = f"select {keys}, count(*) as n from {placed} u group by {keys}"
    precision = divide("1", f"sum({divide('1', 'n')}) {stratum}")
    cells = f"select s.*, {precision} as worth, count(*) {stratum} as arms from ({sizes}) s"
    siblings = "over (partition by part, parent)"
    weight = divide(f"worth * sum(n) {siblings}", f"(n * sum(worth) {siblings})")
    return f"(select {keys}, {weight} as weight from ({cells}) c where arms = {len(units.arms)})"


def _threshold(units: UnitTable, segment: Segment | None, curves: Curves) -> str:
    by_part: dict[int, list[tuple[str, str]]] = {}
    for (part, arm), curve in curves.items():
        by_part.setdefault(part, []).append((str(arm), units.dialect.constant(curve.threshold)))
    pairs = [(str(part), lookup(ARM, arms)) for part, arms in by_part.items()]
    return lookup(_part(units, segment), pairs) if pairs else "0"


def with_shares(
    units: UnitTable, measure: Measure, thresholds: Mapping[str, str]
) -> tuple[UnitTable, Measure]:
    """The metric as shares up to a threshold for each axis, of which "" is the overall one."""
    double = units.dialect.double
    names = {axis: f"below{place}_{measure.numerator}" for place, axis in enumerate(thresholds)}
    flags = {names[axis]: flag(f"value <= {sql}") for axis, sql in thresholds.items()}
    shares = replace(measure, numerator=names.pop(""), segment_numerators=names)
    if measure.row_values is None:
        value = measure.numerator
        columns = {
            name: f"case when {value} is not null then {double(sql.replace('value', value, 1))} end"
            for name, sql in flags.items()
        }
        return units.with_columns(columns), shares

    count = f"per_{measure.numerator}"
    totals = {name: f"sum({sql})" for name, sql in flags.items()} | {count: "count(*)"}
    per_unit = (
        f"select {UNIT_ID}, {listed({name: double(sql) for name, sql in totals.items()})} "
        f"from {values_of(units, measure)} v where value is not null group by {UNIT_ID}"
    )
    joined = (
        f"select u.*, {', '.join(totals)} from {units.sql} u "
        f"left join ({per_unit}) q on u.{UNIT_ID} = q.{UNIT_ID}"
    )
    return hold(replace(units, sql=f"({joined})")), replace(shares, denominator=count)
