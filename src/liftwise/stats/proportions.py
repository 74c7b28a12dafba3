"""Two conversion rates, from counts."""

import math
from collections.abc import Callable

import numpy as np

from liftwise.results import Interval
from liftwise.stats.distributions import normal_quantile
from liftwise.stats.estimate import Estimate
from liftwise.stats.search import bisect

Counts = tuple[int, int]


def rate(counts: Counts) -> float:
    return counts[0] / counts[1]


def rate_variance(counts: Counts) -> float:
    return rate(counts) * (1 - rate(counts)) / counts[1]


def difference(control: Counts, treatment: Counts) -> Estimate:
    control_variance = rate_variance(control)
    return Estimate.of(
        rate(treatment) - rate(control),
        rate(control),
        variance=rate_variance(treatment) + control_variance,
        baseline_variance=control_variance,
        covariance=-control_variance,
    )


def fewest_expected(control: Counts, treatment: Counts) -> float:
    """The smallest expected cell of the two-by-two table, if both arms have one rate."""
    pooled = (control[0] + treatment[0]) / (control[1] + treatment[1])
    return min(pooled, 1 - pooled) * min(control[1], treatment[1])


def wilson_interval(counts: Counts, alpha: float) -> Interval:
    z, (hits, n) = normal_quantile(1 - alpha / 2), counts
    centre, half = hits + z * z / 2, z * math.sqrt(hits * (n - hits) / n + z * z / 4)
    return (centre - half) / (n + z * z) if hits else 0.0, min(1.0, (centre + half) / (n + z * z))


def score_interval(control: Counts, treatment: Counts, alpha: float) -> Interval:
    """The differences that Pearson's test accepts (Mee 1984). At zero, it is the pooled z test."""

    def fitted(log_pull: float, side: int) -> tuple[float, float]:
        pull = side * math.exp(log_pull)
        return _pulled(control, pull), _pulled(treatment, -pull)

    def end(side: int) -> float:
        rejects = _rejecting(control, treatment, alpha)
        control_rate, treated_rate = fitted(
            bisect(lambda x: rejects(*fitted(x, side)), -50, 50)[0], side
        )
        return treated_rate - control_rate

    return end(-1), end(1)


def _pulled(counts: Counts, pull: float) -> float:
    """The rate at which the log likelihood's slope is `pull`.

    The likeliest two rates with a given difference have equal and opposite slopes.
    """
    hits, n = counts
    if pull < 0:
        return 1 - _pulled((n - hits, n), -pull)
    return 2 * hits / (n + pull + math.sqrt((n - pull) ** 2 + 4 * pull * (n - hits)))


def score_ratio_interval(control: Counts, treatment: Counts, alpha: float) -> Interval:
    """The same for the treated rate over the control's (Koopman 1984)."""
    (c_hits, c_n), (t_hits, t_n) = control, treatment
    rejects = _rejecting(control, treatment, alpha)

    def is_rejected(log_ratio: float) -> bool:
        ratio = math.exp(log_ratio)
        # The likeliest control rate is the smaller root of a p^2 - b p + c.
        a, b, c = ratio * (c_n + t_n), ratio * (t_n + c_hits) + c_n + t_hits, c_hits + t_hits
        control_rate = 2 * c / (b + math.sqrt(max(b * b - 4 * a * c, 0)))
        return rejects(control_rate, ratio * control_rate)

    seen = math.log(max(rate(treatment), 1e-18) / max(rate(control), 1e-18))
    low, high = (math.exp(bisect(is_rejected, seen, far)[0]) for far in (-50, 50))
    return low if t_hits else 0.0, high if c_hits else math.inf


def _rejecting(control: Counts, treatment: Counts, alpha: float) -> Callable[[float, float], bool]:
    """Pearson's test of a rate for each arm."""
    limit = normal_quantile(alpha / 2) ** 2

    def term(counts: Counts, p: float) -> float:
        return counts[1] * (rate(counts) - p) ** 2 / max(p * (1 - p), 1e-20)

    return lambda c, t: term(control, c) + term(treatment, t) > limit


def exact_limits(control: Counts, treatment: Counts, alpha: float) -> list[tuple[float, float]]:
    """The two arms' rates at each end of the mid-p interval for the odds ratio, margins fixed."""
    conversions, (seen, size), other = control[0] + treatment[0], treatment, control[1]
    fewest, most = max(0, conversions - other), min(conversions, size)
    reach = 50 + 10 * math.isqrt(min(seen - fewest, most - seen))
    counts = np.arange(max(fewest, seen - reach), min(most, seen + reach) + 1)
    ways = np.array(
        [_log_choose(size, k) + _log_choose(other, conversions - k) for k in counts.tolist()]
    )

    def rates(expected: float) -> tuple[float, float]:
        return (conversions - expected) / other, expected / size

    def is_rejected(expected: float) -> bool:
        c, t = np.clip(rates(expected), 1e-300, 1 - 1e-16)
        logs = ways + (counts - seen) * (math.log(t / (1 - t)) - math.log(c / (1 - c)))
        chances = np.exp(logs - logs.max())
        beyond = counts > seen if expected < seen else counts < seen
        return bool(chances @ (beyond + (counts == seen) / 2) < alpha / 2 * chances.sum())

    return [rates(bisect(is_rejected, seen, far)[0]) for far in (fewest, most)]


def pooled_z(control: Counts, treatment: Counts) -> float:
    """The z statistic whose variance assumes one rate in both arms; NaN if that is 0 or 1."""
    pooled = (control[0] + treatment[0]) / (control[1] + treatment[1])
    variance = pooled * (1 - pooled) * (1 / control[1] + 1 / treatment[1])
    return (rate(treatment) - rate(control)) / math.sqrt(variance) if variance else math.nan


def exact_p(control: Counts, treatment: Counts) -> float:
    """Fisher's test with the mid-p correction: twice the smaller hypergeometric tail."""
    conversions, visitors = control[0] + treatment[0], control[1] + treatment[1]
    if 2 * conversions > visitors:  # count the rarer outcome, so that the sums are short
        return exact_p(*((total - count, total) for count, total in (control, treatment)))
    seen, size = min(control, treatment, key=lambda arm: arm[1])
    other = visitors - size
    likeliest = conversions * size // visitors
    counts = range(max(0, conversions - other), min(conversions, size, likeliest + 500) + 1)
    logs = [_log_choose(size, k) + _log_choose(other, conversions - k) for k in counts]
    total = _log_choose(visitors, conversions)
    chances = {k: math.exp(log - total) for k, log in zip(counts, logs, strict=True)}
    half = chances.get(seen, 0.0) / 2
    below = sum(chance for k, chance in chances.items() if k < seen)
    above = sum(chance for k, chance in chances.items() if k > seen)
    return min(1.0, 2 * (min(below, above) + half))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
