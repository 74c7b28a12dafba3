import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import liftwise as lw
from liftwise.cli import main
from liftwise.specs import VERBS
from tests.helpers import users

AB = "ab users.csv --arm arm --metric y"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users(lift=0.1).assign(g=lambda d: d.user_id % 2).to_csv("users.csv", index=False)
    return tmp_path


def run(command):
    return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)


def test_json_is_the_python_readout():
    done = run(f"{AB} --covariate x --json")
    expected = lw.ab("users.csv", arm="arm", metrics=["y"], covariates=["x"]).to_dict()
    assert (done.exit_code, json.loads(done.stdout)) == (0, expected)
    assert expected["verdict"]["decision"] == "ship"


def test_the_printed_command_repeats_the_analysis():
    options = {
        "metrics": {"the y": "y * 2", "z": "y / (x + 9)"},
        "covariates": {"z": ["x"]},
        "split": {"control": 1, "new": 1},
        "guardrails": {"z": "1%"},
        "strata": ["g"],
        "cap": {"z": 0.99},
        "where": "arm <> 'other'",
        "confidence": 0.9,
        "by_day": False,
    }
    expected = lw.ab("users.csv", arm="arm", **options).to_dict()
    assert (
        json.loads(run(expected["command"].removeprefix("liftwise ") + " --json").stdout)
        == expected
    )


def test_a_failed_check_prints_the_readout_and_exits_3():
    done = run(f"{AB} --split control=90 --split new=10")
    assert done.exit_code == 3
    assert "UNTRUSTWORTHY" in done.stdout


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("ab nowhere.csv --arm arm --metric y", "nowhere.csv"),
        ("ab users.csv --metric y", "--arm is needed"),
        ("ab users.csv --arm arm", "--metric is needed"),
        ("ab --arm arm --metric y", "needs data"),
        (f"{AB} --planned-units few", "--planned-units must be a whole number"),
        (f"{AB} --window 14d", "--window needs --events"),
        (f"{AB} --guardrail y", "METRIC=LOSS"),
        (f"{AB} --draws 1e9", "at most 1,000,000"),
        (f"{AB} --export-units no/folder/units.csv", "Cannot write"),
        (f"{AB} --save-plan .", "Cannot write"),
        ("calc 900 972/18000", "such as 900/18000"),
    ],
)
def test_bad_input_exits_2_with_a_short_message(command, hint):
    done = run(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert hint in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("repeated", "hint"),
    [
        ("--where 'x > 0' --where 'g = 1'", "--where takes one value"),
        ("--csv a.csv --csv b.csv", "--csv takes one value"),
        ("--guardrail y=1% --guardrail y=2%", "one value for each name"),
    ],
)
def test_no_repeated_value_is_dropped(repeated, hint):
    done = run(f"{AB} {repeated}")
    assert done.exit_code == 2
    assert hint in done.stderr


@pytest.mark.parametrize("flag", ["--export-units", "--save-plan"])
def test_an_input_file_is_never_overwritten(flag, folder):
    before = (folder / "users.csv").read_bytes()
    assert run(f"{AB} {flag} ./users.csv").exit_code == 2
    assert (folder / "users.csv").read_bytes() == before


def test_show_sql_keeps_standard_output_for_the_result():
    done = run(f"{AB} --show-sql --json")
    assert json.loads(done.stdout)["design"] == "ab"
    assert "group by" in done.stderr


@pytest.mark.parametrize("verb", [*VERBS, "run", "demo"])
def test_help_has_an_example(verb):
    assert f"  liftwise {verb} " in run(f"{verb} --help").stdout.split("Example:")[1]


@pytest.mark.parametrize("name", ["", "logs"])
def test_a_demo_fits_80_columns_and_its_command_repeats_it(name):
    readout, story = run(f"demo {name}").stdout.split(
        "\n\nThis was" if not name else "\n\nThese were"
    )
    assert max(map(len, readout.splitlines())) <= 80
    assert all(word in readout for word in ("SHIP", "none", "CUPED", "CUPAC"))
    assert run(story.splitlines()[-1].strip().removeprefix("liftwise ")).stdout.strip() == readout


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("calc 900/18000 972/18000", {"scipy", "duckdb"}),
        (f"{AB} --covariate x", {"sklearn", "pandas", "sqlglot", "scipy.stats"}),
    ],
)
def test_a_command_loads_only_what_it_needs(command, unwanted):
    arguments = [sys.executable, "-X", "importtime", "-m", "liftwise", *command.split()]
    lines = subprocess.run(
        arguments, capture_output=True, text=True, check=True
    ).stderr.splitlines()
    loaded = {line.split("|")[-1].strip() for line in lines}
    assert "numpy" in loaded
    assert not loaded & {*unwanted, "matplotlib"}
