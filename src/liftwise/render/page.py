"""The readout as HTML: a whole report with charts, or a fragment for a notebook."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from rich.cells import cell_len

from liftwise import wording
from liftwise.render import document
from liftwise.render.blocks import TextTable
from liftwise.render.views import view_of
from liftwise.results import Check, Result
from liftwise.specs import VERBS, spec_type
from liftwise.specs.options import Data, Omitted
from liftwise.specs.spelling import command, provenance
from liftwise.wording import printable_lines

#: How many characters of a table fit across a phone.
_PHONE_COLUMNS = 46
_SHORT_NAME = 9
_SIGNS = {
    **dict.fromkeys(("ship", "pass"), "✓"),
    **dict.fromkeys(("reject", "fail"), "✕"),
    **dict.fromkeys(("untrustworthy", "warn"), "!"),
    "inconclusive": "?",
}


def render_report(result: Result) -> str:
    return _filled("report.html", result, content=report_content(result))


def report_content(result: Result, *, can_repeat: bool = True) -> Markup:
    """The report without its page, for a page that has its styles and more round it."""
    from liftwise.render.charts import canvas, charts_of

    charts = charts_of(result)
    content = _filled(
        "content.html",
        result,
        charts=[(chart, Markup(canvas.svg(chart, place))) for place, chart in enumerate(charts)],
        tally=_tally(result.checks),
        ledger=document.ledger(result),
        audit=_audit(result),
        command=command(result.spec) if can_repeat else None,
        in_memory=_in_memory(result),
    )
    return Markup(content)


def render_fragment(result: Result) -> str:
    return _filled("fragment.html", result)


def _filled(template: str, result: Result, **parts: Any) -> str:
    view = view_of(result)
    shared = {
        "result": result,
        "view": view,
        "headline": document.headline(result, view),
        "tone": document.tone(result, view),
        "subject": _subject(result.name, view.title),
        "body": document.body(result, view),
        "method": document.method(result, view),
        "provenance": provenance(result.spec, result.version),
    }
    return environment().get_template(template).render(shared | parts)


def _subject(name: str | None, title: str) -> str:
    return f"{name} · {title}" if name and wording.quoted(name) not in title else title


@cache
def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("liftwise.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable_lines(value) if type(value) is str else value,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["with_code"] = _with_code
    templates.tests["wide"] = _is_wide
    templates.globals["signs"] = _SIGNS
    return templates


def _with_code(message: str) -> Markup:
    """The options that a message names between backticks, set as code."""
    options = {name for verb in VERBS for name in spec_type(verb).options()}

    def as_code(mention: re.Match[str]) -> str:
        return f"<code>{mention[1]}</code>" if mention[2] in options else mention[0]

    return Markup(re.sub(r"`((\w+)(?: ?=[^`]*)?)`", as_code, escape(printable_lines(message))))


def _is_wide(grid: TextTable) -> bool:
    """Whether a phone needs each row's name on a line of its own."""
    header = [max(title.split() or [""], key=len) for title in grid.header]
    widths = [max(map(cell_len, column)) + 1 for column in zip(header, *grid.rows, strict=True)]
    is_worth_it = len(widths) > (2 if widths[0] > _SHORT_NAME else 4)
    return grid.labels > 0 and is_worth_it and sum(widths) > _PHONE_COLUMNS


def _tally(checks: Sequence[Check]) -> str:
    counts = Counter[str](check.status for check in checks)
    if counts["pass"] == len(checks):
        return f"All {len(checks)} checks passed" if len(checks) > 1 else "Its one check passed"
    words = {"fail": "failed", "warn": "gave a warning", "pass": "passed"}
    clauses = [f"{counts[status]} {word}" for status, word in words.items() if status in counts]
    return f"Of {wording.counted(len(checks), 'check')}, {wording.joined(clauses)}"


def _audit(result: Result) -> TextTable | None:
    """What a statistician needs to work the tests again, with more digits than the tables give."""
    rows = [
        [
            f"{effect.metric}, {effect.arm}",
            *(wording.number(value, digits=6) for value in (effect.estimate, effect.se)),
            *(wording.number(p, digits=3) for p in (effect.p_value, effect.p_adjusted)),
        ]
        for effect in result.effects
        if effect.segment is None
    ]
    header = ["Metric, arm", "Effect", "Standard error", "p", "Corrected p"]
    return TextTable(header, rows) if rows else None


def _in_memory(result: Result) -> list[str]:
    """A sentence for each option that a command cannot spell."""
    return [
        f"Put the path of a file in place of FILE: {name} was a table given in Python."
        if isinstance(declared.kind, Data)
        else f"The command leaves out {name}, which was an object given in Python."
        for name, declared, value in result.spec.chosen()
        for table in (value.values() if isinstance(value, dict) else [value])
        if isinstance(table, Omitted)
    ]
