"""The check that values are missing no more often in one arm than in another."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from liftwise import wording
from liftwise.randomized.checks import imbalance
from liftwise.randomized.summary import Summary
from liftwise.results import Check
from liftwise.stats.arms import DENOMINATOR, NUMERATOR
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM
from liftwise.stats.moments import Moments
from liftwise.tables.units import Measure, UnitTable

_NAME = "missing_values"
# A column that is blank more often than this in every arm means "nothing" by a blank.
_NORMALLY_FILLED = 0.2
# Kinds of row that are always blank blur a loss among the rest, so a hint of one is followed up.
_WORTH_A_LOOK = 0.05


def missing_values(
    units: UnitTable,
    summary: Summary,
    lower_is_better: Collection[str] = (),
    by_kind: Callable[[], Summary] | None = None,
) -> list[Check]:
    """`by_kind` sums the units again, without the kinds of row that have no value by design."""
    measures, gaps = {measure.name: measure for measure in units.measures}, _tested(summary.blanks)
    inside = _tested(summary.blanks_inside)
    if by_kind and any(p < _WORTH_A_LOOK for _, p in inside.values()):
        inside = _tested(by_kind().blanks_inside)
    checks = {
        name: _left_out(measures[name], cells, p, name in lower_is_better)
        for name, (cells, p) in gaps.items()
    }
    for name, (cells, p) in inside.items():
        if _shares(cells).min() <= _NORMALLY_FILLED and (name not in checks or p < ALARM):
            checks[name] = _passed_over(name, cells, p)
    if checks:
        return list(checks.values())
    passed_over = any(cells.mean[..., NUMERATOR].any() for cells in summary.blanks_inside.values())
    ending = ", except in rows that normally have none." if passed_over else "."
    return [Check(_NAME, "pass", f"No outcome is missing{ending}")]


def _tested(blanks: Mapping[str, Moments]) -> dict[str, tuple[Moments, float]]:
    """Those that have any blank, each with the p-value that the arms differ."""
    gaps = {name: cells for name, cells in blanks.items() if cells.mean[..., NUMERATOR].any()}
    p_values = imbalance(list(gaps.values())).tolist() if gaps else []
    return {name: (gaps[name], p) for name, p in zip(gaps, p_values, strict=True)}


def _counts(cells: Moments) -> tuple[Array, Array]:
    by_arm = cells.total(1)
    return by_arm.n * by_arm.mean[:, NUMERATOR], by_arm.n * by_arm.mean[:, DENOMINATOR]


def _shares(cells: Moments) -> Array:
    blank, rows = _counts(cells)
    return np.asarray(blank[rows > 0] / rows[rows > 0])


def _how_many(cells: Moments, noun: str, p: float) -> str:
    (blank, rows), shares = _counts(cells), _shares(cells)
    share = wording.percent(blank.sum() / rows.sum())
    text = f"{wording.counted(round(blank.sum()), noun)} ({share}) with no value."
    if p >= ALARM:
        return text
    ends = f"{wording.percent(shares.min())} to {wording.percent(shares.max())}"
    return f"{text} That differs by arm ({ends}), so this metric is void."


def _passed_over(name: str, cells: Moments, p: float) -> Check:
    message = f"{name} passes over {_how_many(cells, 'row', p)}"
    if p < ALARM:
        message += " Find out why one arm loses values."
    return Check(_NAME, "fail" if p < ALARM else "warn", message, p, name)


def _left_out(measure: Measure, cells: Moments, p: float, lower_is_better: bool) -> Check:
    metric, noun = measure.metric, "row" if measure.blank_rows else "unit"
    names = [name if name.isidentifier() else f'"{name}"' for name in metric.columns]
    values = names if metric.is_per_row else [metric.text]
    message = f"{measure.name} leaves out {_how_many(cells, noun, p)}"
    # Zero is the best of times and of costs, so filling with it would reward never finishing.
    is_extreme = any(part.function == "min" for part in metric.numerator.aggregates)
    if lower_is_better or is_extreme:
        message += f" Measure whether there is a value at all, with ({values[0]}) is not null."
    else:
        fixes = wording.joined([f"coalesce({value}, 0)" for value in values])
        message += (
            f" If a blank is an amount of zero, use {fixes}. If it is a time that never came, "
            "zero would mislead: measure whether it came."
        )
    return Check(_NAME, "fail" if p < ALARM else "warn", message, p, measure.name)
