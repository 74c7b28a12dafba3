"""Units that a panel lists with zeros before they opened, or after they closed."""

from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.results import Presumption
from liftwise.stats.arrays import Array
from liftwise.tables.panel import Panel
from liftwise.tables.panel.cells import Series
from liftwise.tables.panel.roster import some

_FEWEST_OPEN_PERIODS = 8
#: Counts below this reach zero by chance.
_SMALL_COUNT = 10
_BY_CHANCE = 0.01


def without_closures(panel: Panel, launch: Array, absent: str | None) -> Panel:
    """Such zeros are missing: the jump between them and business as usual is no effect.

    `launch` is each unit's first treated period.
    """
    if absent == "zero":
        return panel
    shut = [_shut(series, launch) for series in panel.series]
    if not (units := np.any(shut, axis=(0, 2))).any():
        return panel
    presumed = (
        f"that {some(panel.roster.names[units])} opened late or closed, and left out those zeros"
    )
    evidence = (
        "they come in one run at an end of the data, and business is otherwise far from zero; "
        f"{wording.setting('absent', 'zero')} keeps them"
    )
    panel.fates.engine.presumptions.append(Presumption("absent", presumed, evidence))
    return replace(
        panel,
        series=[_blanked(series, cells) for series, cells in zip(panel.series, shut, strict=True)],
        fates=panel.fates.without("were zeros of a unit that was not open", shut[0]),
    )


def _blanked(series: Series, cells: Array) -> Series:
    return replace(series, values=np.where(cells, np.nan, series.values))


def _shut(series: Series, launch: Array) -> Array:
    """Units x periods. Zeros stay wherever the treatment may have begun or ended them."""
    values = series.values
    periods, is_zero = values.shape[1], values == 0
    shut: Array = np.zeros_like(is_zero)
    if series.metric.form == "ratio" or periods <= _FEWEST_OPEN_PERIODS or not is_zero.any():
        return shut
    is_idle = is_zero | np.isnan(values)
    early = np.logical_and.accumulate(is_idle, axis=1)
    late = np.logical_and.accumulate(is_idle[:, ::-1], axis=1)[:, ::-1]
    is_open = ~(early | late)
    is_abrupt = (is_zero & ~is_open).any(axis=1) & ~(is_zero & is_open).any(axis=1)
    is_abrupt &= (~is_idle).sum(axis=1) >= _FEWEST_OPEN_PERIODS
    if not is_abrupt.any():
        return shut
    is_abrupt[is_abrupt] = _is_far_from_zero(np.where(is_idle, np.nan, values)[is_abrupt])

    passing = (is_zero & is_open).sum() / is_open.sum()
    for run, edge in ((early, early.sum(axis=1)), (late, periods - late.sum(axis=1))):
        # Where other units have zeros in the midst of business, a short run may be more of those.
        units = is_abrupt & (passing ** (run & is_zero).sum(axis=1) < _BY_CHANCE)
        if (units & (launch <= edge) & (launch < periods)).any():
            units &= edge < launch.min()  # controls keep the zeros that treated units keep
        shut |= run & is_zero & units[:, None]
    return shut if (shut.mean(axis=0) < 0.5).all() else np.zeros_like(shut)


def _is_far_from_zero(values: Array) -> Array:
    """For each row: not a small count, and not a quantity that rose from nothing or faded away."""
    low, middle = np.nanquantile(values, [0.1, 0.5], axis=1)
    is_count = ~(values % 1 > 0).any(axis=1)
    return np.asarray((low > middle / 4) & (middle > np.where(is_count, _SMALL_COUNT, 0)))
