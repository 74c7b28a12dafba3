"""The parts of a readout that every format shows, in the order that they share."""

from liftwise.render.blocks import Block, Bullets, Checks, Heading, View
from liftwise.results import Result


def headline(result: Result, view: View) -> str:
    return view.headline or result.verdict.decision


def body(result: Result, view: View) -> list[Block]:
    """What follows the verdict: findings, checks and method."""
    checks: list[Block] = [Heading("Checks"), Checks(result.checks)] if result.checks else []
    return [*view.findings, *checks, Heading("Method"), method(result, view)]


def method(result: Result, view: View) -> Bullets:
    presumed = [f"Presumed {guess.value}: {guess.evidence}." for guess in result.presumptions]
    return Bullets([*view.method, *result.notes, *presumed])
