"""`init` writes a project that runs."""

import tomllib

import pandas as pd
from click.testing import CliRunner
from pytest import approx

import liftwise as lw
from liftwise.cli import main


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)


def test_logs_in_the_folder_give_metrics_and_a_plan_for_each_experiment(team, tmp_path):
    (folder := tmp_path / "new").mkdir()
    exposures = team.exposures.replace({"checkout": "../Check out", "control": "Old"})
    exposures.rename(columns={"user_id": "User"}).to_csv(folder / "who.csv", sep=";", index=False)
    events = team.events.rename(columns={"user_id": "User", "ts": "at", "amount": "order"})
    events.to_parquet(folder / "what.parquet")
    assert init(folder, "--window", "7d").exit_code == 0
    assert sorted(path.name for path in (folder / "tests").iterdir()) == [
        "Check_out.toml",
        "banner.toml",
    ]

    settings = folder / "liftwise.toml"
    settings.write_text(settings.read_text().replace("[defaults]", '[defaults]\nadjust = "none"'))
    means = team.spent("checkout")
    effect = lw.update(folder, tests="check_out").test("Check_out").effects[0]
    assert (effect.metric, effect.lift) == ("order", approx(means["new"] / means["control"] - 1))


def test_a_table_of_units_and_nothing_is_overwritten(tmp_path):
    rows = {"group": ["A", "B"] * 20, "Spend": [1, 3, 3, 5] * 10, "pre_spend": [1, 1, 2, 3] * 10}
    pd.DataFrame(rows).to_csv(path := tmp_path / "mail.csv", index=False)
    assert init(tmp_path / "team", "--data", path).exit_code == 0
    defaults = tomllib.loads((tmp_path / "team/liftwise.toml").read_text())["defaults"]
    assert (defaults["data"], defaults["covariates"]) == ("../mail.csv", ["pre_spend"])
    assert lw.update(tmp_path / "team").test("mail").effects[0].unadjusted.lift == approx(1)
    again = init(tmp_path / "team", "--data", path)
    assert (again.exit_code, "exists already" in again.output) == (2, True)


def test_without_data_the_project_is_empty_and_still_runs(tmp_path):
    assert init(tmp_path).exit_code == 0
    assert "no plan" in lw.update(tmp_path).verdict.reason
