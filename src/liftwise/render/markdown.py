"""The readout as Markdown, for a ticket or a pull request."""

import re
from collections.abc import Sequence

from liftwise.render import document
from liftwise.render.blocks import Block, Bullets, Checks, Heading, Paragraph, TextTable
from liftwise.render.views import view_of
from liftwise.results import Result
from liftwise.specs.spelling import command, provenance
from liftwise.wording import printable, printable_lines

# Marks with a meaning anywhere in a line, and those that make a bare address into a link.
_INLINE = re.compile(
    r"[\\`*\[\]|~$#@]|<(?![\d ])|&(?=[\w#]+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I
)
_LINE_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=>|[-+=]+(?: |$)))")


def render_markdown(result: Result) -> str:
    view = view_of(result)
    verdict = f"**{document.headline(result, view).upper()}:** {_text(result.verdict.reason)}"
    blocks = [*map(_block, document.body(result, view)), _fenced(command(result.spec))]
    parts = [f"## {_text(view.title)}", verdict, *blocks, provenance(result.spec, result.version)]
    return "\n\n".join(parts) + "\n"


def _text(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", printable(text).strip())


def _line(text: str) -> str:
    return _LINE_START.sub(r"\1\\", _text(text))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_text(text)}"
        case Paragraph(text):
            return _line(text)
        case Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case Checks(checks):
            return "\n".join(
                f"- **{check.status.upper()}** {check.name}: {_text(check.message)}"
                for check in checks
            )
        case TextTable(header, rows, labels):
            rule = ["---" if place < labels else "--:" for place in range(len(header))]
            return "\n".join(map(_row, [header, rule, *rows]))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{printable_lines(text)}\n{fence}"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"
