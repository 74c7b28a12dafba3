"""Two conversion rates, from counts."""

import math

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


def double_difference(before: tuple[Counts, Counts], after: tuple[Counts, Counts]) -> Estimate:
    """The treated change less the control change, over what the treated rate would have been."""
    effect = difference(*after).effect - difference(*before).effect
    counterfactual_variance = sum(map(rate_variance, (*before, after[0])))
    return Estimate.of(
        float(effect),
        rate(after[1]) - float(effect),
        variance=rate_variance(after[1]) + counterfactual_variance,
        baseline_variance=counterfactual_variance,
        covariance=-counterfactual_variance,
    )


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
