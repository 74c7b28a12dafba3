"""Fieller's confidence set for the relative lift, effect / |baseline|."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from liftwise.results import Interval
from liftwise.stats.estimate import Estimate
from liftwise.stats.rules import Rule


@dataclass(frozen=True)
class _Pivot:
    """T(r) = (N - rD) / sd(N - rD), with the limits between which it is accepted."""

    effect: float
    baseline: float
    variance: float
    covariance: float
    baseline_variance: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate, limits: Interval, sign: float) -> "_Pivot":
        (effect, baseline, *_), cov = estimate.value.tolist(), estimate.cov.tolist()
        return cls(effect, sign * baseline, cov[0][0], sign * cov[0][1], cov[1][1], *limits)

    def t(self, r: float) -> float:
        variance = self.variance - 2 * r * self.covariance + r * r * self.baseline_variance
        gap = self.effect - r * self.baseline
        return gap / math.sqrt(variance) if variance > 0 else math.copysign(1e300, gap)

    def crossings(self) -> list[float]:
        """Every r at which |T(r)| equals a limit: the roots of A r^2 - 2 B r + C."""
        roots = []
        for q in filter(math.isfinite, {abs(self.low), abs(self.high)}):
            a = self.baseline**2 - q * q * self.baseline_variance
            b = self.effect * self.baseline - q * q * self.covariance
            c = self.effect**2 - q * q * self.variance
            # B^2 - AC with its largest terms cancelled by hand, to keep precision.
            discriminant = q * q * (
                self.baseline**2 * self.variance
                - 2 * self.effect * self.baseline * self.covariance
                + self.effect**2 * self.baseline_variance
            ) - q**4 * (self.variance * self.baseline_variance - self.covariance**2)
            if discriminant >= 0:
                far = b + math.copysign(math.sqrt(discriminant), b)
                roots += [top / bottom for top, bottom in ((far, a), (c, far)) if bottom]
        return roots


def fieller_set(
    estimate: Estimate, limits: Interval, pooled_limits: Interval | None = None
) -> tuple[Interval, ...]:
    """The lifts r whose T(r) lies within `limits`: an interval, one or two rays, or the line.

    With `pooled_limits`, r is rejected only if the pooled-variance T(r) is beyond them too.
    """
    if limits[0] == limits[1]:  # a quantile among tied values is known exactly
        return ((float(estimate.lift), float(estimate.lift)),)
    pivots = _pivots(estimate, limits, pooled_limits, -1.0 if estimate.baseline < 0 else 1.0)
    pieces = _accepted(pivots)
    is_bounded = all(math.isfinite(end) for piece in pieces for end in piece)
    if not (is_bounded or _sign_is_known(pivots[0])):
        pieces = _merged([*pieces, *((-high, -low) for low, high in pieces)])
    if not _accepts(pivots, 0.0):
        # The effect is significant, so effect / |baseline| has the effect's sign.
        pieces = [piece for piece in pieces if (piece[0] >= 0) == (estimate.effect > 0)] or pieces
    return _without_slivers(pieces)


def ratio_set(estimate: Estimate, rule: Rule, alpha: float) -> tuple[Interval, ...]:
    """The set for the first component over the second, whose sign is kept."""
    low, high = map(float, rule.critical(alpha))
    pooled = rule.pooled_critical(alpha)
    pooled_limits = (float(pooled[0]), float(pooled[1])) if pooled else None
    return _without_slivers(_accepted(_pivots(estimate, (low, high), pooled_limits, 1.0)))


def _pivots(
    estimate: Estimate, limits: Interval, pooled_limits: Interval | None, sign: float
) -> list[_Pivot]:
    pivots = [_Pivot.of(estimate, limits, sign)]
    if pooled_limits and estimate.pooled:
        pivots.append(_Pivot.of(estimate.pooled, pooled_limits, sign))
    return pivots


def _sign_is_known(pivot: _Pivot) -> bool:
    q = min(abs(pivot.low), abs(pivot.high))
    return pivot.baseline**2 > q * q * pivot.baseline_variance


def _accepts(pivots: list[_Pivot], r: float) -> bool:
    too_low = too_high = True
    for pivot in pivots:
        t = pivot.t(r)
        too_low, too_high = too_low and t < pivot.low, too_high and t > pivot.high
    return not (too_low or too_high)


def _accepted(pivots: list[_Pivot]) -> list[Interval]:
    """Acceptance changes only at a crossing, so one point decides each stretch between them."""
    cuts = sorted({r for pivot in pivots for r in pivot.crossings()})
    stretches = pairwise([-math.inf, *cuts, math.inf])
    return _merged(stretch for stretch in stretches if _accepts(pivots, _inside(*stretch)))


def _inside(low: float, high: float) -> float:
    if math.isinf(low):
        return 0.0 if math.isinf(high) else high - 1 - abs(high)
    return low + 1 + abs(low) if math.isinf(high) else (low + high) / 2


def _merged(pieces: Iterable[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for low, high in sorted(pieces):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _without_slivers(pieces: list[Interval]) -> tuple[Interval, ...]:
    """Unequal limits can leave small gaps. Only the one between two rays is kept."""
    if len(pieces) < 2:
        return tuple(pieces)
    low, high = pieces[0][0], pieces[-1][1]
    return (pieces[0], pieces[-1]) if math.isinf(low) and math.isinf(high) else ((low, high),)
