"""Finds where a test's split changed, so that early and late units are not compared."""

from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.sql.dialect import flag
from liftwise.sql.instants import spelled
from liftwise.stats.counts import change_points
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import PARENT, STRATUM, UnitTable


def within_ramp(units: UnitTable) -> UnitTable:
    """If the split changed over time, make each stretch of constant split a stratum."""
    entries = units.audit.entries
    if not (entries and (cuts := change_points(entries.counts))):
        return units
    starts = entries.hours[cuts].tolist()
    stretch = " + ".join(flag(f"{EXPOSED} >= {start}") for start in starts)
    if units.is_stratified:
        stretch = units.dialect.key([STRATUM, stretch])
    strata = {STRATUM: stretch, PARENT: STRATUM if units.is_stratified else "0"}
    times = wording.joined([spelled(start) for start in starts[:5]])
    note = (
        f"The split changed at {times}{' and later' if len(starts) > 5 else ''}, so arms are "
        f"compared within each of {len(starts) + 1} stretches."
    )
    return replace(
        units.noting(note),
        sql=units.select({name: name for name in units.columns} | strata).sql,
        is_stratified=True,
        audit=replace(units.audit, ramp=np.add.reduceat(entries.counts, [0, *cuts])),
    )
