"""Any contrast of the arms, from sums along named axes."""

import numpy as np
import pytest
from pytest import approx

from liftwise.stats.arms import compare
from liftwise.stats.contrasts import Contrasts
from liftwise.stats.grouped import Groups

RNG = np.random.default_rng(0)
ARM, WEEK = RNG.integers(4, size=400), RNG.choice([7, 14, 21], 400)
Y = RNG.normal(10 + ARM, 1 + ARM)


def summed(rows=slice(None)):
    groups = Groups.of(["week", "arm"], np.column_stack([WEEK, ARM])[rows])
    return groups.moments(Y[rows], np.ones(400)[rows], np.zeros(400)[rows], order=3)


def test_a_factorials_main_effect_and_interaction_are_as_by_hand():
    matrix = np.array([[-0.5, -0.5, 0.5, 0.5], [1, -1, -1, 1]])
    means = np.array([Y[arm == ARM].mean() for arm in range(4)])
    variances = np.array([Y[arm == ARM].var(ddof=1) / (arm == ARM).sum() for arm in range(4)])
    comparison = compare(summed().cells(4), contrasts=Contrasts.of(matrix))
    estimate = comparison.estimate
    assert estimate.effect == approx(matrix @ means)
    assert estimate.se**2 == approx(matrix**2 @ variances)
    assert estimate.baseline == approx([means[:2].mean(), means[1:3].mean()])
    assert comparison.control.n.tolist() == [(ARM < 2).sum(), np.isin(ARM, [1, 2]).sum()]


@pytest.mark.parametrize("matrix", [[[-1, 1, 1]], [[-2, 1, 1], [-1, -1, 2]]])
def test_rows_that_are_no_contrasts_of_one_shape_are_refused(matrix):
    with pytest.raises(ValueError, match="contrasts"):
        Contrasts.of(matrix)


def test_sums_add_and_are_laid_out_by_the_names_of_their_axes():
    whole = summed(WEEK == 21) + summed(WEEK < 21)
    assert whole.levels("week").tolist() == [7, 14, 21]
    by_week = whole.cells(5, "week")
    assert by_week.n.shape == (3, 5, 1)
    assert by_week.mean[1, 2, 0, 0] == approx(Y[(WEEK == 14) & (ARM == 2)].mean())
    assert (whole + whole).cells(4).n[:, 0].tolist() == (2 * np.bincount(ARM)).tolist()
