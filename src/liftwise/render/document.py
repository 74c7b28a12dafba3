"""The parts of a readout that every format shows, in the order that they share."""

from collections import Counter

from liftwise import wording
from liftwise.render.blocks import Block, Bullets, Checks, Heading, TextTable, View
from liftwise.results import USED, Result
from liftwise.results.ab import AbResult


def tone(result: Result, view: View) -> str:
    """One word, which picks the headline's colour and sign."""
    return view.headline or result.verdict.decision


def headline(result: Result, view: View) -> str:
    """The words that a readout opens with. A monitored test's say what to do."""
    word = tone(result, view)
    if not (isinstance(result, AbResult) and result.monitor):
        return word
    if result.monitor.action == "continue":
        return "keep running"
    return f"stop and {word}" if word in ("ship", "reject") else f"stop, {word}"


def body(result: Result, view: View) -> list[Block]:
    """What follows the verdict: findings, checks and method."""
    checks: list[Block] = [Heading("Checks"), Checks(result.checks)] if result.checks else []
    return [*view.findings, *checks, Heading("Method"), method(result, view)]


def method(result: Result, view: View) -> Bullets:
    presumed = [f"Presumed {guess.value}: {guess.evidence}." for guess in result.presumptions]
    return Bullets([*view.method, *result.notes, *_used(result), *presumed])


def _used(result: Result) -> list[str]:
    """The ledger in a sentence."""
    rows, used = Counter[str](), Counter[str]()
    for line in result.ledger:
        rows[line.table] += line.count
        used[line.table] += line.count if line.reason.startswith(USED) else 0
    shares = [
        f"{'all' if used[table] == count else f'{used[table]:,} of the'} "
        f"{wording.counted(count, 'row')} of {table}"
        for table, count in rows.items()
    ]
    return [f"Used {wording.joined(shares)}."] if shares else []


def ledger(result: Result) -> TextTable | None:
    rows = [
        [
            line.table,
            line.reason,
            f"{line.count:,}",
            ", ".join(f"{arm} {count:,}" for arm, count in line.by_arm.items()),
        ]
        for line in result.ledger
    ]
    return TextTable(["Table", "Its rows", "Count", "By arm"], rows, labels=2) if rows else None
