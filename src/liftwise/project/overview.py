"""What `update` returns: a line for each test, and the way to each one's own readout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from liftwise import wording
from liftwise.decisions.past_lifts import PastTest, leading_effect, lift_error, past_lifts
from liftwise.errors import InputError
from liftwise.io.history import Stored
from liftwise.io.inputs import Inputs
from liftwise.io.writing import target_of
from liftwise.project.status import Status
from liftwise.readout import File, Readout
from liftwise.results import Check, Result, Verdict
from liftwise.results.ab import AbResult
from liftwise.results.review import FEWEST_TESTS, PastLift
from liftwise.results.update import MetricLine, TestLine, UpdateResult
from liftwise.specs.project import RESULTS, SETTINGS, TESTS, Project, read_project
from liftwise.specs.review import ReviewSpec
from liftwise.specs.spelling import detached
from liftwise.specs.update import UpdateSpec

if TYPE_CHECKING:
    from liftwise.results.review import ReviewResult

_ORDER = ("error", "running", "planned", "finished")
#: Warnings that say something new about a test, and so are shown with its line.
_NOTABLE = ("plan_changed", "interaction", "repeated_looks", "harm")


@dataclass(frozen=True, repr=False)
class Overview(Readout[UpdateResult]):
    """A project's tests. `details["tests"]` has a line for each."""

    _statuses: Mapping[str, Status] = field(default_factory=dict, compare=False)

    def test(self, name: str) -> Readout[Result]:
        """One test's current readout."""
        line, status = self._find(name)
        if not status.stored:
            raise InputError(f"{wording.quoted(line.test)} has no result. {line.reason}")
        result = replace(status.stored.result, checks=tuple(_own_checks(status)))
        if line.shrunk_lift is not None:
            shrunk = wording.percent(line.shrunk_lift, signed=True)
            reason = f"Given the project's other tests, expect {shrunk} on {line.metric}."
            verdict = replace(result.verdict, reason=f"{result.verdict.reason} {reason}")
            result = replace(result, verdict=verdict)
        return Readout(result)

    def history(self, name: str) -> list[Stored]:
        """A test's stored results, oldest first. Each has a `date`, a `path` and a `result`."""
        history = self._find(name)[1].history
        return history.whole() if history else []

    def review(self) -> "Readout[ReviewResult] | None":
        """The review of the finished tests, if there are any."""
        from liftwise.decisions.review import review

        lifts, spec = _past_lifts(self._statuses), ReviewSpec(self.result.spec.folder)
        return Readout(review(lifts, spec)) if lifts else None

    def whole(self) -> "Overview":
        """With the tests that were not asked for, as their stored results have them."""
        if not self.result.spec.tests:
            return self
        spec, names = replace(self.result.spec, tests=()), list(self._statuses)
        project = read_project(spec.folder)
        return overview_of(project, spec, self._statuses, names, self.result.unplanned)

    def report(self, path: File, *, overwrite: bool = False) -> None:
        """Write the static site into this folder; or to a name in .html, the overview alone."""
        from liftwise.project.site import write_site

        if Path(path).suffix.lower() in (".html", ".htm"):
            super().report(path, overwrite=overwrite)
        else:
            write_site(self, path, overwrite=overwrite)

    def _find(self, name: str) -> tuple[TestLine, Status]:
        for line in self.result.tests:
            if wording.folded(line.test) == wording.folded(name):
                return line, self._statuses[line.test]
        hint = wording.suggestion(name, [line.test for line in self.result.tests])
        raise InputError(f"There is no test {wording.quoted(name)} in this update. {hint}")

    def _free(self, path: File, overwrite: bool) -> Path:
        require_outside(self.result.spec.folder, path)
        return super()._free(path, overwrite)


def require_outside(folder: File, path: File) -> None:
    """No output replaces a project's settings, a plan or a stored result."""
    root, target = target_of(folder), target_of(path)
    root = root.parent if root.name == SETTINGS else root
    is_plan = target.parent == root / TESTS and target.suffix.lower() == ".toml"
    if is_plan or target == root / SETTINGS or target.is_relative_to(root / RESULTS):
        raise InputError(f"Cannot write {path}: that place is the project's own.")


def overview_of(
    project: Project,
    spec: UpdateSpec,
    statuses: Mapping[str, Status],
    chosen: Sequence[str],
    unplanned: Sequence[str] = (),
    inputs: Inputs | None = None,
) -> Overview:
    shown = [statuses[name] for name in chosen]
    lines = _shrunk([_line(project, status) for status in shown], statuses)
    lines.sort(key=lambda line: line.started or "", reverse=True)
    lines.sort(key=lambda line: _ORDER.index(line.state))
    damaged = [name for status in shown if status.history for name in status.history.damaged]
    checks = [check for line in lines for check in _checks(statuses[line.test])]
    if damaged:
        message = f"Skipped, and left as they are: {wording.joined(damaged)}."
        checks.append(Check("damaged_results", "warn", message))
    is_sound = all(check.status != "fail" for check in checks)
    result = UpdateResult(
        spec=detached(spec),
        verdict=Verdict("inconclusive" if is_sound else "untrustworthy", _sentence(lines)),
        checks=tuple(checks),
        project=project.folder.name,
        tests=tuple(lines),
        metrics=tuple(
            MetricLine(**vars(metric), tests=tuple(s.name for s in shown if name in s.metrics))
            for name, metric in project.metrics.items()
        ),
        unplanned=tuple(unplanned),
        damaged=tuple(damaged),
    )
    return Overview(result, None, inputs, statuses)


