"""Whether two tests that share units disturb each other.

Arrays are by (the other test's arm, this test's stratum, this test's arm).
"""

import numpy as np

from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import effects_differ_p, same_shares_p

#: In smaller groups, skewed outcomes make the tails of a t statistic too heavy.
_FEWEST_UNITS = 200


def independence_p(counts: Array) -> float:
    """That this test's split is the same in each arm of the other.

    Within strata, since two ramps that rise together make the arms go together.
    """
    arms = range(1 if len(counts) == 2 else len(counts))
    p_values = [same_shares_p(counts[arm], counts.sum(0) - counts[arm]) for arm in arms]
    return min(1.0, min(p_values) * len(p_values))


def interaction_p(n: Array, y: Array, d: Array, yy: Array, yd: Array, dd: Array) -> float | None:
    """That each arm's effect on the ratio of sums y / d is the same in each arm of the other test.

    Effects that add up differ as lifts, and effects that multiply differ as amounts. Neither is an
    interaction that anyone need act on, so both the amounts and the lifts must differ.
    """
    ratio = divide(y, d, otherwise=0.0)
    residual_squares = np.maximum(yy - 2 * ratio * yd + ratio**2 * dd, 0)
    variance = divide(residual_squares * n, d**2 * (n - 1), otherwise=0.0)
    p_values = []
    for arm in range(1, n.shape[2]):
        pair = [0, arm]
        sizes = n[..., pair] * ((n[..., pair] > 1) & (d[..., pair] != 0)).all(-1, keepdims=True)
        precision = divide(sizes.prod(-1), sizes.sum(-1), otherwise=0.0)
        weights = divide(precision, precision.sum(1, keepdims=True), otherwise=0.0)[..., None]
        means = (weights * ratio[..., pair]).sum(1)
        variances = (weights**2 * variance[..., pair]).sum(1)
        smaller = sizes.sum(1).min(-1)
        df = np.where(smaller >= _FEWEST_UNITS, smaller - 1, 0)
        p = effects_differ_p(means[:, 1] - means[:, 0], np.sqrt(variances.sum(1)), df)
        if p is not None and (means[df > 0] > 0).all():
            log_lifts = np.log(divide(means[:, 1], means[:, 0]), where=df > 0, out=0.0 * df)
            errors = np.sqrt(divide(variances, means**2).sum(1))
            p = max(p, effects_differ_p(log_lifts, errors, df) or 0.0)
        p_values += [] if p is None else [p]
    return min(1.0, min(p_values) * len(p_values)) if p_values else None
