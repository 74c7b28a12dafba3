"""Two conversion rates, from counts."""

import math

from liftwise.results import Interval
from liftwise.stats.distributions import normal_quantile
from liftwise.stats.estimate import Estimate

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
    """Newcombe's interval for the difference: the arms' Wilson intervals, joined end by end."""
    (c_low, c_high), (t_low, t_high) = (wilson_interval(arm, alpha) for arm in (control, treatment))
    c, t = rate(control), rate(treatment)
    return t - c - math.hypot(t - t_low, c_high - c), t - c + math.hypot(t_high - t, c - c_low)


def score_lift_set(control: Counts, treatment: Counts, alpha: float) -> tuple[Interval, ...]:
    """Fieller's set, with each arm's Wilson reach in place of q standard errors."""
    (c_low, c_high), (t_low, t_high) = (wilson_interval(arm, alpha) for arm in (control, treatment))
    c, t = rate(control), rate(treatment)

    def lowest_ratio(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
        constant = top_low * (2 * top - top_low)
        spread = (top * bottom) ** 2 - constant * bottom_high * (2 * bottom - bottom_high)
        return constant / (top * bottom + math.sqrt(max(spread, 0))) if constant else 0.0

    inverse = lowest_ratio(c, c_low, t, t_high)
    return ((lowest_ratio(t, t_low, c, c_high) - 1, 1 / inverse - 1 if inverse else math.inf),)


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
