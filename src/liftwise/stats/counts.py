"""Tests on how many units each arm got."""

import numpy as np

from liftwise.stats.arrays import Array, divide
from liftwise.stats.distributions import chi_square_p

#: The p-value at which a trust check of a randomized test fails.
ALARM = 0.001
_FEW_EXPECTED = 10


def sample_ratio_p(counts: Array, shares: Array) -> float:
    """Pearson's test of the counts against the planned shares; exact where an arm is tiny."""
    total, shares = counts.sum(), shares / shares.sum()
    expected = total * shares
    if expected.min() >= _FEW_EXPECTED:
        return float(chi_square_p(((counts - expected) ** 2 / expected).sum(), len(counts) - 1))
    from scipy import special

    whole, size = counts.astype(int), int(total)
    tails = np.minimum(special.bdtr(whole, size, shares), special.bdtrc(whole - 1, size, shares))
    return float(min(1.0, 2 * tails.min() * (len(counts) if len(counts) > 2 else 1)))


def _likelihood_ratio(counts: Array) -> Array:
    """The G statistic that the shares are equal in every row of (..., rows, arms)."""
    rows, arms = counts.sum(-1, keepdims=True), counts.sum(-2, keepdims=True)
    ratio = divide(counts * rows.sum(-2, keepdims=True), rows * arms, otherwise=1.0)
    return np.asarray(2 * (counts * np.log(np.where(counts > 0, ratio, 1.0))).sum((-2, -1)))


def shares_differ_p(counts: Array) -> float:
    """Pearson's test that the arms' shares are the same in every row of (rows, arms)."""
    counts = counts[counts.sum(1) > 0][:, counts.sum(0) > 0]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(chi_square_p(((counts - expected) ** 2 / expected).sum(), df))


def same_shares_p(chosen: Array, others: Array) -> float:
    """That no arm is commoner among the chosen than among the others, within rows of (rows, arms).

    Mantel and Haenszel's (1959) test for each arm, with Bonferroni's correction.
    """
    from scipy import special

    both = chosen + others
    total = both.sum(1, keepdims=True)
    if chosen.sum() > others.sum():
        chosen = others
    drawn, shares = chosen.sum(1, keepdims=True), divide(both, total, otherwise=0.0)
    finite_population = divide(total - drawn, total - 1, otherwise=0.0)
    variances = drawn * shares * (1 - shares) * finite_population
    p_values = []
    for arm in np.flatnonzero(variances.sum(0)):
        rows = variances[:, arm] > 0
        seen, size = chosen[rows, arm].sum(), drawn[rows].sum()
        expected = (drawn[rows, 0] * shares[rows, arm]).sum()
        p = chi_square_p((seen - expected) ** 2 / variances[:, arm].sum(), 1)
        if min(expected, size - expected) < 5 * _FEW_EXPECTED:
            # The normal tail is too thin here, and the binomial's errs on the safe side.
            binomial = int(size), expected / size
            tails = special.bdtr(seen, *binomial), special.bdtrc(seen - 1, *binomial)
            p = max(p, 2 * min(tails))
        p_values.append(float(p))
    return min(1.0, min(p_values, default=1.0) * (len(p_values) if len(p_values) > 2 else 1))


def change_points(counts: Array) -> list[int]:
    """The rows of (times, arms) at which the split changed, by binary segmentation."""
    if min(counts.shape) < 2:
        return []
    before = np.cumsum(counts, axis=0)[:-1]
    evidence = _likelihood_ratio(np.stack([before, counts.sum(0) - before], axis=1))
    cut = int(np.argmax(evidence)) + 1
    if chi_square_p(evidence[cut - 1], counts.shape[1] - 1) * len(before) >= ALARM:
        return []
    later = [cut + point for point in change_points(counts[cut:])]
    return [*change_points(counts[:cut]), cut, *later]


def effects_differ_p(values: Array, errors: Array, df: Array) -> float | None:
    """Welch's test that several independent estimates share one true value."""
    usable = np.isfinite(values) & (errors > 0) & (df > 0)
    values, weights, df, count = values[usable], errors[usable] ** -2.0, df[usable], usable.sum()
    if count < 2:
        return None
    from scipy import special

    spread = (weights * (values - np.average(values, weights=weights)) ** 2).sum() / (count - 1)
    noise = ((1 - weights / weights.sum()) ** 2 / df).sum() / (count**2 - 1)
    return float(special.fdtrc(count - 1, 1 / (3 * noise), spread / (1 + 2 * (count - 2) * noise)))
