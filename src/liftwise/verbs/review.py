"""`review`: what a team's past tests add up to."""

from dataclasses import replace

from liftwise.decisions.review import review
from liftwise.io.session import Session
from liftwise.results.review import ReviewResult
from liftwise.specs.review import ReviewSpec
from liftwise.tables.lifts import load_lifts


def analyse(spec: ReviewSpec, session: Session) -> ReviewResult:
    lifts, notes = load_lifts(session.open(spec.data, spec), spec)
    return replace(review(lifts, spec), notes=notes)
