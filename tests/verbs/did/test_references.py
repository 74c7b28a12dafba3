"""Published estimates, as R's did, fixest, bacondecomp and synthdid compute them."""

import json

import pytest

import liftwise as lw

PANELS = {
    "mpdta": {"unit": "county", "metric": "lemp"},
    "castle": {"unit": "state", "metric": "l_homicide"},
    "divorce": {"unit": "state_fips", "metric": "asmrs"},
    "prop99": {"unit": "state", "metric": "packs"},
}


@pytest.fixture(scope="module")
def reference(reference_data):
    entries = json.loads((reference_data / "did" / "reference.json").read_text())["entries"]
    return {entry["id"]: entry["values"] for entry in entries}


@pytest.fixture
def run(reference_data):
    def analyse(name, **options):
        path, columns = reference_data / "did" / f"{name}.csv", PANELS[name.split("_")[0]]
        return lw.did(path, time="year", start="first_treated", **columns, **options)

    return analyse


def close(value):
    return pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize(
    ("entry", "options"),
    [
        ("mpdta_cs_never", {"controls": "never"}),
        ("mpdta_cs_notyet", {}),
        ("mpdta_cs_notyet_weighted", {"weights": "pop"}),
        ("mpdta_cs_no_never_treated", {"where": "first_treated > 0"}),
        ("mpdta_cs_never_dr_lpop", {"controls": "never", "covariates": "lpop"}),
        ("mpdta_cs_notyet_dr_lpop", {"covariates": "lpop"}),
        ("mpdta_cs_notyet_dr_lpop_weighted", {"covariates": "lpop", "weights": "pop"}),
        (
            "mpdta_cs_never_dr_lpop_weighted",
            {"controls": "never", "covariates": "lpop", "weights": "pop"},
        ),
        ("mpdta_cs_never_cluster_state", {"controls": "never", "cluster": "state"}),
        ("castle_cs_never", {"controls": "never"}),
        ("castle_cs_notyet", {}),
        ("castle_cs_never_weighted", {"controls": "never", "weights": "popwt"}),
        ("divorce_cs_never", {"controls": "never"}),
    ],
)
def test_callaway_and_sant_anna(run, reference, entry, options):
    readout = run(entry.split("_")[0], baseline="last", inference="cluster", **options)
    expected, effect = reference[entry], readout.effects[0]
    assert effect.estimate == close(expected["simple"]["overall_att"])
    assert effect.se == close(expected["simple"]["overall_se"])
    for key, mine, theirs, summary in (
        ("event_study", "period", "event_time", "dynamic"),
        ("cohorts", "launch", "group", "group"),
    ):
        fit = {each[mine]: (each["estimate"], each["se"]) for each in readout.details[key]}
        wanted = {
            each[theirs]: close((each["att"], each["se"])) for each in expected[summary]["by"]
        }
        assert fit == wanted


def test_card_and_krueger(reference_data, reference):
    def run(**options):
        path = reference_data / "did" / "card_krueger.csv"
        return lw.did(path, unit="store", time="post", metric="fte", **options).effects[0]

    welch = reference["ck_table3_row4_balanced"]
    collapsed = run(treated="state = 'NJ'", launch=1, inference="collapse")
    assert (collapsed.n_treated, collapsed.n_control) == (309, 75)
    assert (collapsed.estimate, collapsed.se) == close((2.75, welch["se_welch"]))
    assert collapsed.p_value == close(welch["p"])
    default = run(treated="treated")
    assert (default.estimate, default.se) == close((2.75, reference["ck_twfe"]["se_cr0"]))


@pytest.mark.parametrize("name", ["divorce", "castle", "mpdta"])
def test_bacon(run, reference, name):
    fit, expected = run(name).details["bacon"], reference[f"{name}_bacon"]
    assert fit["twfe"] == close(reference[f"{name}_twfe"]["estimate"])
    for mine, theirs in (("comparisons", "comparisons"), ("by_kind", "by_type")):
        for key in ("weight", "estimate"):
            wanted = sorted(each[key] for each in expected[theirs])
            assert sorted(each[key] for each in fit[mine]) == close(wanted)
    tainted = sum(
        each["weight"] for each in expected["by_type"] if each["type"].startswith("Later")
    )
    assert fit["already_treated_weight"] == close(tainted)


def test_weighted_two_way_fixed_effects(run, reference):
    fit = run("castle", weights="popwt").details["bacon"]["twfe"]
    assert fit == close(reference["castle_twfe_weighted"]["estimate"])


def test_synthetic_did(run, reference):
    readout, expected = run("prop99", controls="synthetic"), reference["prop99_synthdid"]
    assert readout.effects[0].estimate == pytest.approx(expected["sdid"], abs=0.01)
    weights = {each["unit"]: each["weight"] for each in readout.details["synthetic"]["units"]}
    for state, weight in expected["sdid_unit_weights"].items():
        assert weights.get(state, 0) == pytest.approx(weight, abs=0.01)


def test_one_treated_state(run, reference):
    effect = run("prop99", inference="permutation").effects[0]
    assert effect.estimate == close(reference["prop99_twfe"]["estimate"])
    assert effect.p_value == close(reference["prop99_exact_permutation"]["p_two_sided"])


def test_ebay(reference_data, reference):
    def run(**options):
        path = reference_data / "did" / "ebay_paidsearch.csv"
        return lw.did(path, unit="dma", time="date", treated="treated", **options)

    logs, expected = (
        run(metric="ln(revenue)", inference="collapse"),
        reference["ebay_collapsed_welch"],
    )
    effect = logs.effects[0]
    assert (effect.estimate, effect.se) == close((expected["estimate"], expected["se_welch"]))
    assert run(metric="sum(revenue)", period="week").details["scale"] == "proportional"


def test_regional_trends(reference_data):
    path = reference_data / "geo" / "regional_trends.csv.gz"
    options = {"unit": "city", "time": "date", "metric": "downloads", "start": "cohort"}
    effect = lw.did(path, **options, strata="region", inference="cluster").effects[0]
    assert effect.estimate == pytest.approx(2.08, abs=0.02)


def test_matched_markets(reference_data):
    options = {"unit": "geo", "time": "date", "metric": "response", "treated": "assignment = 1"}
    options |= {"launch": "2015-02-16", "end": "2015-03-15", "spend": "cost"}
    details = lw.did(reference_data / "geo" / "matched_markets.csv.gz", **options).details
    assert details["added_spend"]["estimate"] == pytest.approx(50_000)
    assert details["return_on_spend"]["estimate"] == pytest.approx(147_337 / 50_000, abs=0.187)
