"""From rows, totals or logs to the unit table."""

from pathlib import PurePath

from liftwise.io.session import Session
from liftwise.randomized.caps import capped
from liftwise.specs.units import UnitSpec
from liftwise.sql.table import Source
from liftwise.tables.assignment import Layout
from liftwise.tables.attributes import WithAttributes
from liftwise.tables.logs import units_from_logs
from liftwise.tables.rows import units_from_rows
from liftwise.tables.units import UnitTable


def load_units(session: Session, spec: UnitSpec, layout: Layout) -> UnitTable:
    source: Source = session.open(spec.data)
    if spec.attributes is not None:
        source = WithAttributes(
            source, session.open(spec.attributes, "the attributes"), str(spec.unit)
        )
    if not spec.events:
        return capped(units_from_rows(source, spec, layout), spec.cap)
    events: dict[str, Source] = {}
    for name, data in spec.events.items():
        log = session.open(data, "the events" if name.isdigit() else name)
        events[_log_name(name, data, {*events, *spec.events})] = log
    return capped(units_from_logs(source, events, spec, layout), spec.cap)


def _log_name(name: str, data: object, taken: set[str]) -> str:
    """A log that was given no name answers to that of its file."""
    if not name.isdigit():
        return name
    stem = PurePath(data).name.split(".")[0] if isinstance(data, str) else ""
    return stem if stem.isidentifier() and stem not in taken else f"events{name}"
