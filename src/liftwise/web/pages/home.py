"""The first screen, and the demos that start from it."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from flask import Blueprint, abort, render_template, url_for
from flask.typing import ResponseReturnValue

from liftwise import runs
from liftwise.demos import DEMOS, make_demo
from liftwise.web.findings import Finding, find
from liftwise.web.pages import refusal, start, workspace
from liftwise.web.projects import OpenProject
from liftwise.web.workspace import Workspace, new_key

pages = Blueprint("home", __name__)

_DEMOS = {
    "ab": ("An A/B test", "Did a new checkout raise revenue?"),
    "logs": ("Raw logs", "From exposures and orders to a decision"),
    "did": ("A rollout", "A launch in 8 of 40 markets"),
    "switchback": ("A switchback", "A dispatch rule, on and off by turns"),
    "surrogate": ("A slow outcome", "Will applications turn into hires?"),
    "review": ("Past tests", "What did the winners really add up to?"),
    "project": ("A team’s project", "A year of tests, in one place"),
}


@pages.get("/")
def page() -> ResponseReturnValue:
    demos = {name: _DEMOS.get(name, (name.capitalize(), "")) for name in DEMOS}
    return render_template("home.html", demos=demos, refusal=refusal())


@pages.post("/demos/<name>")
def demo(name: str) -> ResponseReturnValue:
    if name not in DEMOS:
        abort(404)
    if name == "project":
        return _project_demo()
    return start("Running the demo", partial(_demo, name, workspace()), url_for(".page"))


def _project_demo() -> ResponseReturnValue:
    key, folder, projects = new_key(), workspace().new_path() / "demo", workspace().projects

    def simulate() -> None:
        runs.step("Simulating the data")
        story = make_demo("project", folder).story.partition(" The project is in")[0]
        projects[key] = OpenProject(folder, story)
        projects[key].update()

    return start("Running the demo", simulate, url_for(".page"), url_for("project.tests", key=key))


def _demo(name: str, workspace: Workspace) -> Finding:
    runs.step("Simulating the data")
    folder, batch = workspace.new_path(), workspace.new_batch()
    demo = make_demo(name, folder)
    for path in sorted(folder.iterdir()):
        batch.add(path.name, path)
    tables = demo.spec.map_objects(vars(demo.spec), lambda path, _: Path(path).name)
    story = demo.story.replace(f"{folder}{os.sep}", "").replace(f"in {folder}", "listed below")
    return replace(find(replace(demo.spec, **tables), batch), story=story)
