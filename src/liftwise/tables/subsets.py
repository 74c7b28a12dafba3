"""Metrics that count only some of a table's units: by their own window, or a trigger."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_together
from liftwise.sql.requests import Aggregates
from liftwise.tables.units import ARM, Measure, UnitTable
from liftwise.tables.windows import spelled_length


def with_counts(units: UnitTable) -> UnitTable:
    """Each such metric with its units in each arm, and notes on those that it leaves out."""
    wholes = [measure.whole or measure for measure in units.measures]
    conditions = sorted({own.counted for own in (*units.measures, *wholes) if own.counted})
    if not conditions:
        return units
    sums = [f"sum({flag(counted)})" for counted in conditions]
    (table,) = fetch_together([Aggregates(units, sums, by=[ARM])])
    by_arm = np.zeros((len(sums), len(units.arms)), int)
    by_arm[:, table[:, 0].astype(int)] = table[:, 1:].T
    counts = {key: tuple(own) for key, own in zip(conditions, by_arm.tolist(), strict=True)}

    def counted(measure: Measure) -> Measure:
        whole = measure.whole and counted(measure.whole)
        return replace(measure, counts=counts.get(measure.counted or ""), whole=whole)

    units = replace(units, measures=tuple(map(counted, units.measures)))
    return units.noting(*_unfinished(units))


def _unfinished(units: UnitTable) -> list[str]:
    names = defaultdict(list)
    for measure in units.measures:
        if measure.window and (waiting := units.size - units.finished(measure)):
            names[measure.window, waiting].append(measure.name)
    return [
        f"Left out of {wording.joined(own)}: {wording.counted(waiting, 'more unit')} whose "
        f"window of {spelled_length(window)} had not finished."
        for (window, waiting), own in names.items()
    ]
