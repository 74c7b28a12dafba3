"""Against SciPy and statsmodels, on public data."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import liftwise as lw
from tests.helpers import check


@cache
def table(folder, name):
    return pd.read_csv(folder / "ab" / name)


@pytest.fixture
def cases(reference_data):
    entries = json.loads((reference_data / "ab/reference.json").read_text())["entries"]

    def of_kind(kind, **wanted):
        found = [
            (entry, table(reference_data, entry["file"]))
            for entry in entries
            if entry["kind"] == kind
            and entry["file"].endswith(("csv", "gz"))
            and "events" not in entry["file"]
            and entry.get("rows", "all").startswith("all")
            and all(entry[key] == value for key, value in wanted.items())
        ]
        assert found
        return found

    return of_kind


def effect_of(entry, data, metric=None, **options):
    used = [entry["arm_column"], entry.get("metric"), entry.get("cluster"), entry.get("covariate")]
    used += [entry.get("numerator"), entry.get("denominator")]
    readout = lw.ab(
        data[list(dict.fromkeys(filter(None, used)))],
        arm=entry["arm_column"],
        control=entry["control"],
        metrics=[metric or entry["metric"]],
        **options,
    )
    return next(each for each in readout.effects if each.arm == str(entry["treatment"]))


def test_welch_and_fieller(cases):
    for (entry, data), (lifts, _) in zip(cases("welch"), cases("fieller"), strict=True):
        found, values = effect_of(entry, data, interval="fieller"), entry["values"]
        assert [found.estimate, found.se, *found.ci] == approx(
            [values["diff"], values["se"], *values["ci95"]], rel=1e-8
        )
        assert found.p_value == approx(values["p"], rel=1e-6)
        assert found.lift == approx(lifts["values"]["lift"], rel=1e-8)
        # The reference finds the degrees of freedom anew at each lift; here they are fixed.
        low, high = lifts["values"]["ci95_welch_t"]
        assert found.lift_set[0] == approx((low, high), abs=1e-4 * (high - low))


def test_cuped(cases):
    for entry, data in cases("cuped", theta_rows="all arms"):
        options = {"covariates": [entry["covariate"]], "adjust": "cuped", "interval": "fieller"}
        found, values = effect_of(entry, data, **options), entry["values"]
        if found.method == "no adjustment":  # the leak alarm, on a test that was stratified
            assert entry["file"] == "jobcorps.csv.gz"
            continue
        assert [found.estimate, found.se, *found.ci, found.variance_reduction] == approx(
            [values["diff"], values["se"], *values["ci95"], values["variance_reduction"]], rel=1e-7
        )


def test_ratio(cases):
    for entry, data in cases("ratio_delta"):
        found = effect_of(entry, data, f"{entry['numerator']}/{entry['denominator']}")
        values = entry["values"]
        assert [found.baseline, found.estimate, found.se] == approx(
            [values["control"]["ratio"], values["diff"], values["se"]], rel=1e-8
        )


def test_cluster(cases):
    for entry, data in cases("cluster_diff"):
        found, values = effect_of(entry, data, unit=entry["cluster"]), entry["values"]
        assert found.estimate == approx(values["diff"], rel=1e-8)
        assert found.n_control + found.n_treated == values["clusters"]
        # Each arm's variance has its own factor G / (G - 1), so the error lies between theirs.
        factors = [np.sqrt(n / (n - 1)) for n in (found.n_control, found.n_treated)]
        assert min(factors) - 1e-9 <= found.se / values["se_cr0"] <= max(factors) + 1e-9


def test_households_are_a_ratio_of_votes_to_voters(reference_data):
    options = {"arm": "treatment", "unit": "hh_id", "metrics": "voted"}
    effects = lw.ab(table(reference_data, "social_pressure.csv.gz"), **options).effects
    # As published by Gerber, Green and Larimer (2008).
    assert [each.estimate for each in effects] == approx([0.018, 0.026, 0.081, 0.049], abs=5e-4)
    assert effects[2].se == approx(0.0033696001002316315, rel=1e-8)


def test_sample_ratio(cases):
    for entry, data in cases("srm"):
        weights = entry["values"]["expected_weights"]
        arm = next(name for name in data if set(data[name].head(3000).astype(str)) == set(weights))
        unit = "hh_id" if "household" in entry["estimator"] else None
        options = {"arm": arm, "control": min(weights), "unit": unit, "split": weights}
        readout = lw.ab(data[[arm, *filter(None, [unit])]].assign(y=1), metrics="y", **options)
        assert check(readout, "sample_ratio").p_value == approx(entry["values"]["p"], rel=1e-8)


def test_a_tiny_arm_of_skewed_orders_is_not_shipped_by_chance(reference_data):
    users = table(reference_data, "cdnow_users.csv.gz")
    options = {"metrics": "post_orders", "covariates": list(users)[4:], "unit": "user_id"}
    rates = lw.aa(users, **options, split={"a": 98, "b": 2}, draws=10_000).details["rates"]
    assert rates[0]["false_positive_rate"] < 0.055


def test_strata_recover_the_job_corps_effect(reference_data):
    options = {"arm": "assignment", "control": 0, "metrics": "earny4"}
    readout = lw.ab(reference_data / "ab/jobcorps.csv.gz", **options, strata="female")
    assert (readout.effects[0].estimate, readout.effects[0].se) == approx((21.03, 4.02), abs=0.005)
    assert readout.verdict.decision == "ship"


def test_took_gives_the_job_corps_effect_of_training(reference_data):
    options = {"arm": "assignment", "control": 0, "metrics": "earny4", "took": "trainy1"}
    adopters = lw.ab(reference_data / "ab/jobcorps.csv.gz", **options).effects[0].adopters
    assert (adopters.estimate, adopters.se) == approx((47.194, 12.025), abs=0.0005)


def test_one_player_dominates_cookie_cats(reference_data):
    options = {"arm": "version", "control": "gate_30", "metrics": "sum_gamerounds"}
    readout = lw.ab(reference_data / "ab/cookie_cats.csv.gz", **options)
    assert check(readout, "outliers").status == "warn"


@pytest.mark.parametrize(
    ("name", "users", "start", "window"),
    [
        ("cdnow", "cdnow_users.csv.gz", "1997-10-01", "92d"),
        ("online_retail", "online_retail_users.csv", "2011-09-01", "91d"),
    ],
)
def test_logs_give_the_users_files(reference_data, tmp_path, name, users, start, window):
    expected = table(reference_data, users)
    arms = {"arm": "aa_arm", "control": "A", "unit": "user_id"}
    exposures = expected[["user_id", "aa_arm"]].assign(ts=pd.Timestamp(start))
    readout = lw.ab(
        exposures,
        events=reference_data / f"ab/{name}_events.csv.gz",
        time="ts",
        window=window,
        metrics=["post_spend=sum(amount)", "post_orders=count(*)"],
        **arms,
    )
    readout.export_units(tmp_path / "units.parquet")
    built = pd.read_parquet(tmp_path / "units.parquet").sort_values("unit")
    for column in ("post_spend", "post_orders"):
        assert built[column].to_numpy() == approx(expected[column].to_numpy(), abs=1e-6)

    by_hand = lw.ab(expected, metrics="post_spend", covariates=list(expected)[4:], **arms)
    assert readout.effects[0].variance_reduction > by_hand.effects[0].variance_reduction - 0.01
