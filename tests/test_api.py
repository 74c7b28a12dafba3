"""The written functions agree with their specs, and serve editors and type checkers."""

import doctest
import inspect
import json
import re
import typing

import jedi
import pandas as pd
import pytest
from click.testing import CliRunner
from mypy import api as mypy

import liftwise as lw
from liftwise.cli import main
from liftwise.specs import VERBS, spec_type
from liftwise.specs.options import Choice
from tests.helpers import ab, check, users


def literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return tuple(value for part in typing.get_args(annotation) for value in literals(part))


@pytest.mark.parametrize("verb", VERBS)
def test_a_signature_has_its_specs_options_defaults_and_choices(verb):
    spec, parameters = spec_type(verb), dict(inspect.signature(getattr(lw, verb)).parameters)
    if verb in ("plan", "aa"):
        del parameters["metric"]
    assert set(parameters) == set(spec.options())
    for name, option in spec.options().items():
        parameter = parameters[name]
        assert (parameter.kind is parameter.POSITIONAL_OR_KEYWORD) == option.positional
        if parameter.default is not parameter.empty:
            assert not option.required
            assert parameter.default == getattr(spec, name)
        if isinstance(option.kind, Choice):
            assert literals(parameter.annotation) == option.kind.choices
        assert f"{name}: {option.help}" in getattr(lw, verb).__doc__
    has_default = [parameter.default is not parameter.empty for parameter in parameters.values()]
    assert has_default == sorted(has_default)


@pytest.mark.parametrize("name", [*VERBS, "run", "load"])
def test_a_docstrings_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(lw, name) for name in lw.__all__}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, "", 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)


def test_every_exported_name_exists():
    assert {getattr(lw, name).__name__ for name in lw.__all__ if name != "__version__"} == set(
        lw.__all__
    ) - {"__version__"}
    assert isinstance(ab(users()).result, lw.AbResult)


def test_an_editor_completes_options_and_results():
    def offered(code):
        return {completion.name for completion in jedi.Script(code).complete()}

    assert {"arm=", "metrics=", "covariates="} <= offered("import liftwise as lw\nlw.ab(")
    assert {"verdict", "save"} <= offered("import liftwise as lw\nlw.ab(0, arm='a', metrics='y').")


def test_a_type_checker_rejects_mistakes_and_nothing_else(tmp_path):
    lines = [
        "import liftwise as lw",
        'lw.ab("users.csv", metrics=["y"])',
        'lw.ab("users.csv", arm="arm", metrics=["y"], interval="feiller")',
        'lw.ab("users.csv", arm="arm", metrics="y", control=0, split={0: 9, 1: 1}, cap="p99")',
        'lw.plan(baseline="5%", mde="10%", split="90/10")',
        'lw.calc((9, 90), "19/90").result.rates[0] + 1',
        'lw.did("p.csv", unit="u", time="t", metric="y", start="s").result.cohorts[0].wieght',
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    options = ["--cache-dir", ".mypy_cache", "--follow-imports", "silent"]
    report = mypy.run([str(tmp_path / "use.py"), *options])[0]
    assert re.findall(r"use.py:(\d+): error", report) == ["2", "3", "7"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metrics": "y"}, "`arm` is needed"), ({"arm": "arm", "metric": "y"}, 'mean "metrics"')],
)
def test_a_missing_or_mistyped_option_is_explained(options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.ab(users(), **options)


def test_advice_is_spelled_as_its_caller_would_type_it(tmp_path):
    sizes = {"arm": ["control", "new"] * 2, "it's stage": [1, 1, 2, 2], "n": [900, 100, 700, 300]}
    data = pd.DataFrame(sizes).assign(y=[90, 10, 70, 30])
    data.to_csv(path := tmp_path / "u.csv", index=False)
    readout = ab(path, count="n")
    assert check(readout, "sample_ratio").message.endswith("""`strata=["it's stage"]`""")

    readout.save_plan(plan := tmp_path / "plan.toml")
    line = check(lw.run(plan), "sample_ratio").message.split("`")[-2]
    plan.write_text(f"{line}\n{plan.read_text()}")
    assert check(lw.run(plan), "sample_ratio").status == "warn"

    command = f"ab {path} --arm arm --metric y --count n --json"
    message = json.loads(CliRunner().invoke(main, command).stdout)["checks"][0]["message"]
    flags = message.partition("compare within them: ")[2]
    assert CliRunner().invoke(main, f"{command} {flags}").exit_code == 0
