"""Metrics that count only some of a table's units: those whose own window has closed."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_together
from liftwise.sql.requests import Aggregates
from liftwise.tables.units import ARM, UnitTable
from liftwise.tables.windows import spelled_length


def with_counts(units: UnitTable) -> UnitTable:
    """Each such metric with its units in each arm, and notes on those that it leaves out."""
    names = defaultdict(list)
    for measure in units.measures:
        if measure.counted:
            names[measure.counted, measure.window].append(measure.name)
    if not names:
        return units
    sums = [f"sum({flag(counted)})" for counted, _ in names]
    (table,) = fetch_together([Aggregates(units, sums, by=[ARM])])
    by_arm = np.zeros((len(sums), len(units.arms)), int)
    by_arm[:, table[:, 0].astype(int)] = table[:, 1:].T
    counts = {key: tuple(own) for key, own in zip(names, by_arm.tolist(), strict=True)}
    notes = [
        f"Left out of {wording.joined(names[counted, window])}: "
        f"{wording.counted(units.size - sum(own), 'more unit')} whose window of "
        f"{spelled_length(window)} had not finished."
        for (counted, window), own in counts.items()
        if window and sum(own) < units.size
    ]
    measures = [
        replace(measure, counts=counts[measure.counted, measure.window])
        if measure.counted
        else measure
        for measure in units.measures
    ]
    return replace(units, measures=tuple(measures)).noting(*notes)
