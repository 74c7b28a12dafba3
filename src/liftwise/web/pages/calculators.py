"""The calculators: the verbs that need no data, answered as one types."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import parse_qs, urlencode

from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from liftwise.errors import InputError
from liftwise.io.paths import Offered
from liftwise.render import document
from liftwise.render.views import view_of
from liftwise.results import Result
from liftwise.specs import spec_type
from liftwise.specs.base import Spec
from liftwise.specs.plan import NEED_DATA
from liftwise.specs.spelling import command
from liftwise.web import forms
from liftwise.web.findings import read_out
from liftwise.web.forms import Field, Values
from liftwise.web.pages import with_values

pages = Blueprint("calculators", __name__)


@dataclass(frozen=True)
class Calculator:
    verb: str
    title: str
    lead: str
    #: Groups of options under their headings. The rest are folded away.
    groups: Mapping[str, str]
    example: Values

    @property
    def spec(self) -> type[Spec]:
        return spec_type(self.verb)

    @property
    def names(self) -> list[str]:
        return [name for name in forms.offered(self.spec) if name not in NEED_DATA]


CALCULATORS = {
    "significance": Calculator(
        "calc",
        "Is the difference real?",
        "Type your counts over the example. For revenue, or for people who count more than once, "
        "analyse a file.",
        {"": "control treatment lower_is_better", "Was it a rollout?": "before"},
        {"control": ["900", "18000"], "treatment": ["1008", "18000"]},
    ),
    "size": Calculator(
        "plan",
        "How long must the test run?",
        "Give the lift to get the size, the size to get the lift that it finds, or both to get "
        "the power.",
        {
            "": "baseline mde margin per_week",
            "Is the size fixed?": "per_arm days",
            "How will it be read?": "variance_reduction monitor",
        },
        {"baseline": ["5%"], "mde": ["10%"], "per_week": ["20000"]},
    ),
}


@pages.get("/calculators/<name>")
def page(name: str) -> ResponseReturnValue:
    calculator = CALCULATORS.get(name) or abort(404)
    sent = request.args.to_dict(flat=False)
    values = {key: sent[key] for key in sent if key.partition(".")[0] in calculator.names}
    values = values or {key: list(words) for key, words in calculator.example.items()}
    result = refusal = None
    try:
        result = _answer(name, urlencode(values, doseq=True))
    except InputError as error:
        refusal = forms.located(str(error), calculator.spec, calculator.names, values)
    shown = {option: _field(calculator, option, values, refusal) for option in calculator.names}
    groups = {
        heading: [shown.pop(option) for option in options.split() if option in shown]
        for heading, options in calculator.groups.items()
    }
    # The script asks for the sentence first, since the chart takes longer than the statistics.
    is_hurried = result and "Without-Chart" in request.headers
    return render_template(
        "calculator.html",
        name=name,
        calculator=calculator,
        groups=groups,
        folded=list(shown.values()),
        refusal=refusal,
        answer=result and _shown(result),
        charts=None if is_hurried else _charts(result) if result else [],
    )


def address_of(spec: Spec) -> str | None:
    """The calculator that holds this spec, if it needs no data."""
    for name, calculator in CALCULATORS.items():
        if calculator.verb == spec.verb and getattr(spec, "data", None) is None:
            return with_values(url_for("calculators.page", name=name), forms.values_of(spec))
    return None


def warm_up() -> None:
    """The first answer and the first chart take ten times as long as the next."""
    for name, calculator in CALCULATORS.items():
        _charts(_answer(name, urlencode(calculator.example, doseq=True)))


@lru_cache(maxsize=32)
def _answer(name: str, query: str) -> Result:
    calculator, values = CALCULATORS[name], parse_qs(query, keep_blank_values=True)
    spec = forms.spec_from(calculator.spec, calculator.names, values)
    result: Result = read_out(spec, Offered({})).result
    return result


def _field(
    calculator: Calculator, name: str, values: Values, refusal: forms.Refusal | None
) -> Field:
    field = forms.field_for(calculator.spec, name, values, lambda *_: None, refusal)
    text = field.help.removeprefix("Without data: ").partition(" For a panel:")[0]
    return replace(field, help=text[:1].upper() + text[1:])


def _shown(result: Result) -> dict[str, object]:
    view = view_of(result)
    return {
        "title": view.title,
        "headline": document.headline(result, view),
        "reason": result.verdict.reason,
        "body": document.body(result, view),
        "command": command(result.spec),
    }


def _charts(result: Result) -> list[tuple[object, Markup]]:
    from liftwise.render.charts import canvas, charts_of

    return [(chart, Markup(canvas.svg(chart, 0))) for chart in charts_of(result)[:1]]
