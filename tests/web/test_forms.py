"""Forms come from the specs, give the library's numbers, and put each refusal in its place."""

import re
import threading
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import liftwise as lw
from liftwise import runs
from liftwise.specs import VERBS, spec_type
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import DataSpec
from liftwise.specs.options import COLUMN, Choice, Flag, Text, option
from liftwise.specs.plans import read_plan
from liftwise.stats.bootstrap import resampled_sums
from liftwise.web import forms, questions, words
from liftwise.web.pages import analysis
from tests.web.client import UNITS, refusals, text_of, users_csv

PLANS = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.name)
def test_a_spec_comes_back_from_its_form(plan):
    spec = read_plan(plan)
    assert forms.spec_from(type(spec), forms.offered(type(spec)), forms.values_of(spec)) == spec


def test_every_verb_can_be_reached_and_shows_every_option_once(site):
    path = site.upload({"users.csv": users_csv()}).request.path
    for situation in questions.situations().values():
        page = site.get(path, changed="ask.1", **{"ask.1": situation.key})
        shown = re.findall(r'id="(\w+)-field"|type="hidden" name="(data)"', page.text)
        assert sorted(map("".join, shown)) == sorted(forms.offered(situation.spec))
    reached = {situation.verb for situation in questions.situations().values()}
    assert reached == {verb for verb in VERBS if issubclass(spec_type(verb), DataSpec)}


def test_the_questions_and_labels_name_only_options_that_exist():
    for situation in questions.situations().values():
        assert situation.asked == situation.asks.split()
    known = {(verb, name) for verb in VERBS for name in spec_type(verb).options()}
    spellings = {spelling for verb, name in known for spelling in (name, f"{verb}.{name}")}
    assert set(words.LABELS) <= spellings


def test_a_new_option_needs_only_its_declaration():
    @dataclass(frozen=True)
    class NewSpec(AbSpec):
        wind_speed: str = option(Choice("calm", "gale"), "Goes with `arm`.", "calm")
        is_wet: bool = option(Flag(), "", False)
        gauge: str = option(COLUMN, "")
        archive: str = option(Text("FOLDER"), "")

    names = forms.offered(NewSpec)
    assert names[:4] == ["wind_speed", "is_wet", "gauge", "arm"]
    field = forms.field_for(NewSpec, "wind_speed", {}, lambda *_: None, None)
    assert (field.label, field.help) == ("Wind speed", "Goes with “Arm column”.")
    assert (field.widget, field.choices, field.default) == ("select", ("calm", "gale"), "calm")
    values = {name: [word] for name, word in (UNITS | {"is_wet": "true", "archive": "/"}).items()}
    spec = forms.spec_from(NewSpec, names, values)
    assert (spec.is_wet, spec.archive) == (True, None)


def test_the_calculators_give_the_librarys_sentence(site):
    page = site.get("/calculators/significance", control=["90", "1,800"], treatment=[120, 1800])
    assert text_of(page, 'class="reason"') == lw.calc((90, 1800), (120, 1800)).verdict.reason
    page = site.get("/calculators/size", baseline="4%", per_arm=9000, lower_is_better="true")
    expected = lw.plan(baseline=0.04, per_arm=9000, lower_is_better=True)
    assert text_of(page, 'class="reason"') == expected.verdict.reason


@pytest.mark.parametrize(
    ("path", "values", "field", "text"),
    [
        ("significance", {"control": [9, ""], "treatment": [1, 2]}, "control", "each of its boxes"),
        ("significance", {"control": [1, 2], "treatment": [3, 2]}, "treatment", "no more conver"),
        ("size", {"baseline": 5, "mde": "5%"}, "baseline", "give “Standard deviation” too"),
        ("size", {"baseline": "5%", "mde": "5%", "days": 7}, "days", "needs “New units a week”"),
    ],
)
def test_a_calculator_refuses_beside_the_field_and_shows_no_answer(site, path, values, field, text):
    page = site.get(f"/calculators/{path}", **values)
    assert text in refusals(page)[field]
    assert "<svg" not in page.text


