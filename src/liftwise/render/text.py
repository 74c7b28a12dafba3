"""The readout as terminal text."""

import sys
import unicodedata
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells

from liftwise.render import document
from liftwise.render.blocks import Block, Bullets, Checks, Command, Heading, Paragraph, TextTable
from liftwise.render.views import view_of
from liftwise.results import Result
from liftwise.specs.spelling import provenance

WIDTH = 80
_GAP = "  "
_NARROWEST_LABEL = 12
_BOLD = "1"
_COLOURS = {
    **dict.fromkeys(("ship", "pass"), "32"),
    **dict.fromkeys(("inconclusive", "warn"), "33"),
    **dict.fromkeys(("reject", "untrustworthy", "fail"), "31"),
}


def render_text(result: Result, *, colour: bool = False) -> str:
    view, page = view_of(result), _Page(colour)
    decision = result.verdict.decision
    headline = document.headline(result, view).upper() + ":"
    first, *rest = wrapped(f"{headline} {result.verdict.reason}")
    style = _BOLD if view.headline else f"{_BOLD};{_COLOURS[decision]}"
    page.lines += [*wrapped(view.title), "", page.styled(headline, style) + first[len(headline) :]]
    page.lines += rest

    blocks = [*document.body(result, view), Paragraph(provenance(result.spec))]
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if not isinstance(previous, Heading):
            page.lines.append("")
        page.add(block)
    return "\n".join(line.rstrip() for line in page.lines)


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode() if unicodedata.category(char)[0] == "C" else char
        for char in text
    )


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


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


def wrapped(text: str, width: int = WIDTH) -> list[str]:
    """Lines that fit, counting wide characters as two columns."""
    lines = [""]
    for word in for_terminal(text).split(" "):
        if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines += chop_cells(word, width) if cell_len(word) > width else [word]
    return lines[1:]


class _Page:
    def __init__(self, colour: bool) -> None:
        self.colour = colour
        self.lines: list[str] = []

    def styled(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour else text

    def add(self, block: Block) -> None:
        match block:
            case Heading(text):
                self.lines += [self.styled(line, _BOLD) for line in wrapped(text)]
            case Paragraph(text):
                self.lines += wrapped(text)
            case Command(text):
                self.lines.append(_GAP + for_terminal(text))
            case Bullets(items):
                for item in items:
                    self._hanging("- ", 2, item)
            case Checks(checks):
                for check in checks:
                    status = self.styled(check.status.upper(), _COLOURS[check.status])
                    self._hanging(status + _GAP, 6, f"{check.name}: {check.message}")
            case TextTable():
                self._grid(block)

    def _hanging(self, marker: str, indent: int, text: str) -> None:
        first, *rest = wrapped(text, WIDTH - indent)
        self.lines += [marker + first, *(" " * indent + line for line in rest)]

    def _grid(self, grid: TextTable) -> None:
        rows = [[for_terminal(cell) for cell in row] for row in (grid.header, *grid.rows)]
        widths = _fitted([max(map(cell_len, column)) for column in zip(*rows, strict=True)], grid)
        rule = ["-" * width for width in widths]
        for row in (rows[0], rule, *rows[1:]):
            self.lines += _row_lines(row, widths, grid.labels)


def _fitted(widths: list[int], grid: TextTable) -> list[int]:
    """Narrow the widest names, and only then the widest figures, until the table fits."""
    while sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
        names = widths[: grid.labels]
        candidates = names if max(names, default=0) > _NARROWEST_LABEL else widths
        widths[candidates.index(max(candidates))] -= 1
    return widths


def _row_lines(row: Sequence[str], widths: Sequence[int], labels: int) -> list[str]:
    cells = [
        [cell] if cell_len(cell) <= width else wrapped(cell, width)
        for cell, width in zip(row, widths, strict=True)
    ]
    lines = []
    for depth in range(max(map(len, cells))):
        texts = [cell[depth] if depth < len(cell) else "" for cell in cells]
        pads = [" " * (width - cell_len(text)) for text, width in zip(texts, widths, strict=True)]
        lines.append(
            _GAP.join(
                text + pad if place < labels else pad + text
                for place, (text, pad) in enumerate(zip(texts, pads, strict=True))
            )
        )
    return lines