def _own_checks(status: Status) -> Sequence[Check]:
    return (*status.stored.result.checks, *status.checks) if status.stored else status.checks


def _checks(status: Status) -> list[Check]:
    """Under the test's name. An archived test has been dealt with, and raises no more alarms."""
    if status.state == "error":
        return [Check(status.name, "fail", status.reason)]
    if status.file and status.file.archived:
        return []
    return [
        Check(status.name, check.status, f"{check.name}: {check.message}", check.p_value)
        for check in _own_checks(status)
        if check.status == "fail" or (check.status == "warn" and check.name in _NOTABLE)
    ]


def _line(project: Project, status: Status) -> TestLine:
    line = TestLine(
        test=status.name,
        state=status.state,
        description=status.file.description if status.file else "",
        archived=bool(status.file and status.file.archived),
        reason=status.reason,
        remark="" if status.state == "error" else status.reason,
        was_computed=status.was_computed,
    )
    if status.state == "error":
        return line
    names = {
        kind: tuple(dict.fromkeys(c.name for c in _own_checks(status) if c.status == kind))
        for kind in ("fail", "warn")
    }
    line = replace(
        line, days_left=status.days_left, failed_checks=names["fail"], warnings=names["warn"]
    )
    if not status.stored:
        return line
    return replace(
        with_result(line, status.stored),
        file=status.stored.path.relative_to(project.folder).as_posix(),
    )


def with_result(line: TestLine, stored: Stored) -> TestLine:
    result = stored.result
    timeline, monitor = getattr(result, "timeline", None), getattr(result, "monitor", None)
    is_undecided = stored.entry.state == "running" and not (monitor and monitor.action == "stop")
    is_trusted = result.verdict.decision != "untrustworthy"
    has_decision = not is_trusted or (bool(result.effects) and not is_undecided)
    by_arm = result.units if isinstance(result, AbResult) else {}
    line = replace(
        line,
        verb=result.design,
        decision=result.verdict.decision if has_decision else None,
        reason=result.verdict.reason,
        can_stop=stored.entry.state == "running" and is_trusted and has_decision,
        units=timeline.exposed if timeline else sum(by_arm.values()) or None,
        started=timeline.first_exposure[:10] if timeline else None,
        date=stored.date,
    )
    if not (is_trusted and (effect := leading_effect(result))):
        return line
    lift_set = effect.decisive.lift_set
    return replace(line, metric=effect.metric, arm=effect.arm, lift=effect.lift, lift_set=lift_set)


def _past_lifts(statuses: Mapping[str, Status]) -> list[PastLift]:
    readable = [status for status in statuses.values() if status.state != "error"]
    return past_lifts([PastTest(s.file, s.stored) for s in readable if s.file and s.stored])


def _shrunk(lines: Sequence[TestLine], statuses: Mapping[str, Status]) -> list[TestLine]:
    """A finished test's figure is the review's own. A running one is read by the same prior."""
    metrics = {line.metric for line in lines if line.lift is not None}
    lifts = [lift for lift in _past_lifts(statuses) if lift.metric in metrics]
    tests = Counter(metric for metric, _ in {(lift.metric, lift.test) for lift in lifts})
    lifts = [lift for lift in lifts if tests[lift.metric] >= FEWEST_TESTS]
    if not lifts:
        return list(lines)

    from liftwise.decisions.review import experience

    known = {metric: experience(lifts, metric) for metric in {lift.metric for lift in lifts}}

    def shrunk(line: TestLine) -> float | None:
        stored, past = statuses[line.test].stored, known.get(line.metric or "")
        if not (stored and past and line.lift is not None):
            return None
        if line.state == "finished":
            return past.shrunk.get((line.test, line.arm))
        effect = leading_effect(stored.result)
        se = lift_error(effect) if effect else None
        return past.prior.shrink(line.lift, se).lift if se else None

    return [replace(line, shrunk_lift=shrunk(line)) for line in lines]


def _sentence(lines: Sequence[TestLine]) -> str:
    if not lines:
        return f"There is no plan in {TESTS}/ yet."
    states = Counter[str](line.state for line in lines)
    counts = [f"{states[state]:,} {state}" for state in _ORDER[1:] if states[state]]
    sentences = [wording.joined(counts)] if counts else []
    concerns = {
        "Could not be read": [line for line in lines if line.state == "error"],
        "Failed a check": [line for line in lines if line.failed_checks and not line.archived],
        "Can stop": [line for line in lines if line.can_stop],
    }
    sentences += [
        f"{what}: {wording.examples(line.test for line in those)}"
        for what, those in concerns.items()
        if those
    ]
    return ". ".join(sentences) + "."
