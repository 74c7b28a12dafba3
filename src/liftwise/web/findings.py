"""Runs a spec on a batch of files, and keeps what the page shows of it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from markupsafe import Markup

from liftwise import runs
from liftwise.io.paths import Offered
from liftwise.readout import Readout, execute
from liftwise.render.page import report_content
from liftwise.specs.base import Spec
from liftwise.web import words
from liftwise.web.batches import Batch


@dataclass(frozen=True)
class Finding:
    readout: Readout[Any]
    report: Markup
    batch: Batch
    #: For a demo, what was simulated.
    story: str = ""


def read_out(spec: Spec, offered: Offered) -> Readout[Any]:
    """The one way that the page runs a verb. Its advice names the page's own fields."""
    result = execute(spec, opened=offered).result
    return Readout(result.reworded(partial(words.respelled, spec=type(spec))))


def find(spec: Spec, batch: Batch) -> Finding:
    readout = read_out(spec, batch.offered)
    runs.step("Drawing the report")
    return Finding(readout, report_content(readout.result), batch)
