import io
import sys

import matplotlib
import numpy as np
import pytest
from pytest import approx

import liftwise as lw
from liftwise.render.charts.canvas import figure
from liftwise.render.charts.rows import Lift, forests
from tests.helpers import ab, users
from tests.render.readouts import readout


def axes_of(found, name):
    return next(each for each in found.plot() if each.get_label() == name).axes[0]


def line(axes, label):
    return next(each for each in axes.lines if each.get_label() == label)


def bars(axes, place):
    """The ends of one set of a forest plot's bars; the first two sets are its rules."""
    return [tuple(each[:, 0]) for each in axes.collections[2 + place].get_segments()]


@pytest.mark.parametrize(
    ("name", "charts"),
    [
        ("ab", "forest traffic_saved fieller"),
        ("logs", "forest fieller by_day"),
        ("hostile", "forest fieller segments"),
        ("did", "series event_study permutation bacon"),
        ("synthetic", "series event_study permutation bacon synthetic"),
        ("surrogate", "forest calibration calibration t_values"),
        ("plan", "power duration"),
        ("aa", "p_values"),
        ("calc-zero", ""),
    ],
)
def test_each_design_has_its_charts(name, charts):
    assert [each.get_label() for each in readout(name).plot()] == charts.split()


def test_the_forest_draws_the_readouts_intervals():
    axes, effect = axes_of(readout("ab"), "forest"), readout("ab").effects[0]
    assert bars(axes, 0) == list(effect.lift_set)
    assert bars(axes, 1) == list(effect.unadjusted.lift_set)
    assert line(axes, "Adjusted").get_xdata() == [effect.lift]


def test_two_rays_run_to_both_edges_and_leave_their_gap():
    rays = {"lift": 3.0, "lift_set": ((-np.inf, -1.0), (2.0, np.inf))}
    (chart,) = forests("forest", "", "", [Lift("y", lw.Reading(**rays))])
    axes = figure(chart).axes[0]
    left, right = axes.get_xlim()
    assert bars(axes, 0) == [(left, -1), (2, right)]
    assert {"<", ">"} <= {each.get_marker() for each in axes.lines}
    assert "arrow" in chart.caption


def test_every_lift_of_50_metrics_and_4_arms_is_drawn():
    pages = [each for each in readout("many").plot() if each.get_label() == "forest"]
    assert sum(len(bars(each.axes[0], 0)) for each in pages) == 150


def test_the_slopes_of_the_tangents_are_fiellers_interval():
    found = ab(users(60, lift=0.3), covariates=["x"], adjust="cuped", interval="fieller")
    tangents = [each for each in axes_of(found, "fieller").lines if each.get_linestyle() == "--"]
    slopes = sorted(y / x for x, y in (each.get_xy2() for each in tangents))
    assert np.subtract(slopes, 1) == approx(found.effects[0].lift_set[0])


def test_charts_neither_follow_nor_change_the_users_settings(tmp_path):
    readout("ab").report(tmp_path / "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "black"}):
        # Read as a plain dict: asking rcParams for its backend would load pyplot.
        before = dict(dict.items(matplotlib.rcParams))
        readout("ab").report(tmp_path / "styled.html")
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert (tmp_path / "styled.html").read_bytes() == (tmp_path / "plain.html").read_bytes()
    assert "matplotlib.pyplot" not in sys.modules


@pytest.mark.filterwarnings("ignore:Glyph")
def test_figures_with_hostile_names_can_be_saved_and_shown():
    figures = readout("hostile").plot()
    for each in figures:
        each.savefig(io.BytesIO(), format="png")
    shown = figures._repr_html_()
    assert shown.count("<svg") == len(figures)
    assert "<script" not in shown


def test_a_figures_title_stands_clear_of_its_legend():
    drawn = readout("ab").plot()[0]
    drawn.draw_without_rendering()
    (title,), (legend,) = drawn.texts, drawn.subfigs[0].legends
    assert title.get_window_extent().y0 >= legend.get_window_extent().y1


def test_a_plan_for_a_fall_draws_effects_below_zero():
    axes = axes_of(lw.plan(baseline=0.05, mde=-0.1), "duration")
    assert axes.get_ylim()[0] < -0.1 < axes.get_ylim()[1]
