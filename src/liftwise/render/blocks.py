"""A readout as a list of blocks of plain text, which every format lays out in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liftwise.results import Check


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class TextTable:
    """A table. The first `labels` columns are names; the rest are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[str]], labels: int = 1) -> "TextTable":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), labels)


@dataclass(frozen=True)
class Checks:
    checks: Sequence[Check]


Block = Heading | Paragraph | Bullets | TextTable | Checks


@dataclass(frozen=True)
class View:
    """What one design has to say. The verdict, checks and notes are added around it."""

    title: str
    #: The findings, shown between the verdict and the checks.
    findings: Sequence[Block]
    #: The method in words, one sentence or two an item.
    method: Sequence[str]
    #: Shown in place of the decision, by verbs that decide nothing.
    headline: str | None = None
    #: In a terminal.
    width: int = 80
