"""The effect on those who took the change up: the effect on a metric over that on uptake.

That is Wald's ratio (Angrist, Imbens and Rubin 1996). It takes the arm to have done nothing to
the others. Fieller's set for it is Anderson and Rubin's, which holds however little uptake moved.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftwise.randomized.family import family_of
from liftwise.randomized.inference import Estimated, Inference, estimate, is_testable
from liftwise.randomized.readings import Evidence
from liftwise.randomized.requests import UPTAKE
from liftwise.results import Interval
from liftwise.results.ab import AbEffect
from liftwise.results.uptake import Adopters
from liftwise.stats import small_samples
from liftwise.stats.arms import compare, imbalance_p
from liftwise.stats.arrays import Array, divide, finite, root
from liftwise.stats.counts import ALARM
from liftwise.stats.estimate import Estimate
from liftwise.stats.fieller import ratio_set
from liftwise.stats.moments import Moments
from liftwise.tables.units import Measure

# Rows that pick from (1, numerator, denominator, index, the denominator of those who took it up).
_ONE, _NUMERATOR, _DENOMINATOR, _INDEX, _TAKEN = np.eye(5)
_ROUNDING = 1e-12
# At this p-value the change may have moved a ratio's denominator. Allowing for that costs little.
_MAY_HAVE_MOVED = 0.05
_OWN_RATIO = (
    "The change seems to have moved the denominator too, so this is the change in the adopters' "
    "own ratio. The effect over all units also holds a shift in their weight."
)
_CHANGE_OF_MIX = (
    "The change moved the number of rows, which mixes a shift in weight into any figure for the "
    "rows that took it up. Measure a total for each unit instead."
)


def with_adopters(effects: Sequence[AbEffect], evidence: Evidence) -> list[AbEffect]:
    adopters = {
        (measure.name, arm): own
        for measure in evidence.measures
        if measure.uptake
        for arm, own in zip(evidence.arms[1:], _by_arm(measure, evidence), strict=True)
    }
    if not adopters:
        return list(effects)
    return [replace(own, adopters=adopters.get((own.metric, own.arm))) for own in effects]


def _by_arm(measure: Measure, evidence: Evidence) -> list[Adopters]:
    sums = evidence.sums[measure.name, UPTAKE].cells(len(evidence.arms))
    level, index = evidence.summary.pilot.level(measure), evidence.indexes[measure.name]
    inference, is_rate = (
        evidence.inference_for(measure.name),
        measure.name in evidence.summary.rates,
    )
    return adopters_by_arm(sums, level, index.is_pooled, inference, is_rate=is_rate)


def adopters_by_arm(
    sums: Moments, level: float, is_pooled: bool, inference: Inference, *, is_rate: bool
) -> list[Adopters]:
    """For a ratio, `sums` end with the numerator of those who took it up."""
    cells = sums.project(np.eye(sums.size)[1:5])
    outcome, uptake, joint = estimate_jointly(cells, level, is_pooled)
    testable = [outcome.raw[place] for place in np.flatnonzero(is_testable(outcome.raw))]
    shared = family_of(testable, inference).level(inference.alpha) if testable[1:] else None
    moved = imbalance_p(compare(cells.project(np.array([_DENOMINATOR, _ONE, 0 * _ONE]))).estimate)

    by_arm = []
    for place in range(len(moved)):
        own = read_adopters(outcome[place], joint[place], inference, shared, is_rate=is_rate)
        added = own.added_uptake
        if moved[place] < _MAY_HAVE_MOVED and own.ci and math.isfinite(own.ci[1] - own.ci[0]):
            if _is_all_or_nothing(cells):
                gap, _, pair = estimate_jointly(_own_ratio(sums, level, place), 0.0, is_pooled)
                own = read_adopters(gap[place], pair[place], inference, shared, is_rate=is_rate)
                own = replace(own, note=own.note or _OWN_RATIO)
            elif moved[place] < ALARM:
                own = Adopters(note=_CHANGE_OF_MIX)
        control = finite(uptake.adjusted.baseline[place])
        by_arm.append(replace(own, control_uptake=control, added_uptake=added))
    return by_arm


def _is_all_or_nothing(cells: Moments) -> bool:
    """Whether no unit took it up in only some of its rows."""
    products = cells.total((0, 1)).products
    return math.isclose(products[3, 3], products[3, 1], rel_tol=1e-9)


def _own_ratio(sums: Moments, level: float, place: int) -> Moments:
    """Variables whose Wald ratio is the adopters' ratio with the change, less that without it.

    What an arm adds among takers is the adopters' totals with the change, and what it removes
    among the rest is their totals without it (Imbens and Rubin 1997).
    """
    one, y, d, index, takers_d, uncentred = np.eye(6)
    takers_y = uncentred - level * takers_d

    def added(variable: Array) -> float:
        cells = sums.project(np.array([variable, one, 0 * one]))
        return float(compare(cells).estimate.effect[place])

    d_with, d_without = added(takers_d), added(takers_d - d)
    ratio_with = added(takers_y) / d_with
    gap = (y - takers_y) - ratio_with * (d - takers_d)
    # This adds nothing on average, and carries the noise of the ratio with the change.
    gap += d_without / d_with * (takers_y - ratio_with * takers_d)
    return sums.project(np.array([gap, one, index, takers_d - d]))


def estimate_jointly(
    cells: Moments, level: float, is_pooled: bool
) -> tuple[Estimated, Estimated, Estimate]:
    """The effects on the metric and on uptake, and the Estimate of the pair.

    The one estimator is linear in the numerator, so it also gives the covariance: that follows
    from the variance of a third metric, the first less a multiple of the second.
    """
    spread = np.diagonal(cells.total(tuple(range(cells.n.ndim))).scatter)
    multiple = float(root(divide(spread[0], spread[3], otherwise=1.0))) or 1.0
    outcome, uptake, gap = (
        estimate(cells.project(np.array([numerator, _DENOMINATOR, _INDEX])), shift, is_pooled)
        for numerator, shift in (
            (_NUMERATOR, level),
            (_TAKEN, 0.0),
            (_NUMERATOR - multiple * _TAKEN, level),
        )
    )

    def pair(estimates: Sequence[Estimate]) -> Estimate:
        first, second, difference = (own.cov[..., 0, 0] for own in estimates)
        covariance = (first + multiple**2 * second - difference) / (2 * multiple)
        covariance = np.clip(covariance, -root(first * second), root(first * second))
        cov = np.stack([first, covariance, covariance, second], -1).reshape(*first.shape, 2, 2)
        return Estimate(np.stack([own.effect for own in estimates[:2]], -1), cov)

    adjusted = [own.adjusted for own in (outcome, uptake, gap)]
    pooled = pair([own.pooled or own for own in adjusted])
    return outcome, uptake, replace(pair(adjusted), pooled=pooled)


def read_adopters(
    outcome: Estimated,
    joint: Estimate,
    inference: Inference,
    shared: float | None = None,
    *,
    is_rate: bool,
) -> Adopters:
    """By the metric's own rule, so that zero is ruled out exactly when it is for all units.

    `shared` is the level of one comparison among several.
    """
    added = finite(joint.baseline)
    if added is None or not is_testable(outcome.raw):
        return Adopters(added_uptake=added, note="The metric has no p-value.")
    if abs(added) < _ROUNDING:
        return Adopters(added_uptake=0.0, note="Uptake is the same in both arms.")
    ratio, rule = float(joint.effect) / added, inference.rule(outcome.raw, outcome.adjusted)
    is_default = inference.interval in ("auto", "bootstrap")
    scale = float(small_samples.unseen_scale(outcome.raw, is_rate)) if is_default else 1.0

    def pieces_at(alpha: float) -> tuple[Interval, ...]:
        pieces = ratio_set(joint, rule, alpha) or ((ratio, ratio),)
        return pieces if pieces[1:] else (small_samples.scaled_outwards(pieces[0], scale),)

    pieces = pieces_at(inference.alpha)
    ci = _hull(pieces)
    return Adopters(
        added_uptake=added,
        estimate=ratio,
        se=float(joint.subtract(1, ratio).se) / abs(added),
        ci=ci,
        set=pieces,
        ci_adjusted=_hull(pieces_at(shared)) if shared else ci,
        note=_doubt(ci, is_rate=is_rate),
    )


def _doubt(ci: Interval, *, is_rate: bool) -> str | None:
    if not math.isfinite(ci[1] - ci[0]):
        return "Uptake moved too little to bound this."
    if is_rate and (ci[0] > 1 + _ROUNDING or ci[1] < -1 - _ROUNDING):
        return "No rate can move this far, so the arm also acts on those who did not take it up."
    return None


def _hull(pieces: Sequence[Interval]) -> Interval:
    return pieces[0][0], pieces[-1][1]
