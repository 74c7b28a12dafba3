"""Reads out one test of a project, adds the checks that only a project can make, and stores it."""

from dataclasses import replace
from importlib import import_module

from liftwise.decisions.past_lifts import goals_of
from liftwise.decisions.verdict import withheld
from liftwise.io.history import Entry, History
from liftwise.io.session import Session
from liftwise.project.changes import plan_changes, recorded
from liftwise.project.logs import is_from_logs
from liftwise.project.overlaps import Beside, overlap_checks, overlaps
from liftwise.project.plans import Plan
from liftwise.project.standing import Standing
from liftwise.project.status import Status
from liftwise.readout import completed
from liftwise.results import USED, Check, Result
from liftwise.results.ab import AbResult
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import Spec
from liftwise.tables.units import UnitTable

#: A result from at least this share of the data was much the same look.
_NO_NEW_LOOK = 0.98


def read_out(
    session: Session, plan: Plan, standing: Standing, status: Status, beside: Beside
) -> None:
    history, spec = status.history, standing.spec
    assert history
    is_monitored = bool(getattr(spec, "planned_units", None))
    is_blind = standing.is_blind
    result, status.was_computed = _analysed(spec, session, is_blind=is_blind), True

    looks = 0 if is_monitored or is_blind else _looks(history, result)
    is_growing = looks > 2 and not (plan.until or is_from_logs(spec))
    if is_growing or (is_blind and result.effects):
        # Not stored, since the file would hold the very numbers that are not to be seen.
        status.state, status.reason = "running", standing.why_blind
        status.checks = tuple(check for check in result.checks if check.name != "harm")
        return
    checks = [
        *_against_rivals(session, standing, result, beside),
        *plan_changes(history, recorded(plan)),
        *([_repeated_looks(looks, plan)] if looks > 1 else []),
    ]
    result = _with_checks(replace(result, name=plan.name), checks)
    if is_blind and result.verdict.decision == "inconclusive":
        result = replace(result, verdict=replace(result.verdict, reason=standing.why_blind))
    state, days_left = _progress(standing, result, plan)
    entry = Entry("running" if state == "running" else "finished", recorded(plan), days_left)
    status.take(history.add(result, standing.date, replace(entry, inputs=standing.inputs)))


def _analysed(spec: Spec, session: Session, *, is_blind: bool) -> Result:
    verb = import_module(f"liftwise.verbs.{spec.verb}")
    session.begin_analysis()
    analyse = verb.check_only if is_blind and isinstance(spec, AbSpec) else verb.analyse
    return completed(analyse(spec, session), session, "plan")


def _progress(standing: Standing, result: Result, plan: Plan) -> tuple[str, int | None]:
    """A monitor knows the days that its planned size will take."""
    monitor = getattr(result, "monitor", None)
    if not monitor or monitor.action == "stop":
        return standing.state, standing.days_left
    if standing.state == "finished" and (is_from_logs(plan.spec) or plan.until):
        return "finished", None
    known = [days for days in (monitor.days_left, standing.days_left) if days is not None]
    return "running", min(known, default=None)


def _looks(history: History, result: Result) -> int:
    """How many decisions in a row, up to this one, each came from clearly more data."""
    earlier = [kept.result for kept in history.whole() if kept.result.effects]
    sizes = list(map(_size, [*earlier, result])) if result.effects else []
    looks, size = 1, sizes[-1] if sizes else 0
    for before in reversed(sizes):
        if before > size:
            break
        if before < _NO_NEW_LOOK * size:
            looks, size = looks + 1, before
    return looks


def _size(result: Result) -> int:
    """The units exposed, or else the rows that were used."""
    if isinstance(result, AbResult) and result.timeline:
        return result.timeline.exposed
    return sum(line.count for line in result.ledger if line.reason.startswith(USED))


def _repeated_looks(looks: int, plan: Plan) -> Check:
    message = (
        f"It has had {looks} decisions as its data grew, and each look adds to the chance of a "
        "false one."
    )
    advice = (
        "" if plan.until else " If it is still running, give it `until`, the day after its last."
    )
    return Check("repeated_looks", "warn", message + advice)


def _against_rivals(
    session: Session, standing: Standing, result: Result, beside: Beside
) -> list[Check]:
    """Effects are compared only once, at the end: that too would otherwise be a daily look."""
    units, spec = session.last_units, standing.spec
    if not (beside.rivals and isinstance(result, AbResult)):
        return []
    assert isinstance(units, UnitTable)
    assert isinstance(spec, AbSpec)
    primary = result.primary if standing.state == "finished" else None
    found = list(overlaps(session, spec, units, primary, beside.rivals))
    return overlap_checks(found, beside.comparisons, beside.alpha)


def _with_checks(result: Result, checks: list[Check]) -> Result:
    result = replace(result, checks=(*result.checks, *checks))
    if not any(check.status == "fail" for check in checks):
        return result
    verdict = withheld(result.checks, goals_of(result), list(result.verdict.arms), "")
    return replace(result, verdict=verdict)
