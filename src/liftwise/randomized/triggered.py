"""Under a trigger, the effect on all units.

Only triggered units can have been moved, so the overall effect is theirs times their share (Deng
and Hu 2015). It is estimated as any adjusted effect is: by comparing all units' whole metric, and
taking off the arms' difference in the part of it that the change cannot have moved. So the noise
of the share and of the baseline is kept, with their covariance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise.randomized.adjustment import AdjustedSums, Adjustments, sum_adjusted
from liftwise.randomized.family import family_of
from liftwise.randomized.inference import Estimated, Inference, estimate, is_testable
from liftwise.randomized.leaks import Leaks
from liftwise.randomized.readings import Evidence
from liftwise.randomized.requests import OVERALL, Products, sum_products
from liftwise.randomized.summary import Summary
from liftwise.results import Reading
from liftwise.results.ab import AbEffect
from liftwise.stats.arms import DENOMINATOR, INDEX, NUMERATOR, Comparison, compare, stratum_weights
from liftwise.stats.arrays import Array, divide
from liftwise.stats.contrasts import Contrasts, against_control
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments
from liftwise.tables.units import TRIGGERED, Measure, UnitTable

# With fewer triggered units in an arm, a stratum's own mean would hide their noise.
_FEWEST_FOR_A_MEAN = 20
# Rows that pick from a unit's (1, residual that the change can move, whole residual, index).
_ONE, _MOVED, _WHOLE, _INDEX = np.eye(4)


@dataclass(frozen=True)
class _Whole:
    """A metric over all units. Its residuals about the control's ratio add up, as ratios do not."""

    measure: Measure
    ratio: float
    #: Of (numerator, denominator) by (arm, stratum). A unit without a value has zero for both.
    cells: Moments

    def residual(self, measure: Measure, units: UnitTable) -> str:
        ratio = units.dialect.constant(self.ratio)
        return f"coalesce({measure.numerator} - {ratio} * {measure.denominator or 1}, 0)"


def with_overall(
    effects: Sequence[AbEffect],
    units: UnitTable,
    evidence: Evidence,
    adjustments: Adjustments,
    leaks: Leaks,
    *,
    is_complete: bool,
) -> list[AbEffect]:
    """Each effect with its reading over all units, but for quantiles, which do not add up.

    Unless the trigger `is_complete`, that is the plain comparison, which needs no trust in it.
    """
    if not units.is_triggered:
        return list(effects)
    wholes = _wholes(units, evidence.summary.order)
    if is_complete:
        by_metric = _diluted(units, wholes, evidence, adjustments, leaks)
    else:
        by_metric = {name: _plain(whole, evidence) for name, whole in wholes.items()}
    readings = {
        (name, arm): reading
        for name, by_arm in by_metric.items()
        for arm, reading in zip(evidence.compared, by_arm, strict=True)
    }
    return [replace(own, overall=readings.get((own.metric, own.arm))) for own in effects]


def _plain(whole: _Whole, evidence: Evidence) -> list[Reading | None]:
    raw = estimate(whole.cells, 0.0, False, evidence.contrasts).raw
    inference = evidence.inference_for(whole.measure.name)
    level, is_rate = _level(raw, evidence, inference), whole.measure.name in evidence.summary.rates
    return [
        inference.read(raw[place], raw.estimate[place], None, level, is_rate=is_rate)
        for place in range(len(evidence.compared))
    ]


def _level(raw: Comparison, evidence: Evidence, inference: Inference) -> float | None:
    """Each comparison's share of the level, if there are several."""
    testable = [raw[place] for place in np.flatnonzero(is_testable(raw))]
    if len(testable) < 2:
        return None
    family = family_of(testable, inference, share_control=not evidence.contrasts)
    return family.level(inference.alpha)


def _diluted(
    units: UnitTable,
    wholes: Mapping[str, _Whole],
    evidence: Evidence,
    adjustments: Adjustments,
    leaks: Leaks,
) -> dict[str, list[Reading | None]]:
    readings = {}
    triggered = leaks.removed_from(_sum_triggered(units, evidence.summary, adjustments, wholes))
    for name, rest in _sum_the_rest(units, wholes, evidence.summary.order).items():
        # Some strata hold no triggered unit.
        empty = replace(rest, moments=rest.moments.with_sums(0 * rest.moments.sums))
        own, others = (
            sums.cells(len(units.arms)) for sums in (triggered[name, OVERALL] + empty, rest)
        )
        readings[name] = _read(own, others, wholes[name], evidence)
    return readings


def _wholes(units: UnitTable, order: int) -> dict[str, _Whole]:
    requests = {}
    for measure in units.measures:
        if (whole := measure.whole) and measure.metric.form != "quantile":
            y, d = whole.numerator, units.dialect.double(whole.denominator or "1")
            sides = f"coalesce({y}, 0)", f"case when {y} is null then 0 else {d} end", "0"
            requests[whole.name] = whole, Products(sides, whole.counted, order)
    sums = sum_products(units, [request for _, request in requests.values()])
    wholes = {}
    for name, (whole, request) in requests.items():
        cells = sums[request].cells(len(units.arms))
        control = cells[0].total(0).mean
        ratio = float(divide(control[NUMERATOR], control[DENOMINATOR], otherwise=0.0))
        wholes[name] = _Whole(whole, ratio, cells)
    return wholes


