"""From rows, totals or logs to the unit table."""

from liftwise.data.session import Session
from liftwise.data.table import Source
from liftwise.data.units.attributes import WithAttributes
from liftwise.data.units.caps import capped
from liftwise.data.units.logs import units_from_logs
from liftwise.data.units.model import Units
from liftwise.data.units.rows import units_from_rows
from liftwise.data.units.traits import Layout
from liftwise.specs.units import UnitSpec


def load_units(session: Session, spec: UnitSpec, layout: Layout) -> Units:
    source: Source = session.open(spec.data)
    if spec.attributes is not None:
        source = WithAttributes(
            source, session.open(spec.attributes, "the attributes"), str(spec.unit)
        )
    if not spec.events:
        return capped(units_from_rows(source, spec, layout), spec.cap)
    events = {
        name: session.open(data, "the events" if name.isdigit() else name)
        for name, data in spec.events.items()
    }
    return capped(units_from_logs(source, events, spec, layout), spec.cap)