@pytest.mark.parametrize(
    ("values", "field", "text"),
    [
        ({"control": "old"}, "control", '"old"'),
        ({"metrics.typed": "ratio=y/absent"}, "metrics", '"absent"'),
        ({"confidence": "95"}, "confidence", "“Confidence” must be between"),
        ({"window": "14d"}, "window", "“Window” needs “Event log”"),
        ({"arm": ""}, "arm", "“Arm column” is needed"),
    ],
)
def test_an_analysis_refuses_beside_the_field_and_keeps_the_form(site, values, field, text):
    page = site.analyse(where="x > -9", **values)
    assert list(refusals(page)) == [field]
    assert text in refusals(page)[field]
    assert not re.search("`|--", refusals(page)[field])
    assert 'value="x &gt; -9"' in page.text
    assert page.text.index(f'id="{field}-error"') < page.text.index("More options")


def test_of_several_ways_a_refusal_points_to_the_one_that_was_asked_for(site):
    page = site.analyse(ask="named", arm="", unit="user_id", time="x", metric="y")
    assert list(refusals(page)) == ["treated_units"]


def test_advice_with_a_value_is_in_the_pages_words():
    message = "Try `cap=0.99` or `by_day=False`, not `other`."
    assert words.respelled(message, AbSpec) == (
        "Try “Cap” = 0.99 or “Show the effect day by day” unticked, not `other`."
    )


def test_the_downloads_repeat_the_analysis_where_the_file_is(site, folder, monkeypatch):
    page = site.analyse(covariates="x", adjust="cuped", by_day="false")
    monkeypatch.chdir(folder)
    Path("users.csv").write_text(users_csv())
    options = {"covariates": "x", "adjust": "cuped", "by_day": False}
    expected = lw.ab("users.csv", arm="arm", metrics="y", **options)
    assert site.finding.readout.to_dict() == expected.to_dict()
    plan, table = (
        site.get(f"{page.request.path}/downloads/{name}") for name in ("plan.toml", "effects.csv")
    )
    assert table.data == expected.to_csv().encode("utf-8-sig")
    assert tomllib.loads(plan.text)["data"] == "users.csv"
    Path("plan.toml").write_bytes(plan.data)
    assert lw.run("plan.toml").effects == expected.effects
    assert str(site.workspace.scratch) not in page.text


def test_a_plan_without_data_opens_its_calculator(site):
    page = site.upload({"rates.toml": "verb = 'calc'\ncontrol = '9/90'\ntreatment = '19/90'"})
    assert text_of(page, 'class="reason"') == lw.calc((9, 90), (19, 90)).verdict.reason


def test_long_work_shows_its_step_and_can_be_cancelled(site, monkeypatch):
    began, stopped = threading.Event(), threading.Event()

    def slow(*_):
        runs.step("Counting sheep")
        with runs.stoppable(stopped.set):
            began.set()
            stopped.wait()

    monkeypatch.setattr(analysis, "_analyse", slow)
    form = site.upload({"users.csv": users_csv()}).request.path
    job = site.client.post(site.link(form), data=UNITS | {"where": "x > 0"}).location.split("?")[0]
    began.wait()
    assert text_of(site.get(job), 'id="step"') == "Counting sheep"
    page = site.post(f"{job}/cancel")
    assert stopped.is_set()
    assert refusals(page)[None].startswith("Cancelled")
    assert 'value="x &gt; 0"' in page.text


def test_a_fault_of_our_own_keeps_the_form_and_shows_no_traceback(site, monkeypatch):
    monkeypatch.setattr(analysis, "_analyse", lambda *_: 1 / 0)
    page = site.analyse()
    assert refusals(page)[None].startswith("Something went wrong inside liftwise")
    assert "ZeroDivision" not in page.text


def test_an_upload_is_taken_whole_or_not_at_all(site):
    path = site.upload({"users.csv": users_csv()}).request.path + "/add"
    page = site.upload({"users.csv": "other\n1\n", "plan.toml": "verb = 'abc'"}, path)
    assert "plan.toml must name its verb" in refusals(page)[None]
    assert "user_id" in page.text
    assert "user_id" not in site.upload({"users.csv": "other\n1\n"}, path).text
    assert len(list(site.workspace.scratch.iterdir())) == 1


def test_the_bootstrap_stops_when_its_run_is_cancelled():
    (run := runs.Run()).cancel()
    with run, pytest.raises(runs.CancelledError):
        resampled_sums(np.ones((5, 2)), 10, np.random.default_rng(0))
