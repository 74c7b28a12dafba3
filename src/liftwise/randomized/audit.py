"""Builds an analysis's unit table again, to be looked at rather than reduced."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import Spec
from liftwise.specs.plans import input_paths
from liftwise.tables.export import unit_batches
from liftwise.verbs.ab import open_units

if TYPE_CHECKING:
    import pyarrow as pa


def unit_table(spec: Spec) -> Iterator["pa.RecordBatch"]:
    if not isinstance(spec, AbSpec):
        raise InputError(f"Only ab has a unit table to export, and this is {spec.verb}.")
    if "-" in input_paths(spec):
        raise InputError("Exporting units reads the data again, so it cannot be standard input.")
    with Session(spec) as session:
        yield from unit_batches(open_units(session, spec))
