"""The result of `update`: a line for each test of a project."""

from dataclasses import dataclass
from typing import Literal

from liftwise.results import Decision, Interval, Result
from liftwise.specs.project import SharedMetric
from liftwise.specs.update import UpdateSpec

State = Literal["planned", "running", "finished", "error"]


@dataclass(frozen=True, kw_only=True)
class TestLine:
    test: str
    state: State
    verb: str | None = None
    description: str = ""
    #: None while it would be a peek, and for verbs that decide nothing.
    decision: Decision | None = None
    #: The verdict's sentence, or what kept the test from being read.
    reason: str = ""
    #: What its line cannot show, such as why it has no result.
    remark: str = ""
    #: The primary metric, and the arm that did best on it.
    metric: str | None = None
    arm: str | None = None
    lift: float | None = None
    lift_set: tuple[Interval, ...] | None = None
    #: The lift to expect, given the project's other tests.
    shrunk_lift: float | None = None
    units: int | None = None
    days_left: int | None = None
    failed_checks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: Whether its monitor says to stop.
    can_stop: bool = False
    archived: bool = False
    #: From logs, the day of its first exposure.
    started: str | None = None
    #: The last day of its data, and its stored result.
    date: str | None = None
    file: str | None = None
    #: Whether this update computed it, or found the stored result still good.
    was_computed: bool = False


@dataclass(frozen=True, kw_only=True)
class MetricLine(SharedMetric):
    #: Those that measure it.
    tests: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class UpdateResult(Result):
    spec: UpdateSpec
    #: The folder's name.
    project: str
    tests: tuple[TestLine, ...]
    metrics: tuple[MetricLine, ...] = ()
    #: Experiments in the exposure logs that have no plan.
    unplanned: tuple[str, ...] = ()
    #: Stored results that could not be read, and were left as they are.
    damaged: tuple[str, ...] = ()
