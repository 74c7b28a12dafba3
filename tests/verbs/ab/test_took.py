"""The effect on those who took the change up, against two-stage least squares done by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import liftwise as lw
from tests.helpers import ab, effect

RNG = np.random.default_rng(0)
SIZE = 3000


def offered(size=SIZE, rng=RNG):
    """Keen users take it up if offered, the keenest anyway, and both spend more. It adds 2."""
    school = np.arange(size) // 10
    keen, x, is_new = rng.random(size), rng.normal(size=size), school % 2 == 1
    took = (keen > 0.9) | (is_new & (keen > 0.4))
    views = rng.integers(1, 9, size)
    return pd.DataFrame(
        {
            "arm": np.where(is_new, "new", "control"),
            "school": school,
            "x": x,
            "took": took.astype(int),
            "y": 10 + 6 * keen + 2 * x + 2 * took + rng.normal(size=size),
            "views": views,
            "clicks": rng.binomial(views, 0.1 + 0.2 * keen + 0.1 * took),
        }
    )


DATA = offered()


def wald(units, y, taken, d):
    """The ratio, and a function that gives the gap and its error at any trial value."""

    def gap(r):
        means, variance = [], 0.0
        for _, arm in units.groupby("arm"):
            top = arm[y] - r * arm[taken]
            means.append(top.sum() / arm[d].sum())
            variance += ((top - means[-1] * arm[d]) / arm[d].mean()).var() / len(arm)
        return means[1] - means[0], math.sqrt(variance)

    added = gap(0)[0] - gap(1)[0]
    return gap(0)[0] / added, added, gap


@pytest.mark.parametrize("unit", [None, "school"])
@pytest.mark.parametrize(
    ("metric", "y", "d"), [("y", "y", "one"), ("clicks/views", "clicks", "views")]
)
def test_it_is_walds_ratio_with_the_values_that_a_t_test_accepts(metric, y, d, unit):
    units = DATA.assign(one=1)
    units["taken"] = units["took"] * units[d]
    if unit:
        units = units.groupby([unit, "arm"], as_index=False).sum()
    ratio, added, gap = wald(units, y, "taken", d)
    found = effect(
        DATA.drop(columns=[] if unit else "school"),
        metric,
        took="took",
        unit=unit,
        interval="fieller",
    )
    adopters = found.details["adopters"]
    assert adopters["estimate"] == pytest.approx(ratio)
    assert adopters["se"] == pytest.approx(gap(ratio)[1] / added)
    critical = (found.ci[1] - found.estimate) / found.se
    assert critical == pytest.approx(stats.t.ppf(0.975, len(units) - 2), rel=1e-3)
    assert [np.divide(*gap(end)) for end in adopters["ci"]] == pytest.approx([critical, -critical])


@pytest.mark.parametrize("covariates", [["x"], ["x", "views"]])
def test_covariates_narrow_it_about_the_truth(covariates):
    plain, adjusted = (
        effect(DATA, took="took", covariates=own).adopters for own in ([], covariates)
    )
    # Keenness and noise leave a variance of 4, and x adds as much again.
    assert adjusted.se / plain.se == pytest.approx(math.sqrt(0.5), abs=0.04)
    assert adjusted.estimate == pytest.approx(2, abs=3 * adjusted.se)


def test_with_full_uptake_it_is_the_effect_and_with_reversed_uptake_its_negative():
    data = DATA.assign(used=DATA["arm"] == "new")
    found = effect(data, took="used")
    assert [found.adopters.estimate, *found.adopters.ci] == pytest.approx(
        [found.estimate, *found.ci]
    )
    assert effect(data, took="not used").adopters.ci == pytest.approx((-found.ci[1], -found.ci[0]))


def test_it_is_unbounded_when_uptake_hardly_moved():
    readout = ab(DATA.assign(took=np.arange(SIZE) % 7 == 0), took="took")
    assert readout.effects[0].adopters.ci == (-math.inf, math.inf)
    assert "unbounded" in str(readout)


def test_figures_that_cannot_be_the_adopters_own_say_so():
    is_new = DATA["arm"] == "new"
    data = DATA.assign(rare=is_new & (DATA["x"] > 1.5))
    assert (
        "No rate can move"
        in effect(data.assign(y=is_new & (data["views"] > 2)), took="rare").adopters.note
    )
    of_rows = pd.concat([DATA, DATA[is_new & (DATA["x"] > 0)]])
    adopters = effect(of_rows, unit="school", took="took").adopters
    assert adopters.estimate is None
    assert "moved the number of rows" in adopters.note


def test_where_the_denominator_moved_it_is_the_change_in_the_adopters_own_ratio():
    """Adopters click less than the rest, and come to view far more. Their own rate gains 0.1."""
    rng = np.random.default_rng(2)
    keen, is_new = rng.random(SIZE), DATA["arm"] == "new"
    took = (keen > 0.9) | (is_new & (keen > 0.4))
    views = DATA["views"] + 10 * took
    clicks = rng.binomial(views, np.where(keen > 0.4, 0.1, 0.7) + 0.1 * took)
    data = DATA.assign(took=took, views=views, clicks=clicks).drop(columns="school")

    def added(column, among):
        return (data[column] * among).groupby(is_new).mean().diff().iloc[1]

    ratios = [added("clicks", among) / added("views", among) for among in (took, ~took)]
    plain, learned = (
        effect(data, "clicks/views", took="took", covariates=own) for own in ([], ["x", "y"])
    )
    assert plain.estimate < 0
    assert plain.adopters.estimate == pytest.approx(ratios[0] - ratios[1])
    assert learned.adopters.estimate == pytest.approx(0.1, abs=3 * learned.adopters.se)


def test_it_rules_out_zero_exactly_when_the_corrected_effect_does():
    rng = np.random.default_rng(1)
    data = DATA.assign(arm=rng.choice(["control", "a", "b"], SIZE, p=[0.8, 0.1, 0.1]))
    data["took"] = (data["arm"] != "control") & (rng.random(SIZE) < 0.5)
    noise = rng.lognormal(size=SIZE)
    lifted = {f"y{step}": noise + 0.05 * step * data["took"] for step in range(20)}
    effects = ab(data.assign(**lifted), list(lifted), took="took").effects
    excludes = [own.adopters.ci_adjusted[0] > 0 for own in effects]
    assert excludes == [own.ci_adjusted[0] > 0 for own in effects]
    assert 0 < sum(excludes) < len(effects)


@pytest.mark.parametrize("took", ["kind = 'tour'", "toured"])
def test_from_logs_it_is_an_event_in_the_window_or_a_column_of_the_units(took):
    users, start = DATA[:600].assign(id=range(600)), pd.Timestamp("2026-03-01")
    events = pd.concat(
        [
            users.assign(kind="order", ts=start + pd.Timedelta(days=1)),
            users[users["took"] == 1].assign(kind="tour", y=0, ts=start + pd.Timedelta(days=2)),
            users[::3].assign(kind="tour", y=0, ts=start + pd.Timedelta(days=9)),
        ]
    )[["id", "ts", "kind", "y"]]
    exposures = users[["id", "arm"]].assign(ts=start, toured=users["took"])
    logs = {"events": events, "unit": "id", "time": "ts", "window": "7d", "adjust": "none"}
    ratio, added, gap = wald(users.assign(one=1), "y", "took", "one")
    adopters = effect(exposures, "sum(y)", **logs, took=took).adopters
    assert [adopters.estimate, adopters.se] == pytest.approx([ratio, gap(ratio)[1] / added])


def test_blanks_mean_no_only_in_arms_that_write_no_zero():
    blank_control = DATA.assign(took=DATA["took"].where(DATA["arm"] == "new"))
    readout = ab(blank_control, took="took")
    assert readout.effects[0].adopters.control_uptake == 0
    assert "took" in [guess.option for guess in readout.result.presumptions]
    with pytest.raises(lw.InputError, match=r"coalesce\(took, 0\)"):
        ab(DATA.assign(took=DATA["took"].where(DATA["x"] < 2)), took="took")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"took": "views"}, "must be 0 or 1"),
        ({"took": "sum(took)", "unit": "school"}, "must be 0 or 1"),
        ({"took": "clicks/views"}, "is a ratio"),
        ({"took": "tok"}, 'Did you mean "took"'),
        ({"took": "took", "count": "views"}, "needs a row for each unit"),
        ({"took": "took", "arm": ["arm", "school"]}, "uptake of one change"),
    ],
)
def test_what_is_no_uptake_is_refused(options, message):
    with pytest.raises(lw.InputError, match=message):
        ab(DATA, **options)
