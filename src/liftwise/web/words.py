"""What the page calls each option, and the library's messages in those words."""

import ast
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress

from liftwise.specs.base import Spec
from liftwise.specs.options import Flag
from liftwise.specs.spelling import MENTION

#: By an option's name, or by its verb and name. Any other option goes by its own name.
LABELS = {
    "absent": "A period without rows is",
    "absolute": "The effect is an amount",
    "adjust": "Adjustment",
    "arm": "Arm column",
    "arms": "Number of arms",
    "attributes": "Table of attributes",
    "before": "Counts before the launch",
    "block": "Length of a block",
    "cooldown": "Cool-down",
    "spend": "Spend column",
    "by_day": "Show the effect day by day",
    "calc.control": "Control",
    "choose": "How many units to pick",
    "control": "Control arm",
    "control_units": "Control units",
    "controls": "Compare with",
    "count": "Count column",
    "covariates": "Columns from before the test",
    "dash": "A dash means",
    "data": "Data file",
    "days": "Days to run",
    "decimal": "Decimal mark",
    "end": "Last period",
    "event_time": "Time of an event",
    "events": "Event log",
    "exclude": "Never pick",
    "history": "File of past units",
    "include": "Always pick",
    "launch": "Launch date",
    "lower_is_better": "Lower is better",
    "margin": "Tolerated loss",
    "mde": "Lift to find",
    "monitor": "We will look every day",
    "mse": "Mean squared error",
    "n_treated": "Number of treated units",
    "outcome": "Late outcome",
    "per_arm": "Units in each arm",
    "per_week": "New units a week",
    "per_year": "Units a year",
    "planned_units": "Planned size",
    "primary": "Deciding metric",
    "sd": "Standard deviation",
    "split": "Planned split",
    "start": "Column of launch dates",
    "sum_squares": "Sums of squares",
    "surrogates": "Early signals",
    "time": "Time column",
    "took": "Column of who took it up",
    "total": "Units in all arms",
    "treated": "Treated column",
    "unit": "Unit column",
    "validation": "Finished tests",
    "where": "Row filter",
    "windows": "Windows for single metrics",
}
#: Where a spec's own help speaks of the command line.
_HELP = {
    "ab.arm": "The column that says which version a row saw.",
    "ab.control": "The version to compare with.",
    "ab.covariates": "They narrow the interval. Tick nothing that the change could have moved.",
    "ab.split": "Only if it was not even, as in control=90, new=10.",
    "calc.before": "Only for a change that was rolled out, and not randomized.",
    "calc.control": "",
    "calc.treatment": "",
    "data": "A name with * stands for several files, read as one table.",
    "did.lower_is_better": "Tick a metric that should fall.",
    "events": "What people did, with a row for each event.",
    "guardrails": "A metric and the loss that it may suffer, such as aov=1% or crashes=0.001 abs.",
    "launch": "The first period with the change, written as in the time column or as 2026-03-02.",
    "plan.lower_is_better": "Plan for a fall, and not a rise.",
}


def label(spec: type[Spec], name: str) -> str:
    return _entry(LABELS, spec, name) or name.replace("_", " ").capitalize()


def help_for(spec: type[Spec], name: str) -> str:
    own = _entry(_HELP, spec, name)
    return respelled(spec.options()[name].help, spec) if own is None else own


def _entry(table: Mapping[str, str], spec: type[Spec], name: str) -> str | None:
    return table.get(f"{spec.verb}.{name}", table.get(name))


def respelled(message: str, spec: type[Spec]) -> str:
    """`cap` is “Cap” on the page, and `cap=0.99` is “Cap” = 0.99."""

    def respell(mention: re.Match[str]) -> str:
        name, literal = mention.groups()
        if name not in spec.options():
            return mention[0]
        shown, kind = f"“{label(spec, name)}”", spec.options()[name].kind
        if not literal:
            return shown
        # A user's own text may look like a mention without being one.
        with suppress(SyntaxError, TypeError, ValueError):
            value = kind.read(ast.literal_eval(literal))
            if isinstance(kind, Flag):
                return shown + (" ticked" if value else " unticked")
            return f"{shown} = {', '.join(kind.words(value))}"
        return mention[0]

    return MENTION.sub(respell, message)


def signature(shown: object) -> int:
    """The script replaces a part of the page only when this number changes."""
    return zlib.crc32(repr(shown).encode())
