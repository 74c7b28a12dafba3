"""The form that turns a batch of files into an analysis."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from liftwise.specs.base import Spec
from liftwise.specs.spelling import MENTION
from liftwise.web import forms, words
from liftwise.web.batches import Batch
from liftwise.web.findings import Finding, find
from liftwise.web.forms import Field, Refusal, Values
from liftwise.web.pages import batch_at, calculators, refusal, start, with_values
from liftwise.web.questions import Situation, path_to, situation_of, situations

if TYPE_CHECKING:
    from liftwise.web.drafts import Draft

pages = Blueprint("analysis", __name__)

#: What a column is marked as in the preview, by the option that names it.
_BADGES = {
    **{name: name for name in ("arm", "unit", "time", "count", "treated", "metric")},
    **{"metrics": "metric", "start": "launch", "covariates": "before", "surrogates": "signal"},
}


@pages.get("/files/<key>")
def page(key: str) -> ResponseReturnValue:
    from liftwise.web.drafts import READING, Draft  # with the engine, which the first page spares

    batch = batch_at(key)
    if batch.plan and not batch.files and (address := calculators.address_of(batch.plan[1])):
        return redirect(address)
    if not (batch.files or batch.plan):
        return redirect(url_for("home.page"))
    draft = Draft(batch, request.args.to_dict(flat=False), request.args.getlist("changed"))
    names, message = forms.offered(draft.spec), refusal()
    own = draft.situation.asked
    refused = forms.located(message, draft.spec, own, draft.values) if message else None
    files = list(_files(draft))
    asked = _asked(draft, [*(file["wants"] for file in files), [refused and refused.option]])
    fields = partial(_fields, draft, refused)
    return render_template(
        "analysis.html",
        draft=draft,
        files=files,
        badges=_badges(draft),
        path=list(path_to(draft.situation)),
        asked=fields([name for name in asked if draft.tables or name in READING]),
        folded=fields([name for name in names if name not in (*asked, *READING)]),
        reading=fields([name for name in READING if name in names and name not in asked]),
        refusal=refused,
        address=with_values(url_for(".page", key=key), draft.state),
    )


@pages.post("/files/<key>")
def run(key: str) -> ResponseReturnValue:
    batch, values = batch_at(key), request.form.to_dict(flat=False)
    situation = situations().get(request.form.get("ask", ""), situations()["units"])
    state = {name: words for name, words in values.items() if any(words)}
    back = with_values(url_for(".page", key=key), state)
    return start("Analysing", partial(_analyse, batch, situation, values), back)


def address_of(spec: Spec, batch: Batch) -> str:
    values = {"ask": [situation_of(spec).key], **forms.values_of(spec)}
    return with_values(url_for("analysis.page", key=batch.key), values)


def _analyse(batch: Batch, situation: Situation, values: Values) -> Finding:
    names = forms.offered(situation.spec)
    return find(forms.spec_from(situation.spec, names, values, batch.files), batch)


def _asked(draft: "Draft", wanted: list[list[Any]]) -> list[str]:
    """Besides the situation's own options, none that is set or at fault is ever folded away."""
    extra = {name for names in wanted for name in names}
    extra |= {"sheet"} if len(draft.sheets) > 1 else set()
    extra |= {"experiment"} if forms.given(draft.values, "experiment_column") else set()
    fields = _fields(draft, None, forms.offered(draft.spec))
    shown = [field.name for field in fields if field.name in extra or field.is_set]
    first = ["data", "sheet"] if "sheet" in shown else []
    return list(dict.fromkeys([*first, *draft.situation.asked, *shown]))


def _fields(draft: "Draft", refused: Refusal | None, names: list[str]) -> list[Field]:
    return [
        forms.field_for(draft.spec, name, draft.values, draft.choices, refused) for name in names
    ]


def _files(draft: "Draft") -> Iterator[dict[str, Any]]:
    used = {name for table in draft.used for name in draft.batch.offered.matching(table)}
    for place, (name, path) in enumerate(draft.batch.files.items()):
        preview = draft.batch.preview(name, draft.reading)
        problem = preview if isinstance(preview, str) else ""
        yield {
            "name": name,
            "size": path.stat().st_size if path.exists() else 0,
            "preview": None if problem else preview,
            "problem": words.respelled(problem, draft.spec),
            "wants": [option for option, _ in MENTION.findall(problem)],
            "is_used": name in used,
            "is_open": name in used and (place < 2 or len(used) < 3),
        }


def _badges(draft: "Draft") -> dict[str, str]:
    return {
        column: badge
        for name, badge in reversed(_BADGES.items())
        for column in forms.given(draft.values, name)
    }
