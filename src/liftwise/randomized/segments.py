"""Effects within segments, and whether they really differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.effects import Fit
from liftwise.randomized.inference import Inference, is_testable
from liftwise.randomized.requests import Axis
from liftwise.results import Check, Reading
from liftwise.results.ab import AbEffect, Heterogeneity
from liftwise.sql.executor import fetch
from liftwise.sql.requests import Rows
from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import ALARM, effects_differ_p, same_shares_p
from liftwise.stats.distributions import normal_quantile
from liftwise.tables.segments import in_reading_order
from liftwise.tables.units import Segment, UnitTable

MOST_SEGMENTS = 1000
_MOST_CELLS = 500_000
_MOST_EFFECTS = 50_000


@dataclass(frozen=True)
class Segmentation:
    """A segment column as an axis, with the label of each code, in the order to read them."""

    name: str
    axis: Axis
    labels: Mapping[int, str]

    def within(self, effect: AbEffect, code: int) -> AbEffect:
        label = self.labels[code]
        return replace(effect, segment=f"{self.name}={label}", column=self.name, value=label)


def find_segments(units: UnitTable, segment: Segment, cells: int) -> Segmentation:
    """`cells` is the number of groups of arm and stratum."""
    code, column = segment.code(units.dialect), segment.column
    distinct = units.select({column: column}, by=[column]).first(2 * MOST_SEGMENTS)
    labels = dict(sorted(fetch(Rows(distinct, [code, column])), reverse=True))
    effects = len(labels) * len(units.measures) * (len(units.arms) - 1)
    if len(labels) > MOST_SEGMENTS or effects > _MOST_EFFECTS or len(labels) * cells > _MOST_CELLS:
        raise InputError(
            f"Column {wording.quoted(segment.name)} has too many values for `segments`. The "
            f"limits are {MOST_SEGMENTS:,} values, {_MOST_EFFECTS:,} effects, and "
            f"{_MOST_CELLS:,} groups of value, arm and stratum. Group its values first."
        )
    codes = {label: number for number, label in labels.items()}
    ordered = {codes[label]: label for label in in_reading_order([*codes], segment.ranges)}
    return Segmentation(segment.name, Axis(column, code), ordered)


def segment_balance(name: str, counts: Array, columns: int) -> Check:
    """That the arms have the same mix of segments, from units by (segment, arm, stratum).

    `columns` is how many segment columns share the chance of a false alarm.
    """
    by_stratum = np.swapaxes(counts, 1, 2)
    everyone = by_stratum.sum(0)
    smallest = min(same_shares_p(own, everyone - own) for own in by_stratum)
    p = min(1.0, smallest * columns * (len(counts) if len(counts) > 2 else 1))
    if p >= ALARM:
        message = f"The arms have the same mix of {wording.quoted(name)} ({wording.p_equals(p)})."
        return Check("segment_balance", "pass", message, p)
    message = (
        f"The arms differ in their mix of {wording.quoted(name)} ({wording.p_equals(p)}), so its "
        "segments are void. Either the change moves units between them, or one is losing units."
    )
    return Check("segment_balance", "warn", message, p)


def voided(effect: AbEffect) -> AbEffect:
    """With its counts and baseline, and no effect to misread."""
    reading = Reading(baseline=effect.baseline, note="Void: the arms differ in who is here.")
    return replace(
        effect, **vars(reading), unadjusted=None, adjustment=None, variance_reduction=None
    )


def heterogeneity(column: str, arms: Sequence[str], fits: Sequence[Fit]) -> list[Heterogeneity]:
    """From one metric's fit in each segment, a test for each of the `arms` that were compared.

    Absolute effects differ whenever baselines do, so the lifts are tested as well.
    """
    rows = []
    for fit in fits:
        absolute, lifts = fit.estimated.adjusted, np.nan_to_num(fit.estimated.adjusted.lift)
        error, gap_error = (
            np.maximum(effect.se, (effect.pooled or effect).se) * is_testable(fit.estimated.raw)
            for effect in (absolute, absolute.beyond_lift(lifts))
        )
        lift_error = divide(gap_error, np.abs(absolute.baseline), otherwise=0.0)
        rows.append([absolute.effect, error, lifts, lift_error, np.asarray(absolute.df)])
    inference = fits[0].inference
    by_arm = zip(arms, np.transpose(rows, (2, 1, 0)), strict=True)
    return [
        Heterogeneity(
            column,
            fits[0].sample.measure.name,
            arm,
            p_value=_at_any_look(effects_differ_p(effects, errors, df), inference),
            lift_p_value=_at_any_look(effects_differ_p(lifts, lift_errors, df), inference),
        )
        for arm, (effects, errors, lifts, lift_errors, df) in by_arm
    ]


def _at_any_look(p: float | None, inference: Inference) -> float | None:
    """In a monitored test, the p-value's normal score is held against the bound for a gain."""
    if not (p and inference.look):
        return p
    score = -normal_quantile(p / 2) * inference.look.direction
    return float(inference.bounds(np.inf).tail(np.asarray(score)))
