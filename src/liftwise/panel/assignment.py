"""Placebo sets of treated units that keep to a design's strata and clusters."""

import numpy as np

from liftwise.panel.estimators.traits import Traits, numbered
from liftwise.stats.arrays import Array


def drawn_by_design(traits: Traits, is_named: Array, count: int, rng: np.random.Generator) -> Array:
    """Whole clusters are treated, unless the named units split one.

    Each stratum gets as many as were named in it or, if none were, its share of `count` units.
    """
    units = len(is_named)
    group = np.arange(units) if traits.clusters is None else numbered(traits.clusters)
    if np.isin(group[~is_named], group[is_named]).any():
        group = np.arange(units)
    first = np.unique(group, return_index=True)[1]
    strata = np.zeros(len(first), int) if traits.strata is None else numbered(traits.strata[first])
    shuffled = np.lexsort((rng.random(len(first)), strata))
    if is_named.any():
        chosen = shuffled[is_named[first][np.argsort(strata, kind="stable")]]
    else:
        wanted = int(np.clip(round(count * len(first) / units), 1, max(len(first) - 1, 1)))
        chosen = shuffled[((np.arange(wanted) + rng.random()) * len(first) / wanted).astype(int)]
    return np.flatnonzero(np.isin(group, chosen))
