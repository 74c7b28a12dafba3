import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import liftwise as lw
from liftwise.cli import main
from liftwise.io.writing import save_plan
from liftwise.specs.ab import AbSpec
from liftwise.specs.plans import read_plan, read_toml
from liftwise.specs.spelling import fingerprint
from tests.helpers import ab, users

PLAN = 'verb = "ab"\ndata = "users.csv"\narm = "arm"\nmetrics = ["y"]\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()
    users().to_csv("study/users.csv", index=False)


def written(text):
    Path("study/plan.toml").write_text(text, encoding="utf-8")
    return "study/plan.toml"


def test_paths_are_relative_to_the_plan():
    assert lw.run(written(PLAN)).to_dict() == ab("study/users.csv").to_dict()


def test_a_plan_saved_by_a_windows_editor_opens():
    written("\ufeff" + PLAN.replace("\n", "\r\n"))
    assert read_plan("study/plan.toml").metrics == ("y",)


def test_a_plan_can_be_saved_before_its_data_exist():
    command = ["ab", "later.csv", "--arm", "arm", "--metric", "y", "--save-plan", "study/plan.toml"]
    assert CliRunner().invoke(main, command).exit_code == 2
    users().to_csv("later.csv", index=False)
    done = CliRunner().invoke(main, ["run", "study/plan.toml", "--json"])
    assert json.loads(done.stdout)["effects"] == ab("later.csv").to_dict()["effects"]


def test_every_option_survives_a_save():
    spec = AbSpec(
        "study/a.csv",
        events={"orders": "study/o.csv", "views": "study/v*.csv"},
        attributes="study/u.csv",
        arm="variant",
        control=0,
        unit="id",
        time="ts",
        window="2w",
        until="2026-03-02",
        metrics=['売上=sum("a b")'],
        covariates={"売上": ["x"]},
        split={"0": 9, "1.5": 1},
        guardrails={"売上": 0.01},
        cap=0.99,
        by_day=False,
    )
    save_plan(spec, "study/plan.toml")
    assert read_plan("study/plan.toml") == spec


def test_a_plan_of_format_1_opens_whole():
    spec = read_plan(Path(__file__).parent / "format_1.toml")
    assert Path(spec.events["1"]) == Path(__file__).parent / "orders.csv"
    assert (spec.until, spec.guardrails, spec.cap) == (
        "2026-04-01",
        {"aov": 0.01},
        {"revenue": 0.99},
    )
    assert (spec.split, spec.covariates) == ({"a": 90, "b": 10}, ("revenue=age",))


def test_a_plan_of_format_2_opens_whole():
    spec = read_plan(Path(__file__).parent / "format_2.toml")
    assert (spec.controls, spec.launch, spec.period) == ("auto", "2026-03-02", "week")
    assert (spec.treated_units, spec.placebo_metrics) == (("Lyon", "Lille"), ("refunds",))


PANEL = 'data = "a.csv"\nunit = "u"\ntime = "t"\nmetric = "y"\ntreated = "on"\n'


@pytest.mark.parametrize("verb", ["did", "plan", "aa"])
@pytest.mark.parametrize(
    ("lines", "controls"),
    [
        ("format = 1", "not-yet"),
        ("", "not-yet"),
        ('format = 1\ncontrols = "never"', "never"),
        ("format = 2", "auto"),
    ],
)
def test_a_plan_keeps_its_estimator_and_is_saved_with_it(verb, lines, controls):
    spec = read_plan(written(f'{lines}\nverb = "{verb}"\n{PANEL}'))
    assert spec.controls == controls
    save_plan(spec, "study/again.toml")
    saved = read_toml(Path("study/again.toml"))
    assert (saved["format"], saved["controls"]) == (2, controls)


def test_a_rollout_of_format_1_keeps_the_fingerprint_of_the_first_release():
    old, new = (read_plan(written(f'format = {n}\nverb = "did"\n{PANEL}')) for n in (1, 2))
    assert fingerprint(old) == "0ed03bec27f3" != fingerprint(new)


def test_a_password_is_not_saved():
    spec = AbSpec("users", db="postgresql://me:secret@127.0.0.1/shop", arm="arm", metrics=["y"])
    save_plan(spec, "study/plan.toml")
    assert "secret" not in repr(spec)
    assert "secret" not in Path("study/plan.toml").read_text()
    assert read_plan("study/plan.toml").data == "users"


def test_a_table_in_memory_is_given_again_to_run():
    readout = ab(users(), covariates="x")
    readout.save_plan("plan.toml")
    assert lw.run("plan.toml", users()).to_dict() == readout.to_dict()


def test_the_fingerprint_follows_the_analysis_and_not_the_file():
    prints = [
        lw.run(written(text)).to_dict()["fingerprint"]
        for text in (PLAN, f"# a remark\nconfidence = 0.95\n{PLAN}", f"confidence = 0.9\n{PLAN}")
    ]
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (PLAN + 'covariats = ["x"]', 'Did you mean "covariates"'),
        (PLAN.replace('"ab"', '"abb"'), 'Did you mean "ab"'),
        ("format = 3\n" + PLAN, "reads 1 to 2"),
        (PLAN + "seed = ", "not TOML"),
        (PLAN + 'model = "os.system"', "cannot hold"),
        (PLAN + "split = 5", "`split` must be"),
        (PLAN + "where = \"y in (select 1 from read_csv('x'))\"", "subquery"),
    ],
)
def test_a_bad_plan_is_refused_with_the_cause(text, hint):
    with pytest.raises(lw.InputError, match=hint):
        lw.run(written(text))
