"""`review`: what a team's past tests add up to."""

from dataclasses import replace

from liftwise.decisions.review import review
from liftwise.errors import InputError
from liftwise.io.paths import Offered
from liftwise.io.session import Session
from liftwise.results.review import ReviewResult
from liftwise.specs.project import is_project, read_project
from liftwise.specs.review import ReviewSpec
from liftwise.tables.lifts import load_lifts


def analyse(spec: ReviewSpec, session: Session) -> ReviewResult:
    if is_project(spec.data) and not (spec.db or isinstance(session.opened, Offered)):
        return _of_project(spec)
    lifts, notes = load_lifts(session.open(spec.data, spec), spec)
    return replace(review(lifts, spec), notes=notes)


def _of_project(spec: ReviewSpec) -> ReviewResult:
    from liftwise.decisions.past_lifts import past_lifts, stored_tests

    for name in ("where", "shipped", "lower_is_better", "lift_unit"):
        if getattr(spec, name):
            raise InputError(f"`{name}` is for a table. A project's own files say such things.")
    tests, notes = stored_tests(read_project(spec.data))
    return replace(review(past_lifts(tests), spec), notes=tuple(notes))
