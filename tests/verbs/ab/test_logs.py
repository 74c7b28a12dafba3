"""From exposure and event logs to the unit table."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from liftwise.demos.logs import simulate_logs
from tests.helpers import check, numbers

NOON = pd.Timestamp("2026-03-02 12:00")
DAY, SECOND = pd.Timedelta("1D"), pd.Timedelta("1s")


def exposures(ids=(1, 2, 3, 4)):
    return pd.DataFrame({"id": ids, "arm": ["control", "new"] * (len(ids) // 2), "ts": NOON})


def events(*rows):
    return pd.DataFrame(rows, columns=["id", "ts", "amount"])


def ab(exposed, logged, **options):
    defaults = {"unit": "id", "arm": "arm", "time": "ts", "metrics": "y=sum(amount)"}
    return lw.ab(exposed, events=logged, **{**defaults, **options})


@pytest.fixture
def unit_table(tmp_path):
    def build(*arguments, **options):
        ab(*arguments, **options).export_units(tmp_path / "units.parquet")
        return pd.read_parquet(tmp_path / "units.parquet").set_index("unit").sort_index()

    return build


def simulated(users=2000, lift=0.0, seed=0):
    frames = simulate_logs(users, lift, seed)
    return [
        pd.DataFrame(each).rename(columns={"user_id": "id", "variant": "arm"}) for each in frames
    ]


def test_the_window_is_half_open_from_the_first_exposure(unit_table):
    exposed = pd.concat([exposures().assign(ts=NOON + 3 * DAY), exposures()])
    moments = [NOON - SECOND, NOON, NOON + 7 * DAY - SECOND, NOON + 7 * DAY]
    logged = events(*((1, when, 10**place) for place, when in enumerate(moments)))
    units = unit_table(exposed, logged, window="7d", adjust="cuped")
    assert units.y.tolist() == [110, 0, 0, 0]
    assert units["y, 7 days before"].tolist() == [1, 0, 0, 0]


def test_a_bare_date_on_the_exposure_day_is_outcome_never_feature(unit_table):
    logged = events((1, "2026-03-01", 1), (1, "2026-03-02", 10), (1, "2026-03-09", 100))
    for dated in (logged, logged.assign(ts=pd.to_datetime(logged.ts))):
        units = unit_table(exposures(), dated, window="7d", adjust="cuped")
        assert (units.y[1], units["y, 7 days before"][1]) == (10, 1)


def test_a_move_to_the_winner_after_the_test_is_not_mixed_assignment():
    exposed = pd.concat([exposures(), exposures(range(1, 7)).assign(arm="new", ts=NOON + 9 * DAY)])
    readout = ab(exposed, events((1, NOON, 5)), until="2026-03-10")
    assert check(readout, "mixed_assignment").status == "pass"
    assert readout.details["units"] == {"control": 2, "new": 2}


def test_logs_answer_to_the_names_of_their_files(unit_table, tmp_path):
    paths = [tmp_path / "orders.csv", tmp_path / "views.csv"]
    for count, path in enumerate(paths, 1):
        events(*[(1, NOON, 5)] * count).to_csv(path, index=False)
    assert unit_table(exposures(), paths, metrics="y=count(views.*)").y[1] == 2


def test_metrics_of_events(unit_table):
    logged = events((1, NOON, 5), (1, NOON, 5), (1, NOON, 20), (2, NOON, 7)).assign(
        kind=list("aabb")
    )
    metrics = {
        "n": "count(*)",
        "kinds": "count(distinct kind)",
        "bought": "count(*) > 0",
        "b": "sum(amount) filter (where kind = 'b')",
        "top": "max(amount)",
    }
    units = unit_table(exposures(), logged, metrics=metrics)
    assert units[list(metrics)].to_numpy().tolist()[:3] == [
        [3, 2, 1, 20, 20],
        [1, 1, 1, 7, 7],
        [0] * 5,
    ]


def test_several_named_logs(unit_table):
    logs = {
        "orders": events((1, NOON, 5)),
        "views": events((1, NOON, 0), (2, NOON, 0))[["id", "ts"]],
    }
    units = unit_table(exposures(), logs, metrics=["y=sum(amount)", "v=count(views.*)"])
    assert (units.y.tolist(), units.v.tolist()) == ([5, 0, 0, 0], [1, 1, 0, 0])
    with pytest.raises(lw.InputError, match="must name one table"):
        ab(exposures(), logs, metrics="count(*)")


@pytest.mark.parametrize("seed", range(3))
def test_no_event_from_exposure_on_can_change_a_feature(unit_table, seed):
    exposed, logged = simulated(300, seed=seed)
    rng = np.random.default_rng(seed)
    is_after = logged.ts >= logged.id.map(exposed.set_index("id").ts)
    changed = logged.assign(amount=logged.amount + is_after * rng.normal(0, 99, len(logged)))
    changed = changed[~is_after | (rng.random(len(logged)) < 0.5)]
    added = exposed[["id", "ts"]].assign(ts=exposed.ts + rng.integers(0, 2, 300) * DAY, amount=1e6)
    options = {"window": "7d", "metrics": ["y=sum(amount)", "n=count(distinct amount)"]}
    before, after = (
        unit_table(exposed, each, **options) for each in (logged, pd.concat([changed, added]))
    )
    features = ab(exposed, logged, **options).details["features"]
    assert len(features) > 10
    assert not np.allclose(before.y, after.y)
    pd.testing.assert_frame_equal(before[features], after[features])


def test_features_before_freezes_a_cut_off_but_never_passes_exposure(unit_table):
    logged = events((1, NOON - 5 * DAY, 1), (1, NOON - DAY, 10), (1, NOON + DAY, 100))
    for cut_off, expected in (("2026-02-28", 1), ("2026-04-01", 11)):
        units = unit_table(exposures(), logged, features_before=cut_off, adjust="cuped")
        assert units["y, 365 days before"][1] == expected


def test_a_planted_lift_is_found_with_less_variance_and_by_day():
    readout = ab(*simulated(6000, lift=0.3), window="14d")
    found, days = readout.effects[0], readout.details["by_day"]
    assert found.lift == approx(0.3, abs=0.1)
    assert found.variance_reduction > 0.4
    assert [day["day"] for day in days] == list(range(1, 15))
    assert sum(day["estimate"] for day in days) == approx(found.unadjusted.estimate)


def test_a_ramp_is_detected_and_analysed_within_its_stretches():
    rng, n = np.random.default_rng(0), 20_000
    when = NOON + pd.to_timedelta(rng.integers(0, 14 * 86_400, n), "s")
    is_late = when >= NOON + 7 * DAY
    arm = np.where(rng.random(n) < np.where(is_late, 0.5, 0.1), "new", "control")
    exposed = pd.DataFrame({"id": range(n), "arm": arm, "ts": when})
    readout = ab(exposed, exposed[["id", "ts"]].assign(amount=rng.normal(10 + is_late, 1)))
    assert readout.effects[0].estimate == approx(0, abs=0.06)
    assert check(readout, "sample_ratio").status == "warn"
    assert "The split changed at 2026-03-09" in " ".join(readout.to_dict()["notes"])


def test_a_short_test_warns_and_unfinished_windows_are_counted():
    exposed = exposures(range(6)).assign(ts=[NOON] * 4 + [NOON + 2 * DAY] * 2)
    readout = ab(exposed, events((1, NOON + 2 * DAY, 5)), window="2d")
    assert check(readout, "duration").status == "warn"
    assert readout.details["units"] == {"control": 2, "new": 2}
    notes = " ".join(readout.to_dict()["notes"])
    assert "2 units whose window had not finished" in notes
    assert "until 2026-03-05 00:00 UTC" in notes
    with pytest.raises(lw.InputError, match="No unit has a finished window"):
        ab(exposed, events((1, NOON, 5)), window="9d")


def test_times_are_compared_as_instants(unit_table):
    logged = events((1, "2026-03-02T13:30:00+02:00", 1), (1, "2026-03-02T07:30:00-05:00", 10))
    assert unit_table(exposures(), logged).y[1] == 10
    zoned = exposures().assign(ts=NOON.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    assert unit_table(zoned, logged).y[1] == 10


@pytest.mark.parametrize(
    ("ids", "logged_id"),
    [
        (["007", "7", "8", "9"], "007"),
        (["1.10", "1.1", "2.1", "3.1"], "1.10"),
        ([10**18 + 1, 10**18 + 2, 3, 4], str(10**18 + 1)),
        (["1", "2", "x", "y"], 1),
    ],
)
def test_ids_are_never_rounded_or_merged(ids, logged_id, tmp_path):
    exposures(ids).to_csv(tmp_path / "exposures.csv", index=False)
    found = ab(tmp_path / "exposures.csv", events((logged_id, NOON, 8))).effects[0]
    assert (found.n_control, found.n_treated, found.baseline, found.estimate) == (2, 2, 4, -4)


def test_ids_that_hardly_match_are_an_error():
    exposed, logged = simulated()
    with pytest.raises(lw.InputError, match="Only 0 of"):
        ab(exposed, logged.assign(id="u" + logged.id.astype(str)))


def test_attributes_join_once_and_serve_filters_and_segments():
    exposed, logged = simulated()
    attributes, bare = exposed[["id", "country"]], exposed.drop(columns="country")
    options = {"where": "country <> 'DE'", "segments": "country", "adjust": "cuped"}
    joined, direct = (
        ab(bare, logged, attributes=attributes, **options),
        ab(exposed, logged, **options),
    )
    assert [numbers(each) for each in joined.effects] == [
        approx(numbers(each)) for each in direct.effects
    ]
    with pytest.raises(lw.InputError, match="one row for each unit"):
        ab(bare, logged, attributes=pd.concat([attributes, attributes[:1]]), **options)


def test_where_can_filter_events(unit_table):
    assert (
        unit_table(exposures(), events((1, NOON, 5), (1, NOON, -2)), where="amount > 0").y[1] == 5
    )


def test_a_quantile_of_events_is_that_of_the_window():
    exposed, logged = simulated()
    rows = logged.merge(exposed, on="id", suffixes=("", "_exposed"))
    rows = rows[(rows.ts >= rows.ts_exposed) & (rows.ts < rows.ts_exposed + 7 * DAY)]
    readout = ab(exposed, logged, window="7d", metrics="quantile(latency, 0.9)", adjust="none")
    flat = lw.ab(rows, arm="arm", unit="id", metrics="quantile(latency, 0.9)")
    assert numbers(readout.effects[0]) == approx(numbers(flat.effects[0]))
    assert check(readout, "missing_values").status == "pass"