def _sum_triggered(
    units: UnitTable, summary: Summary, adjustments: Adjustments, wholes: Mapping[str, _Whole]
) -> AdjustedSums:
    """Of (the residual that the change can move, the whole residual, the metric's own index).

    The two residuals are summed in the places of a numerator and a denominator.
    """
    columns, measures = {}, {measure.name: measure for measure in units.measures}
    for name, whole in wholes.items():
        measure = measures[name]
        moved = measure if measure.starts_at_trigger else whole.measure
        names = f"moved_{measure.numerator}", f"all_{measure.numerator}"
        for column, source in zip(names, (moved, whole.measure), strict=True):
            columns[column] = (
                f"case when {measure.counted} then {whole.residual(source, units)} end"
            )
        measures[name] = Measure(measure.metric, *names)
    if not columns:
        return {}
    for_residuals = replace(
        adjustments,
        indexes={name: replace(adjustments.indexes[name], moments=None) for name in wholes},
        learned=[
            ([replace(own, measure=measures[own.measure.name]) for own in regressions], index)
            for regressions, index in adjustments.learned
        ],
    )
    table = units.where(f"{TRIGGERED} = 1").with_columns(columns)
    table = replace(table, measures=tuple(measures.values()))
    pilot = summary.pilot.with_nulls(columns)
    return sum_adjusted(table, replace(summary, pilot=pilot), for_residuals)


def _sum_the_rest(
    units: UnitTable, wholes: Mapping[str, _Whole], order: int
) -> dict[str, GroupedMoments]:
    """The same for the units that did not trigger, in which nothing can have moved."""
    requests = {}
    for measure in units.measures:
        if whole := wholes.get(measure.name):
            present = f"{whole.measure.counted or 'true'} and not ({measure.counted})"
            residual = whole.residual(whole.measure, units)
            requests[measure.name] = Products(("0", residual, "0"), present, order)
    sums = sum_products(units, requests.values())
    return {name: sums[request] for name, request in requests.items()}


def _read(
    triggered: Moments, rest: Moments, whole: _Whole, evidence: Evidence
) -> list[Reading | None]:
    """For each comparison, at its share of the level."""
    name = whole.measure.name
    inference = evidence.inference_for(name)
    blocks = evidence.contrasts or [against_control(len(evidence.arms))]
    rows = [
        Contrasts(arms[None], coefficients[None])
        for block in blocks
        for arms, coefficients in zip(block.arms, block.coefficients, strict=True)
    ]
    moved = triggered.project(np.array([_MOVED, _ONE, _INDEX]))
    among = estimate(moved, 0.0, evidence.indexes[name].is_pooled, blocks)
    level = _level(among.raw, evidence, inference)

    def reading(own: Estimated, row: Contrasts) -> Reading | None:
        raw = _compare_all(triggered, rest, whole, row, float(own.theta))
        if raw is None or not is_testable(own.raw):
            return None
        # The effect's noise comes from the triggered units, and so does its rule.
        rule, is_rate = inference.rule(own.raw, own.adjusted), name in evidence.summary.rates
        return inference.read(raw, raw.estimate.subtract(INDEX, 1.0), rule, level, is_rate=is_rate)

    return [reading(among[place], row) for place, row in enumerate(rows)]


def _compare_all(
    triggered: Moments, rest: Moments, whole: _Whole, row: Contrasts, theta: float
) -> Comparison | None:
    """Of the whole metric, with the part of it that cannot have moved as its index."""
    (arms,), (coefficients,) = row.arms, row.coefficients
    weights = stratum_weights(whole.cells, row)
    sizes = (weights * whole.cells.mean[arms, :, DENOMINATOR]).sum(-1)
    control_size, treated_size = sizes[coefficients < 0].mean(), sizes[coefficients > 0].mean()
    if not (control_size and treated_size):
        return None
    centres = _centres(triggered[arms, :], whole.cells.n[arms], theta)[:, None]
    metric = _WHOLE / control_size
    moved = (_MOVED - theta * _INDEX - centres * _ONE) / treated_size
    own = triggered.project(np.stack(np.broadcast_arrays(metric, _ONE, metric - moved), axis=1))
    others = rest.project(np.array([metric, _ONE, metric]))
    return compare(others.with_sums(own.sums + others.sums), whole.ratio, contrasts=row)[0]


def _centres(triggered: Moments, sizes: Array, theta: float) -> Array:
    """By stratum, the level at which a chance difference in the triggered shares adds nothing.

    Weighting each arm's mean against its size makes the effect that among the triggered, times
    their share of both arms together.
    """

    def centre(cells: Moments, sizes: Array) -> Array:
        means = cells.mean[..., NUMERATOR] - theta * cells.mean[..., INDEX]
        weights = divide(1, sizes, otherwise=0.0)
        return divide((means * weights).sum(0), weights.sum(0), otherwise=0.0)

    has_enough = triggered.n.min(0) >= _FEWEST_FOR_A_MEAN
    return np.where(has_enough, centre(triggered, sizes), centre(triggered.total(1), sizes.sum(1)))
