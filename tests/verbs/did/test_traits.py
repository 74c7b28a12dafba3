"""Covariates, strata and clusters."""

import numpy as np
import pytest
from scipy import stats

import liftwise as lw
from liftwise.panel.assignment import drawn_by_design
from liftwise.panel.estimators.traits import Traits
from studies.calibration.matching import rejections

QUICK = {"draws": 199, "scale": "level"}


@pytest.fixture
def regions(make_panel):
    """The north grows by 3 a period more, and has most of the treated units. The effect is 2."""
    frame = make_panel((5,) * 8 + (0,) * 22)
    number = frame.unit.str[1:].astype(int)
    north = (number < 6) | (number >= 24)
    frame["region"], frame["north"] = np.where(north, "north", "south"), north.astype(int)
    return frame.assign(y=frame.y + 3 * north * frame.time, number=number)


def changes(frame):
    means = frame.groupby(["unit", frame.time >= 5]).y.mean().unstack()
    return means[True] - means[False]


@pytest.mark.parametrize(
    "options", [{"strata": "region"}, {"covariates": "region"}, {"covariates": "7 * north + 1e6"}]
)
def test_regions_are_compared_within_themselves(regions, did, options):
    change = changes(regions).to_numpy()
    north, south = change[:6].mean() - change[24:].mean(), change[6:8].mean() - change[8:24].mean()
    readout = did(regions, **options, **QUICK)
    assert readout.effects[0].estimate == pytest.approx(0.75 * north + 0.25 * south)
    assert readout.effects[0].ci == pytest.approx((2, 2), abs=0.4)
    assert readout.verdict.decision == "ship"


def test_matched_controls_are_shown_at_their_own_level(regions, did):
    frame = regions.assign(y=np.where(regions.start > 0, 100, 40) + regions.time)
    cells = did(frame, strata="region", scale="proportional", draws=99).result.cells
    assert (cells.treated.before, cells.control.before) == pytest.approx((102.5, 42.5))


def test_pairs_get_the_paired_t_test(make_panel, did):
    frame = make_panel((5,) * 7 + (0,) * 7, effect=0.2)
    frame["pair"] = frame.unit.str[1:].astype(int) % 7
    frame["y"] += np.sin(frame.pair * frame.time)
    expected = stats.ttest_rel(*changes(frame).to_numpy().reshape(2, 7))
    effect = did(frame, strata="pair", **QUICK).effects[0]
    assert effect.p_value == pytest.approx(expected.pvalue)
    assert effect.ci == pytest.approx(tuple(expected.confidence_interval()))


def test_copies_of_a_unit_add_nothing_to_their_cluster(make_panel, did):
    frame = make_panel().assign(state=lambda own: own.unit)
    copies = frame.loc[frame.index.repeat(3)].reset_index(drop=True)
    copies["unit"] += (copies.index % 3).astype(str)
    expected = did(frame, **QUICK).effects[0]
    assert did(copies, cluster="state", **QUICK).effects[0].ci == pytest.approx(expected.ci)


def test_a_covariate_is_read_before_launch(regions, did):
    moved = regions.assign(x=regions.north + 9 * regions.live)
    expected = did(regions, covariates="north", **QUICK).effects[0].estimate
    assert did(moved, covariates="x", **QUICK).effects[0].estimate == pytest.approx(expected)


@pytest.mark.parametrize("option", ["strata", "covariates"])
def test_units_without_a_match_are_named(regions, did, option):
    frame = regions.assign(region=regions.region.mask(regions.number == 0, "moon"))
    frame["region"] = frame.region.mask(frame.number == 9).mask(frame.number == 25, "NORTH ")
    readout = did(frame, **{option: "region"}, **QUICK)
    expected = did(regions.query("number not in (0, 9)"), strata="region", **QUICK)
    assert readout.effects[0].estimate == pytest.approx(expected.effects[0].estimate)
    assert (readout.effects[0].n_treated, readout.effects[0].n_control) == (7, 21)
    assert all(name in " ".join(readout.result.notes) for name in ("u00", "u09"))


