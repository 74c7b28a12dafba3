"""docs/reference.md names everything that a user can ask for."""

import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

import liftwise as lw
from liftwise.cli.output import Output
from liftwise.results import Effect
from liftwise.specs import VERBS, spec_type
from liftwise.specs.options import Choice, Object

PAGE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
SECTIONS = {
    re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")): text
    for title, text in re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", PAGE, re.MULTILINE)
}
LIMITS = {
    "Arms": "tables.arms.MOST_ARMS",
    "Covariate columns": "specs.units.MOST_COVARIATES",
    "Strata": "tables.assignment.MOST_STRATA",
    "Values in a segment column": "randomized.segments.MOST_SEGMENTS",
    "`draws`, which must be 20 or more": "specs.base.MOST_DRAWS",
    "Periods in a panel": "tables.panel.timeline.MOST_PERIODS",
    "Cells in a panel (units × periods × metrics)": "tables.panel.cells.MOST_CELLS",
    "`surrogates`": "specs.surrogate.MOST_SIGNALS",
    "`days` in a plan": "specs.plan.MOST_DAYS",
    "Tests in a project": "specs.project.MOST_TESTS",
    "Steps in a funnel": "sql.expressions.syntax.MOST_STEPS",
    "Characters in a metric or condition": "sql.expressions.syntax.MOST_CHARACTERS",
    "Characters in a database query": "sql.engines.user_queries.MOST_CHARACTERS",
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_verbs_tables_list_exactly_its_options(verb):
    spec = spec_type(verb)
    shared = [SECTIONS[link] for link in re.findall(r"\]\(#([\w-]+)\)", SECTIONS[verb])]
    rows = dict(re.findall(r"^\| `(\w+)` (.*)", "".join([*shared, SECTIONS[verb]]), re.MULTILINE))
    assert set(rows) == set(spec.options())
    for name, option in spec.options().items():
        if not (option.positional or isinstance(option.kind, Object)):
            assert f"`{spec.flag(name)}" in rows[name]
        if isinstance(option.kind, Choice):
            assert all(f"`{choice}`" in rows[name] for choice in option.kind.choices)


def test_every_output_and_field_is_named():
    names = [name for name in vars(lw.Readout) if not name.startswith("_") and name != "plan"]
    names += [each.opts[0] for each in Output.parameters()]
    names += [*lw.calc((9, 90), (19, 90)).to_dict(), *(each.name for each in fields(Effect))]
    assert set(names) <= set(re.findall(r"`([\w-]+)", SECTIONS["the-readout"]))


@pytest.mark.parametrize("what", LIMITS)
def test_a_stated_limit_is_the_one_enforced(what):
    module, name = LIMITS[what].rsplit(".", 1)
    limit = getattr(import_module(f"liftwise.{module}"), name)
    assert f"| {what} | {limit:,} |" in SECTIONS["limits"]
