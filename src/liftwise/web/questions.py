"""The plain questions that lead to a verb, and the few options that each situation needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from liftwise.specs import VERBS, spec_type
from liftwise.specs.base import DataSpec, Spec
from liftwise.web.forms import offered


@dataclass(frozen=True)
class Situation:
    key: str
    verb: str
    #: The options to ask for, with spaces between. The rest are folded away.
    asks: str
    #: An option that only this situation of its verb sets.
    sign: str | None = None

    @property
    def spec(self) -> type[Spec]:
        return spec_type(self.verb)

    @property
    def asked(self) -> list[str]:
        return [name for name in self.asks.split() if name in offered(self.spec)]


@dataclass(frozen=True)
class Answer:
    text: str
    hint: str
    then: "Question | Situation"

    def situations(self) -> Iterator[Situation]:
        if isinstance(self.then, Situation):
            yield self.then
        else:
            for answer in self.then.answers:
                yield from answer.situations()


@dataclass(frozen=True)
class Question:
    text: str
    answers: tuple[Answer, ...]


def _question(text: str, *answers: Answer) -> Question:
    return Question(text, answers)


_GOALS = "primary lower_is_better split planned_units"
_RANDOMIZED = _question(
    "What does the data hold?",
    Answer(
        "Rows of people",
        "One row, or several, for each user, session or account",
        Situation("units", "ab", f"data arm control unit metrics covariates {_GOALS}"),
    ),
    Answer(
        "Totals",
        "Visitors and conversions for each arm, perhaps by day",
        Situation("totals", "ab", f"data arm control count metrics {_GOALS}", "count"),
    ),
    Answer(
        "Two logs",
        "One of who saw what and when, and one of what they did",
        Situation(
            "logs", "ab", f"data events arm control unit time window metrics {_GOALS}", "events"
        ),
    ),
    Answer(
        "Early signals",
        "The real outcome takes months, and is known for past users",
        Situation(
            "early", "surrogate", "data history arm control unit outcome surrogates validation"
        ),
    ),
)
_PANEL = "data unit time metric"
_ROLLED_OUT = _question(
    "What says who got it, and when?",
    Answer(
        "A yes or no column",
        "It is 1 where the change was live",
        Situation("live", "did", f"{_PANEL} treated launch lower_is_better"),
    ),
    Answer(
        "A column of dates",
        "It gives each market’s launch",
        Situation("staggered", "did", f"{_PANEL} start lower_is_better", "start"),
    ),
    Answer(
        "I will name them",
        "They all got it on the same date",
        Situation(
            "named", "did", f"{_PANEL} launch treated_units lower_is_better", "treated_units"
        ),
    ),
)
_WHO = _question(
    "Who got the change?",
    Answer("A random share", "As in an A/B test", _RANDOMIZED),
    Answer("Some markets", "Cities, stores or regions, with data from before too", _ROLLED_OUT),
    Answer(
        "Everyone, by turns",
        "Whole markets were switched on and off",
        Situation(
            "turns", "switchback", "data unit time block arm control metrics lower_is_better"
        ),
    ),
)
_PAST = _question(
    "What will you test on?",
    Answer(
        "People",
        "The data has a row for each, from before any test",
        Situation("size", "plan", "data unit metrics mde per_week covariates"),
    ),
    Answer(
        "Markets",
        "The data has a row for each market and period",
        Situation("markets", "plan", "data unit time metrics n_treated periods mde", "n_treated"),
    ),
    Answer(
        "The best markets",
        "From the same data, find which ones to treat",
        Situation("choose", "plan", "data unit time metrics choose periods mde", "choose"),
    ),
    Answer(
        "Everyone, by turns",
        "The data has rows over time, to rehearse a switchback on",
        Situation("blocks", "plan", "data unit time metrics block mde", "block"),
    ),
)
_AIMS = (
    Answer("Did it work?", "Read out a test or a rollout", _WHO),
    Answer("How long must it run?", "Plan a test from past data", _PAST),
    Answer(
        "Can I trust the method?",
        "Count false alarms where nothing changed",
        Situation("placebo", "aa", "data unit metrics covariates"),
    ),
    Answer(
        "What do past tests teach?",
        "From a table of their lifts and errors",
        Situation("past", "review", "data"),
    ),
)


@cache
def first_question() -> Question:
    """A verb that no answer leads to gets one of its own, from its spec."""
    known = {situation.verb for answer in _AIMS for situation in answer.situations()}
    others = [spec_type(verb) for verb in VERBS if verb not in known]
    added = [_answer_for(spec) for spec in others if issubclass(spec, DataSpec)]
    return _question("What do you want to know?", *_AIMS, *added)


def _answer_for(spec: type[Spec]) -> Answer:
    needed = [name for name, declared in spec.options().items() if declared.required]
    situation = Situation(spec.verb, spec.verb, " ".join(["data", *needed, "metrics"]))
    return Answer(spec.verb.capitalize(), (spec.__doc__ or "").partition("\n")[0], situation)


def situations() -> dict[str, Situation]:
    answers = first_question().answers
    return {situation.key: situation for answer in answers for situation in answer.situations()}


def situation_of(spec: Spec) -> Situation:
    fitting = [situation for situation in situations().values() if situation.verb == spec.verb]
    signed = [situation for situation in fitting if getattr(spec, situation.sign or "", None)]
    return (signed or fitting)[0]


def path_to(situation: Situation) -> Iterator[tuple[Question, Answer]]:
    """Each question on the way, with the answer that leads on."""
    step: Question | Situation = first_question()
    while isinstance(step, Question):
        chosen = next(answer for answer in step.answers if situation in answer.situations())
        yield step, chosen
        step = chosen.then
