"""What `update` shows."""

from liftwise import wording
from liftwise.render.blocks import Block, Paragraph, TextTable, View
from liftwise.results.update import TestLine, UpdateResult
from liftwise.specs.project import TESTS

#: So that each test has one line.
_WIDTH = 120
_METHOD = (
    "A test has finished once its until has passed, or its exposures have stopped and its windows "
    "have closed. Before then it has a decision only if planned_units makes daily looks safe.",
    "A lift is that of the primary metric, in the arm that did best, over all its units.",
)
_SHRUNK = "Winners are partly lucky. Shrunk is the lift to expect, given the project's other tests."


def view(result: UpdateResult) -> View:
    lines = result.tests
    columns: dict[str, list[str]] = {
        "Test": [line.test for line in lines],
        "State": [line.state for line in lines],
        "Decision": list(map(decision, lines)),
        "Failed checks": [", ".join(line.failed_checks) for line in lines],
        "Metric": [line.metric or "" for line in lines],
        "Lift": [lift(line.lift) for line in lines],
        "Shrunk": [lift(line.shrunk_lift) for line in lines],
        "Units": [f"{line.units:,}" if line.units else "" for line in lines],
        "Days left": list(map(days_left, lines)),
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    labels = len(columns.keys() - {"Lift", "Shrunk", "Units", "Days left"})
    findings: list[Block] = [TextTable.of(columns, labels)] if lines else []
    findings += map(Paragraph, remarks(result))
    method = [*_METHOD, *([_SHRUNK] if "Shrunk" in columns else [])]
    title = f"Project {result.project}: {wording.counted(len(lines), 'test')}"
    return View(title, findings, method, headline="update", width=_WIDTH)


def remarks(result: UpdateResult) -> list[str]:
    said = [f"{line.test}: {line.remark}" for line in result.tests if line.remark]
    if result.unplanned:
        names = wording.examples(result.unplanned, most=50)
        said.append(f"In the log, with no plan in {TESTS}/: {names}.")
    return said


def decision(line: TestLine) -> str:
    if line.can_stop:
        return f"stop: {line.decision}"
    is_monitored = line.state == "running" and line.lift is not None
    return line.decision or ("keep running" if is_monitored else "")


def lift(value: float | None) -> str:
    return "" if value is None else wording.percent(value, signed=True)


def days_left(line: TestLine) -> str:
    return "" if line.days_left is None else f"{line.days_left:,}"
