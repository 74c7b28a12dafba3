"""How far a running test has got, and how long it has to go."""

from liftwise.results.ab import Timeline
from liftwise.sql.instants import as_moment
from liftwise.tables.units import UnitTable


def timeline(units: UnitTable) -> Timeline | None:
    """Only logs have one."""
    if not units.audit.entries:
        return None
    arrivals = units.audit.entries.arrivals
    first, last, end = (
        as_moment(time).isoformat(timespec="seconds")
        for time in (arrivals.first, arrivals.last, arrivals.end)
    )
    return Timeline(first, last, end, exposed=int(arrivals.counts.sum()), finished=units.size)
