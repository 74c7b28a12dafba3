"""Which units to treat. They are ranked on earlier history, so that later history can judge them.

The best of thousands of sets owes much to luck, and its own backtest promises too much.
"""

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel.estimators.backtest import backtest
from liftwise.panel.estimators.backtested import FEWEST_PERIODS, MOST_UNITS
from liftwise.panel.estimators.blend import MOST_GAPS, filled_paths, gap_share
from liftwise.panel.estimators.scale import with_scale
from liftwise.panel.estimators.search import grown_sets
from liftwise.panel.history import History
from liftwise.panel.launches import find_units
from liftwise.specs.plan import PlanSpec
from liftwise.stats.arrays import Array, divide

_FINALISTS = 3
#: A detectable effect is about this many errors, at the usual level and power.
_ERRORS_TO_DETECT = 2.8
#: Finalists are also sought under these shares of the budget, as the ranking flatters their cost.
_BUDGET_SHARES = (1.0, 0.6, 0.3, 0.0)


def ranking_periods(history: History, length: int) -> int:
    """How many of the first periods the sets are ranked on."""
    return min(history.periods * 2 // 3, history.periods - length)


def finalists(spec: PlanSpec, history: History, length: int) -> list[Array]:
    """A few sets of each size for a test of this length, as places in `history.units`."""
    _require_backtest(history)
    periods = ranking_periods(history, length)
    whole = history.rollout(np.array([0]), periods, history.periods - periods)
    usable = np.flatnonzero(gap_share(whole) <= MOST_GAPS)
    usable = usable[np.lexsort((whole.weights[usable], whole.level[usable]))]  # not by name
    required, eligible = _allowed(spec, history, usable)

    early = whole.select(usable, periods)
    early, _ = with_scale(early, history.method(early).scale)
    tested = backtest(filled_paths(early), early.mass, length)
    levels, volumes = early.weights * early.level, history.volumes[usable]

    def scores(sets: Array) -> Array:
        """The error in the terms of `mde`; with a budget, also in the total, and a compromise."""
        total_error = tested.error(sets) * early.mass[sets].sum(axis=1)
        amount = total_error / early.weights[sets].sum(axis=1)
        lift = divide(total_error, np.abs(levels[sets].sum(axis=1)), otherwise=np.inf)
        error = amount if spec.absolute else lift
        if not (spec.budget and spec.cost_per_unit):
            return error[:, None]
        cost = spec.cost_per_unit * _ERRORS_TO_DETECT * amount * volumes[sets].sum(axis=1) * length
        return np.column_stack([error, cost / spec.budget, error * cost])

    return [
        usable[sets[place]]
        for sets, scored in grown_sets(required, eligible, max(spec.choose), scores)
        if sets.shape[1] in spec.choose
        for place in _best(scored)
    ]


def _best(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return np.argsort(scores[:, 0], kind="stable")[:_FINALISTS]
    error, cost = scores[:, 0], scores[:, 1]
    return np.unique([np.lexsort((error, np.maximum(cost, share)))[0] for share in _BUDGET_SHARES])


def _require_backtest(history: History) -> None:
    if history.periods < FEWEST_PERIODS:
        raise InputError(
            f"`choose` needs {FEWEST_PERIODS} untreated periods, to rank the sets on some and "
            f"judge them on others; there are {history.periods}."
        )
    if len(history.units) > MOST_UNITS:
        raise InputError(
            f"`choose` takes at most {MOST_UNITS} units, and there are {len(history.units):,}. "
            "Keep fewer with `where`."
        )


def _allowed(spec: PlanSpec, history: History, usable: Array) -> tuple[Array, Array]:
    """The units that must be treated, and those that may be, as places in `usable`."""
    included, excluded = (
        find_units(history.panel, getattr(spec, option), option)
        for option in ("include", "exclude")
    )
    names, units = history.panel.roster.names, history.units[usable]
    if (included & excluded).any():
        both = wording.examples(names[included & excluded])
        raise InputError(f"`include` and `exclude` both name {both}.")
    if len(lacking := np.setdiff1d(np.flatnonzero(included), units)):
        raise InputError(
            f"`include` names {wording.examples(names[lacking])}, with too many periods missing."
        )
    eligible, largest = np.flatnonzero(~excluded[units]), max(spec.choose)
    if largest > min(len(eligible), len(units) - 2):
        raise InputError(
            f"`choose` asks for {wording.counted(largest, 'unit')}, but only {len(eligible):,} "
            f"of the {len(units):,} with enough history may be treated, and two must be controls."
        )
    return np.flatnonzero(included[units]), eligible
