"""Every plan in examples/ runs on the data that its first line names, and so does the notebook."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from liftwise.cli import main
from liftwise.demos import make_demo
from liftwise.specs import VERBS

EXAMPLES = Path(__file__).parent.parent / "examples"
PLANS = sorted(EXAMPLES.glob("*.toml"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


def test_each_verb_has_a_plan_and_the_index_lists_them():
    assert {tomllib.loads(plan.read_text())["verb"] for plan in PLANS} == set(VERBS)
    index = (EXAMPLES / "README.md").read_text()
    assert set(re.findall(r"\]\((\w+\.toml)\)", index)) == {plan.name for plan in PLANS}


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.name)
def test_a_plan_runs(plan, folder):
    text = plan.read_text()
    options = tomllib.loads(text)
    if "data" in options and not (folder / options["data"]).exists():
        demo = re.search(r"liftwise demo (\w*) ?--folder examples/data", text)[1]
        make_demo(demo or "ab", folder / "data")
    arguments = ["run", str(shutil.copy(plan, folder)), "--json"]
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert json.loads(done.stdout)["design"] == options["verb"]


def test_the_notebook_runs_and_finds_the_lift_that_it_planted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((EXAMPLES / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    ((low, high),) = names["readout"].effects[0].lift_set
    assert low < 0.06 < high
    assert (tmp_path / "tour.html").exists()