def test_a_covariate_that_separates_the_sides_warns(regions, did):
    readout = did(regions, covariates=["number", "north"], **QUICK)
    assert {check.name: check.status for check in readout.checks}["overlap"] == "warn"
    assert readout.effects[0].ci[0] < 2 < readout.effects[0].ci[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "time"}, "several values"),
        ({"strata": "unit"}, "whose stratum has no control"),
        ({"cluster": "region", "where": "north = 1"}, "one `cluster`"),
        ({"covariates": ["north", "number"], "where": "number < 11"}, "more controls"),
        ({"covariates": "north", "controls": "synthetic"}, "history alone"),
        ({"strata": "region", "inference": "permutation"}, "auto or cluster"),
    ],
)
def test_traits_that_cannot_serve_are_refused(regions, did, options, message):
    with pytest.raises(lw.InputError, match=message):
        did(regions, **options)


def test_a_plan_gains_from_the_traits_that_explain_the_trends(regions):
    past = {"unit": "unit", "time": "time", "metric": "y", "where": "time < 5", "n_treated": 6}
    plain, *adjusted = (
        lw.plan(regions, **past, periods=1, draws=20, **given).details["mde_absolute"]
        for given in ({}, {"strata": "region"}, {"covariates": "region"})
    )
    assert max(adjusted) < 0.7 * plain


def test_placebos_of_whole_clusters_are_read_by_cluster(regions):
    states = regions.assign(state=regions.number // 2)
    past = {"unit": "unit", "time": "time", "metric": "y", "where": "time < 5", "n_treated": 6}
    assert lw.aa(states, **past, cluster="state", draws=20).details["is_by_design"]


def test_placebos_keep_to_the_design():
    rng, units = np.random.default_rng(0), np.arange(24)
    traits = Traits(strata=units // 8, clusters=units // 2)
    for named, count, by_stratum in (([0, 1, 2, 3, 8, 9], 6, [4, 2, 0]), ([], 6, [2, 2, 2])):
        sets = [drawn_by_design(traits, np.isin(units, named), count, rng) for _ in range(20)]
        assert len(set(map(tuple, sets))) > 5
        for drawn in sets:
            assert np.bincount(drawn // 8, minlength=3).tolist() == by_stratum
            assert set(np.bincount(drawn // 2)) <= {0, 2}


@pytest.mark.parametrize("world", ["covariates, 3 of 15", "cluster, 4 of 20", "pairs, 4"])
def test_false_positives_are_held(world):
    assert rejections(world, 60) <= 0.12


def test_few_controls_in_a_stratum_widen_the_interval(make_panel, did):
    """All treated units lean on three controls; the other stratum only shows the noise."""
    frame = make_panel((5,) * 21 + (0,) * 23, noise=1)
    frame["region"] = ~frame.unit.between("u20", "u40")
    plain, matched = (
        did(frame, **options, **QUICK).effects[0].se for options in ({}, {"strata": "region"})
    )
    assert matched / plain == pytest.approx(np.sqrt((1 / 21 + 0.3) / (1 / 21 + 1 / 23)), rel=0.25)


def test_one_cluster_in_a_comparison_gives_no_p_value(regions, did):
    frame = regions.query("number in (0, 1, 24)")
    assert did(frame, strata="region", inference="cluster").effects[0].p_value is None


@pytest.mark.parametrize("seed", range(8))
def test_a_gappy_panel_tells_one_story_whatever_its_order(make_panel, did, seed):
    rng = np.random.default_rng(seed)
    frame = make_panel(rng.choice([0, 0, 0, 4, 6], 30), effect=0.3, seed=seed)
    frame["group"], frame["x"] = np.repeat(rng.integers(0, [[3], [50]], (2, 30)), 8, axis=1)
    frame = frame.assign(cost=frame.live + rng.poisson(1, 240) / 9).sample(frac=0.9, random_state=0)
    traits = {"strata": "group", "covariates": "x", "cluster": "x"}
    options = {name: traits[name] for name in rng.choice(list(traits), 2)}
    options |= {"start": "start", "spend": "cost", **QUICK}
    effect, again = (did(own, **options).effects[0] for own in (frame, frame[::-1]))
    assert effect.ci == pytest.approx(again.ci)
    ((low, high),) = effect.return_on_spend.set
    assert (effect.p_value < 0.05) == (effect.ci[0] * effect.ci[1] > 0) == (low * high > 0)
