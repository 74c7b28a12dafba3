"""What an update says of each test, and when it says nothing."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import liftwise as lw
from liftwise.cli import main
from liftwise.project.alone import spec_to_run
from liftwise.project.update import last_update
from liftwise.specs.update import UpdateSpec
from liftwise.sql.engines.embedded import Embedded
from tests.helpers import check
from tests.project.team import USERS, day


def test_a_finished_test_has_the_numbers_of_ab_alone_and_a_running_one_has_none(team):
    team.settle('adjust = "none"', 'adjust = "cuped"')
    team.plan("banner")
    lines, readout = team.update(), team.overview.test("checkout")
    alone = lw.ab(
        team.folder / "assignments.parquet",
        events=team.folder / "events.parquet",
        **{"unit": "user_id", "arm": "variant", "time": "ts", "window": "7d", "adjust": "cuped"},
        **{"experiment_column": "flag", "experiment": "checkout", "metrics": "revenue=sum(amount)"},
    )
    for own in (readout, lw.run(team.folder / "tests/checkout.toml")):
        assert own.effects[0].ci == approx(alone.effects[0].ci, rel=1e-9)
        assert [line.count for line in own.result.ledger] == [
            line.count for line in alone.result.ledger
        ]
    means = team.spent("checkout")
    assert readout.effects[0].unadjusted.estimate == approx(means["new"] - means["control"])
    assert (lines["checkout"].state, lines["checkout"].decision) == ("finished", "ship")

    banner = lines["banner"]
    assert (banner.state, banner.decision, banner.lift, banner.units) == (
        "running",
        None,
        None,
        USERS,
    )
    with pytest.raises(lw.InputError, match="is still running"):
        lw.run(team.folder / "tests/banner.toml")
    stored = lw.load(team.folder / "results/banner/2026-04-29.json")
    assert (stored.effects, check(stored, "sample_ratio").status) == ((), "pass")


def test_a_past_day_is_replayed_on_what_was_known_then(team):
    states = [team.update(until=day(n).date())["checkout"].state for n in (5, 12, 24, 26)]
    assert states == ["planned", "running", "running", "finished"]
    assert team.results("checkout") == ["2026-03-12.json", "2026-03-24.json", "2026-03-26.json"]
    exposed = (team.exposures.ts < day(12)).sum()
    assert team.overview.history("checkout")[0].result.timeline.exposed == exposed
    assert not team.update()["checkout"].was_computed
    assert team.update(until=day(12).date())["checkout"].state == "running"
    assert not team.update()["checkout"].was_computed


def test_a_test_with_an_end_counts_down_and_then_finishes(team):
    team.plan("checkout", f"until = {day(20).date()}")
    assert team.update(until=day(15).date())["checkout"].days_left == 5
    assert team.update()["checkout"].state == "finished"
    assert team.results("checkout")[-1] == "2026-03-20.json"


def test_one_broken_test_stops_no_other_and_the_exit_status_says_the_worst(team):
    def status():
        done = CliRunner().invoke(main, ["update", str(team.folder)])
        return done.exit_code, " ".join(done.output.split())

    code, text = status()
    assert code == 0
    assert "checkout finished ship" in text
    assert 'with no plan in tests/: "banner"' in text

    team.plan("banner", "split = { control = 70, new = 30 }")
    code, text = status()
    assert (code, "banner running untrustworthy sample_ratio" in text) == (3, True)

    team.plan("typo", 'experiment = "checkout"\nmetrics = ["revenu"]')
    team.plan("key", "windw = 3")
    team.plan("torn", "metrics = [")
    team.plan("own", '[metrics.mine]\nsql = "count(*)"')
    code, text = status()
    assert (code, "checkout finished ship" in text) == (2, True)
    assert 'tests/typo.toml names the metric "revenu"' in text
    assert 'Did you mean "revenue"' in text
    assert 'no key "windw" for tests/key.toml. Did you mean "window"' in text
    assert "tests/torn.toml is not TOML" in text
    assert "[metrics.mine] belongs in liftwise.toml" in text


def test_shared_metrics_bring_their_settings(team):
    team.settle('sql = "count(*)"', 'sql = "count(*)"\nlower_is_better = true\nguardrail = "20%"')
    team.plan("checkout", 'metrics = ["Revenue", "orders", "big=max(amount)"]')
    team.update()
    result = team.overview.test("checkout").result
    assert (list(result.metrics), result.lower_is_better) == (
        ["revenue", "orders", "big"],
        ("orders",),
    )
    assert result.effects[1].guardrail.loss == 0.2
    assert [metric.tests for metric in team.overview.result.metrics] == [("checkout",)] * 2


def test_a_tests_word_on_a_metric_comes_before_the_metrics_and_that_before_the_defaults(team):
    def spec(text):
        team.plan("checkout", text)
        return spec_to_run(team.folder / "tests/checkout.toml")

    team.settle('sql = "count(*)"', 'sql = "count(*)"\ncap = 0.9\nguardrail = "20%"')
    team.settle("by_day = false", 'cap = 0.99\nlower_is_better = ["orders"]')
    both = 'metrics = ["revenue", "orders"]\n'
    assert spec(both).cap == {"revenue": 0.99, "orders": 0.9}
    assert spec(both + "cap = 0.5").cap == 0.5
    assert spec(both + 'guardrails = { Orders = "5%" }').guardrails == {"Orders": 0.05}
    assert not spec(both + "guardrails = false").guardrails
    assert (spec(both).lower_is_better, spec("").lower_is_better) == (("orders",), ())


def test_a_table_that_runs_up_to_today_is_of_a_running_test(team):
    team.plan("checkout", 'data = "mail.csv"\nmetrics = ["y"]')
    rows = pd.DataFrame({"variant": ["control", "new"] * 50, "y": team.rng.normal(9, 1, 100)})
    for days_ago, state in ((1, "running"), (5, "finished")):
        sent = pd.Timestamp.now().floor("D") - pd.Timedelta(days=days_ago)
        rows.assign(ts=sent).to_csv(team.folder / "mail.csv", index=False)
        line = team.update()["checkout"]
        assert (line.state, line.lift is None) == (state, state == "running"), line.reason


def test_a_table_that_keeps_growing_gets_no_daily_decision(team):
    (team.folder / "tests/checkout.toml").unlink()
    team.plan("mail", 'data = "mail.csv"\nmetrics = ["y"]')
    rows = pd.DataFrame({"variant": ["control", "new"] * 150, "y": team.rng.normal(9, 1, 300)})
    seen = []
    for size in (100, 200, 300):
        rows[:size].to_csv(team.folder / "mail.csv", index=False)
        seen.append(team.update()["mail"])
    assert [line.decision is None for line in seen] == [False, False, True]
    assert "repeated_looks" in seen[1].warnings
    assert last_update(UpdateSpec(str(team.folder))).result.tests[0].state == "running"
    with pytest.raises(lw.InputError, match="is still running"):
        lw.run(team.folder / "tests/mail.toml")
    team.plan("mail", 'data = "mail.csv"\nmetrics = ["y"]\nuntil = 2026-01-01')
    assert team.update()["mail"].lift == approx(rows.y[1::2].mean() / rows.y[::2].mean() - 1)


def test_a_rollout_is_read_up_to_its_until_and_not_before_then(team):
    (team.folder / "tests/checkout.toml").unlink()
    panel = pd.DataFrame([(s, day(7 * w)) for s in range(20) for w in range(8)], columns=["s", "w"])
    panel["on"] = (panel.s < 8) & (panel.w >= day(28))
    panel["y"] = 100 + team.rng.normal(0, 0.1, 160) + panel.on * np.where(panel.w < day(42), 5, 50)
    panel.to_csv(team.folder / "panel.csv", index=False)
    options = (
        'verb = "did"\ndata = "panel.csv"\nunit = "s"\ntime = "w"\nmetric = "y"\ntreated = "on"'
    )
    team.plan("stores", f"{options}\nuntil = {day(42).date()}")
    early = team.update(until=day(36).date())["stores"]
    assert (early.state, early.lift, early.days_left, team.results("stores")) == (
        "running",
        None,
        6,
        [],
    )
    assert team.update()["stores"].lift == approx(0.05, abs=0.002)
    assert team.results("stores") == ["2026-04-05.json"]
    assert lw.run(team.folder / "tests/stores.toml").effects[0].lift == approx(0.05, abs=0.002)
    for kept in (panel.w < day(49), panel.w > day(0), panel.w > day(45)):
        panel[kept].to_csv(team.folder / "panel.csv", index=False)
        line = team.update()["stores"]
        assert (line.was_computed, line.decision) == (False, "ship")


def test_a_project_calls_no_server_that_its_user_did_not_name(team):
    team.settle("[defaults]", '[defaults]\ndb = "postgresql://127.0.0.1:1/shop"')
    assert "would send your login there" in team.update()["checkout"].reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "has format 2"),
        ("adjust =", "ajust =", r'\[defaults\] of liftwise.toml. Did you mean "adjust"'),
        ("description =", "descripton =", r"\[metrics.revenue\] of liftwise.toml. Did you mean"),
        ("[metrics.orders]", "#" * 2**20 + "\n[metrics.orders]", "larger than 1 MB"),
    ],
    ids=["format", "default", "metric", "size"],
)
def test_faulty_settings_are_named(team, old, new, message):
    team.settle(old, new)
    with pytest.raises(lw.InputError, match=message):
        team.update()


def test_the_overview_is_a_readout_that_cannot_overwrite_its_project(team, tmp_path):
    team.update()
    team.overview.save(tmp_path / "overview.json")
    assert str(lw.load(tmp_path / "overview.json")) == str(team.overview)
    assert team.overview.to_pandas().decision.tolist() == ["ship"]
    assert json.dumps(team.overview.to_dict()["details"]["unplanned"]) == '["banner"]'
    for name in (
        "liftwise.toml",
        "tests/checkout.toml",
        "results/checkout/x.json",
        "events.parquet",
    ):
        with pytest.raises(lw.InputError, match="Cannot write"):
            team.overview.to_csv(team.folder / name, overwrite=True)


def test_later_tests_share_one_reading_of_the_events_and_lose_nothing_by_it(team):
    for name, first_day in (("a", 20), ("b", 22), ("c", 30)):
        team.expose(name, first_day)
        team.plan(name)
    team.save()
    with mock.patch.object(Embedded, "rows", autospec=True, side_effect=Embedded.rows) as rows:
        lines = team.update()
    joins = [call.args[1] for call in rows.call_args_list if "join_id" in call.args[1]]
    joins = [query for query in joins if "originals" not in query]  # a sample, screened for copies
    assert ["events.parquet" in query for query in joins] == [True, False, False, False]
    for name, line in lines.items():
        means = team.spent(name)
        assert line.lift == approx(means["new"] / means["control"] - 1)


def test_a_test_that_resumes_after_a_decision_is_warned_of_the_second_look(team):
    is_late = (team.exposures.flag == "checkout") & (team.exposures.user_id % 2 == 0)
    team.exposures.loc[is_late, "ts"] += pd.Timedelta("16D")
    team.save()
    assert team.update(until=day(26).date())["checkout"].warnings == ()
    assert team.update(until=day(30).date())["checkout"].decision is None
    assert team.update()["checkout"].warnings == ("repeated_looks",)


def test_early_testers_do_not_keep_a_test_running_but_weekly_batches_do(team):
    team.exposures.iloc[:3, team.exposures.columns.get_loc("ts")] = day(-400)
    is_banner = team.exposures.flag == "banner"
    team.exposures.loc[is_banner, "ts"] = day(23 + 7 * (np.arange(USERS) % 5))
    team.plan("banner")
    team.save()
    lines = team.update()
    assert (lines["checkout"].state, lines["banner"].state) == ("finished", "running")
