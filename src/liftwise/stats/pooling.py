"""Several estimates of one quantity, which may be correlated and may truly differ."""

from dataclasses import dataclass

import numpy as np

from liftwise.stats.arrays import Array
from liftwise.stats.distributions import chi_square_p, two_sided_p
from liftwise.stats.search import bisect

# A few estimates often agree by luck. So their true spread is taken to be the one at which they
# would agree this well or better only this often: an upper confidence limit.
_LUCK = 0.35


@dataclass(frozen=True)
class Pooled:
    #: With the spread allowed for. They add up to 1.
    weights: Array
    #: The variance of the true values; zero for a single estimate, which cannot show it.
    spread: float
    #: That the true values are all zero, tested on their average; and that they are all equal.
    mean_p: float
    spread_p: float | None


def pool(values: Array, cov: Array) -> Pooled:
    """Generalised least squares, with Cochran's Q and the spread from its profile."""
    from scipy import special

    weights, disagreement = _fit(values, cov)
    mean_p = float(two_sided_p(weights @ values / np.sqrt(weights @ cov @ weights)))
    df, identity = len(values) - 1, np.eye(len(values))
    if not df:
        return Pooled(weights, 0.0, mean_p, None)
    lucky, spread = float(special.chdtri(df, 1 - _LUCK)), 0.0
    if disagreement > lucky:
        most = float(np.var(values)) * len(values) / lucky
        spread = bisect(lambda own: _fit(values, cov + own * identity)[1] <= lucky, 0.0, most)[1]
    weights = _fit(values, cov + spread * identity)[0]
    return Pooled(weights, spread, mean_p, float(chi_square_p(disagreement, df)))


def _fit(values: Array, cov: Array) -> tuple[Array, float]:
    """The weights of the most precise average, and Cochran's Q about it."""
    precision = np.linalg.pinv(cov, hermitian=True)
    weights = precision.sum(axis=0) / precision.sum()
    gaps = values - weights @ values
    return weights, float(gaps @ precision @ gaps)
