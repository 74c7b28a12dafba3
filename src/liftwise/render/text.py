"""The readout as terminal text."""

import io
import sys
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from liftwise.render import document
from liftwise.render.blocks import Block, Bullets, Checks, Heading, Paragraph, TextTable, View
from liftwise.render.views import view_of
from liftwise.results import Result
from liftwise.specs.spelling import provenance
from liftwise.wording import printable

WIDTH = View.width
_GAP = 2
_NARROWEST_LABEL = 12
_COLOURS = {
    **dict.fromkeys(("ship", "pass"), "green"),
    **dict.fromkeys(("inconclusive", "warn"), "yellow"),
    **dict.fromkeys(("reject", "untrustworthy", "fail"), "red"),
}


def render_text(result: Result, *, colour: bool = False) -> str:
    view = view_of(result)
    style = "bold" if view.headline else f"bold {_COLOURS[result.verdict.decision]}"
    headline = document.headline(result, view).upper() + ":"
    parts: list[RenderableType] = [_text(view.title), ""]
    parts.append(Text.assemble((headline, style), " ", _text(result.verdict.reason)))
    blocks = [*document.body(result, view), Paragraph(provenance(result.spec, result.version))]
    for previous, block in zip([None, *blocks], blocks, strict=False):
        parts += [] if isinstance(previous, Heading) else [""]
        parts.append(_laid_out(block, view.width))
    return _printed(parts, colour, view.width)


def wrapped(text: str) -> str:
    return _printed([_text(text)], colour=False)


def _printed(parts: Sequence[RenderableType], colour: bool, width: int = WIDTH) -> str:
    console = Console(
        file=(page := io.StringIO()),
        width=width,
        color_system="standard" if colour else None,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(Group(*parts))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _text(text: str, style: str = "") -> Text:
    """As Text, so that Rich reads no markup in it."""
    return Text(for_terminal(text), style, overflow="fold")


def _laid_out(block: Block, width: int) -> RenderableType:
    match block:
        case Heading(text):
            return _text(text, "bold")
        case Paragraph(text):
            return _text(text)
        case Bullets(items):
            return _hanging([(Text("-"), item) for item in items], gap=1)
        case Checks(checks):
            marked = [
                (
                    Text(check.status.upper(), _COLOURS[check.status]),
                    f"{check.name}: {check.message}",
                )
                for check in checks
            ]
            return _hanging(marked, _GAP)
        case TextTable():
            return _table(block, width)


def _hanging(items: Sequence[tuple[Text, str]], gap: int) -> Table:
    table = Table.grid(Column(no_wrap=True), Column(), padding=(0, gap, 0, 0))
    for marker, text in items:
        table.add_row(marker, _text(text))
    return table


def _table(block: TextTable, width: int) -> Table:
    """Names wrap before figures do."""
    header, *rows = ([_text(cell) for cell in row] for row in (block.header, *block.rows))
    widths = [
        max(cell.cell_len for cell in column) + _GAP for column in zip(header, *rows, strict=True)
    ]
    figures_fit = sum(widths[block.labels :]) + block.labels * _NARROWEST_LABEL <= width
    # Closer columns are easier to read than a name that is broken in two.
    fits_if_closer = sum(widths) - _GAP > width >= sum(widths) - len(widths) - 1
    table = Table.grid(padding=(0, 1 if fits_if_closer else _GAP, 0, 0))
    for place in range(len(header)):
        is_figure = place >= block.labels
        table.add_column(
            justify="right" if is_figure else "left", no_wrap=is_figure and figures_fit
        )
    table.add_row(*header)
    table.add_row(*(Rule(characters="-", style="") for _ in header))
    for row in rows:
        table.add_row(*row)
    return table


def for_terminal(text: str) -> str:
    """Printable text, with what standard output cannot encode spelled out as well."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def shortened(text: str, width: int) -> str:
    """A name in at most this many columns. Both of its ends stay, as either may tell it apart."""
    text = printable(text)
    if cell_len(text) <= width:
        return text
    tail = chop_cells(text[::-1], width // 3)[0][::-1]
    return f"{chop_cells(text, width - cell_len(tail) - 1)[0]}…{tail}"
