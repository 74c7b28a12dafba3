"""What a project's finished tests say together."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw

LIFTS = [0.2, 0.2, 0.2, 0.2, 0.01, 0, 0, 0, 0, -0.01, -0.2]
USERS = 10_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Totals of a rate near 10%. Each lift's standard error is near 4.4%."""
    folder = tmp_path_factory.mktemp("year")
    (folder / "tests").mkdir()
    rows = [
        (f"t{number}", arm, USERS, round(1000 * ratio))
        for number, lift in enumerate(LIFTS)
        for arm, ratio in (("control", 1), ("new", 1 + lift))
    ]
    rows += [("skewed", "control", USERS, 1000), ("skewed", "new", USERS // 2, 900)]
    pd.DataFrame(rows, columns=["test", "arm", "n", "sales"]).to_csv(
        folder / "all.csv", index=False
    )
    (folder / "liftwise.toml").write_text(
        '[defaults]\ndata = "all.csv"\nexperiment_column = "test"\narm = "arm"\ncount = "n"\n'
        'metrics = ["sales"]'
    )
    for name in {row[0] for row in rows}:
        (folder / "tests" / f"{name}.toml").write_text({"t0": "shipped = false"}.get(name, ""))
    lw.update(folder)
    return folder


def test_the_review_of_a_project_is_that_of_its_lifts_worked_out_by_hand(folder):
    rate = 0.1 * (1 + np.array(LIFTS))
    se = rate / 0.1 * np.sqrt((1 - rate) / (rate * USERS) + 0.9 / 1000)
    table = {"test": [f"t{n}" for n in range(11)], "lift": LIFTS, "se": se}
    by_hand = lw.review(table, shipped=["t1", "t2", "t3"]).result.metrics[0]
    readout = lw.review(folder)
    (metric,) = readout.result.metrics
    assert (metric.tests, metric.wins, metric.claimed_total) == (11, 4, approx(0.6))
    assert metric.shrunk_total == approx(by_hand.shrunk_total, rel=0.02)
    assert '"skewed"' in readout.result.notes[0]

    overview = lw.update(folder)
    shrunk = {line.test: line.shrunk_lift for line in overview.result.tests}
    assert shrunk == {past.test: approx(past.shrunk_lift) for past in readout.result.tests} | {
        "skewed": None
    }
    assert "Given the project's other tests, expect +1" in overview.test("t1").verdict.reason


def test_a_plan_takes_its_effect_and_baseline_from_the_project(folder):
    planned = lw.plan(project=folder).result
    assert planned.spec.mde == approx(0.2, abs=0.03)
    assert planned.plan == lw.plan(baseline=0.1, mde=planned.spec.mde).result.plan
    assert lw.plan(project=folder, mde=0.05, baseline=0.3).result.spec.mde == 0.05
    with pytest.raises(lw.InputError, match='Did you mean "sales"'):
        lw.plan(project=folder, metric="sale")


def test_too_few_tests_give_no_effect_to_plan_for(team):
    with pytest.raises(lw.InputError, match="Run: liftwise update"):
        lw.review(team.folder)
    assert team.update()["checkout"].shrunk_lift is None
    with pytest.raises(lw.InputError, match="It takes 10 finished tests of revenue"):
        lw.plan(project=team.folder)


def test_an_experiment_counts_once_and_a_misspelt_launch_is_named(team):
    team.plan("a_part", 'experiment = "checkout"\nwhere = "user_id < 700"')
    team.update()
    assert [lift.test for lift in lw.review(team.folder).result.tests] == ["checkout"]
    team.plan("checkout", 'shipped = "neww"')
    assert 'Did you mean "new"' in team.update()["checkout"].reason
    with pytest.raises(lw.InputError, match="shipped must be an arm"):
        lw.review(team.folder)


def test_a_triggered_test_counts_with_its_lift_over_all_units(team):
    team.events["page"] = np.where(team.events.user_id % 4 == 0, "cart", "home")
    team.events.loc[team.reached("checkout") & (team.events.page == "home"), "amount"] /= 1.4
    team.save()
    team.plan("checkout", "trigger = \"page = 'cart'\"")
    line, effect = team.update()["checkout"], team.overview.test("checkout").effects[0]
    assert effect.lift > 0.25 > 0.2 > line.lift > 0
    assert lw.review(team.folder).result.tests[0].lift == line.lift
