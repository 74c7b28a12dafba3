"""Quantile functions, computed in the engine."""

import numpy as np

from liftwise.sql.executor import fetch
from liftwise.sql.requests import Relation, Rows
from liftwise.stats.arrays import Array
from liftwise.tables.units import ARM

# The curve keeps about this many points a side, ever closer together towards the quantile.
_DETAIL = 2000


def curve_points(values: Relation, probability: float) -> dict[tuple[int, int], Array]:
    """Weighted quantile functions of a relation of (part, arm_number, value, weight).

    For each part and arm, three rows: values, the shares at or below them, and the shares at them.
    Running sums give the same order statistics in every engine; their quantile functions do not.
    """
    groups, double = f"part, {ARM}", values.dialect.double
    tied = (
        f"select {groups}, value, {double('sum(weight)')} as weight from {values.sql} v "
        f"where value is not null group by {groups}, value"
    )
    running = f"sum(weight) over (partition by {groups} order by value rows unbounded preceding)"
    shares = (
        f"select {groups}, value, weight / total as tie, running / total as share from "
        f"(select t.*, {running} as running, sum(weight) over (partition by {groups}) as total "
        f"from ({tied}) t) r"
    )

    def grid(share: str) -> str:
        gap = f"({share} - {values.dialect.constant(probability - 1e-12)})"
        return f"floor(sign({gap}) * sqrt(abs({gap})) * {_DETAIL})"

    is_kept = f"{grid('share')} > {grid('share - tie')} or share > 1 - 1e-12 or share < tie + 1e-12"
    kept = Rows(values.query(shares).where(is_kept), ["part", ARM, "value", "share", "tie"])
    points = np.array(fetch(kept), dtype=float).reshape(-1, 5)
    points = points[np.lexsort(points[:, 2::-1].T)]
    starts = np.flatnonzero(np.diff(points[:, :2], axis=0).any(axis=1)) + 1
    return {
        (int(rows[0, 0]), int(rows[0, 1])): np.ascontiguousarray(rows[:, 2:].T)
        for rows in np.split(points, starts)
        if len(rows)
    }
