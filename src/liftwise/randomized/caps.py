"""Caps on what one unit can contribute to a metric."""

from collections.abc import Mapping
from dataclasses import replace

from liftwise import wording
from liftwise.randomized.quantiles import quantile_curves
from liftwise.sql.executor import fetch_totals
from liftwise.sql.expressions.metrics import find_metric, infinite_values
from liftwise.tables.units import ARM, Measure, UnitTable


def capped(units: UnitTable, cap: float | Mapping[str, float] | None) -> UnitTable:
    """Cap at a quantile of the non-zero values of all arms together, so the cap favours none."""
    if cap is None:
        return units
    names = units.metric_names
    if isinstance(cap, Mapping):
        quantiles = {find_metric(name, names, "cap"): value for name, value in cap.items()}
    else:
        quantiles = dict.fromkeys(names, cap)
    measures = []
    for measure in units.measures:
        if measure.name in quantiles and measure.metric.form != "quantile":
            units, measure = _cap(units, measure, quantiles[measure.name])
            if whole := measure.whole:  # at its own quantile, as it would be without a trigger
                with_whole, whole = _cap(units, whole, quantiles[measure.name], "whole_capped")
                units = replace(with_whole, notes=units.notes)
                measure = replace(measure, whole=whole, starts_at_trigger=False)
        measures.append(measure)
    return replace(units, measures=tuple(measures))


def _cap(
    units: UnitTable, measure: Measure, quantile: float, role: str = "capped"
) -> tuple[UnitTable, Measure]:
    dialect = units.dialect
    size, is_ratio = f"abs({measure.numerator})", measure.metric.form == "ratio"
    if measure.denominator and not is_ratio:  # an average over rows: cap the unit's average
        size = dialect.divide(size, measure.denominator)
    values = units.select({"part": "0", ARM: "0", "value": f"nullif({size}, 0)", "weight": "1"})
    curve = quantile_curves(values, quantile).get((0, 0))
    if curve is None:
        return units, measure
    if curve.values[-1] == float("inf"):
        raise infinite_values(measure.metric.columns)
    limit = dialect.constant(curve.quantile)
    (over,) = fetch_totals(units.where(f"{size} > {limit}"), "count(*)")
    if not over:
        return units, measure

    # A ratio's two sides shrink together, which keeps the unit's own ratio.
    shrink = f"case when {size} > {limit} then {limit} / {size} else 1 end"
    columns = {
        f"{role}_{column}": f"{column} * {shrink}"
        for column in (measure.columns if is_ratio else [measure.numerator])
    }
    note = (
        f"{measure.name} is capped at {wording.number(curve.quantile)} a unit, the {quantile:g} "
        f"quantile of its non-zero values, which changes {wording.counted(over, 'unit')}."
    )
    numerator, *denominator = columns
    measure = replace(
        measure, numerator=numerator, denominator=(*denominator, measure.denominator)[0]
    )
    return units.with_columns(columns).noting(note), measure
