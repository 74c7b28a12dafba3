"""Finds, by its structure, a column whose values were randomized though it was not named."""

from collections.abc import Callable, Sequence

import numpy as np

from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_together
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.requests import Aggregates
from liftwise.stats.arrays import divide
from liftwise.tables.assignment import Assignments
from liftwise.tables.spare import Spare
from liftwise.tables.units import ARM, Repeats

# One or two values an arm describe the arm, as its landing page does.
_FEWEST_IN_AN_ARM = 3
# Of the values that chance would put in several arms, a randomized column has this share at most.
_MOST_MIXED = 0.1
_BY_CHANCE = 1e-6
_MATERIAL = 1.15
_MOST_METRICS = 10


def find_clusters(
    spare: Sequence[Spare], load: Callable[[Sequence[str]], Assignments], metrics: Sequence[Metric]
) -> Repeats | None:
    """The column that is nested in the arms and would raise an error the most, if any would much.

    `load` reads the table again, with more columns as labels.
    """
    names = [
        column.name
        for column in spare
        if column.repeated and column.mixed <= _MOST_MIXED * column.repeated
    ]
    if not names:
        return None
    assigned = load(names)
    nested = [_repeats(assigned, name, metrics) for name in names if _is_nested(assigned, name)]
    worst = max(nested, key=lambda repeats: repeats.inflation or 0, default=None)
    return worst if worst and (worst.inflation or 0) > _MATERIAL else None


def _is_nested(assigned: Assignments, name: str) -> bool:
    column, arms = assigned.table.labels[name].sql, assigned.arms
    tallies = {"n": "count(*)", ARM: f"min({arms.sql})"}
    tallies["is_mixed"] = flag(f"min({arms.sql}) <> max({arms.sql})")
    values = assigned.rows.where(f"{column} is not null").select(tallies, by=[column])
    request = Aggregates(values.where("n > 1"), ["count(*)", "sum(is_mixed)"], by=["n", ARM])
    size, arm, count, mixed = fetch_together([request])[0].T
    shares = np.array(arms.rows) / sum(arms.rows)
    stays = np.maximum((shares ** size[:, None]).sum(1), 1e-300)
    by_arm = np.bincount(arm.astype(int), count - mixed, len(shares))
    return bool(
        by_arm.min() >= _FEWEST_IN_AN_ARM
        and mixed.sum() <= _MOST_MIXED * count @ (1 - stays)
        and (count - mixed) @ np.log(stays) < np.log(_BY_CHANCE)
    )


def _repeats(assigned: Assignments, name: str, metrics: Sequence[Metric]) -> Repeats:
    """With the largest ratio, over the metrics, of the error by cluster to the error by row."""
    table, column = assigned.table, assigned.table.labels[name].sql
    rows, inflation = assigned.rows.where(f"{column} is not null"), 0.0
    for metric in metrics[:_MOST_METRICS]:
        y, *bottom = (table.dialect.double(side.sql(table)) for side in metric.formulas)
        d = bottom[0] if bottom else "1"
        columns = {ARM: assigned.arms.sql, "cluster_id": column, "y": y, "d": d}
        own = rows.select(columns).where("y is not null and d is not null")
        clusters = own.select({ARM: ARM, "y": "sum(y)", "d": "sum(d)"}, by=[ARM, "cluster_id"])
        sums = ["count(*)", "sum(y)", "sum(d)", "sum(y * y)", "sum(y * d)", "sum(d * d)"]
        tables = fetch_together([Aggregates(part, sums, by=[ARM]) for part in (own, clusters)])
        by_row, by_cluster = map(_variance, tables)
        inflation = max(inflation, float(divide(by_cluster, by_row, otherwise=0.0)) ** 0.5)
    counts = Aggregates(rows, ["count(*)", f"count(distinct {column})"])
    size, distinct = fetch_together([counts])[0][0]
    return Repeats(name, int(size), int(distinct), inflation)


def _variance(sums: np.ndarray) -> float:
    """Of each arm's ratio of totals, by the delta method, added over the arms."""
    _, n, y, d, yy, yd, dd = sums.T
    ratio = divide(y, d, otherwise=0.0)
    squares = np.maximum(yy - 2 * ratio * yd + ratio**2 * dd, 0)
    return float(divide(squares * n, d**2 * (n - 1), otherwise=0.0).sum())
