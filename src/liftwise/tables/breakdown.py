"""Counts each arm's units by the columns that no option names, to explain a split."""

import numpy as np

from liftwise.specs.ab import AbSpec
from liftwise.sql.executor import fetch_together
from liftwise.sql.expressions.metrics import parse_filter, parse_metrics
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.stats.arrays import Array
from liftwise.tables.assignment import Design, load_assignments
from liftwise.tables.spare import survey
from liftwise.tables.totals import with_a_row_an_arm

_MOST_VALUES = 1000


def arms_by_column(source: Source, spec: AbSpec, design: Design) -> dict[str, Array]:
    """For each column with few values, the units by (value, arm). A row must be whole units."""
    source = with_a_row_an_arm(source, spec) if spec.count else source
    metrics, keep = parse_metrics(spec.metrics, source), parse_filter(spec.where, source)
    count = source.find(spec.count, "count") if spec.count else None
    named = [source.match(name) for name in (*spec.strata, *spec.controls, spec.unit or "")]
    named += [count, *(name for metric in metrics for name in metric.columns)]
    spare = [
        column.name
        for column in survey(source, named)
        if column.repeated and column.values <= _MOST_VALUES
    ]
    if not spare:
        return {}
    selection = Selection(values=[count] if count else [], labels=spare)
    assigned = load_assignments(source, spec, design, metrics, keep, selection)
    table, arms = assigned.rows, assigned.arms
    size = f"sum({table.number(count)})" if count else "count(*)"
    requests = [
        Aggregates(table, [size], by=[table.dialect.key([table.label(name)]), arms.sql])
        for name in spare
    ]
    tables = zip(spare, fetch_together(requests), strict=True)
    return {name: _pivoted(rows, len(arms.labels)) for name, rows in tables}


def _pivoted(rows: Array, arms: int) -> Array:
    values, place = np.unique(rows[:, 0], return_inverse=True)
    counts = np.zeros((len(values), arms))
    counts[place, rows[:, 1].astype(int)] = rows[:, 2]
    return counts
