"""What a period without rows means for a total: that nothing happened, or that nobody looked."""

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.sql.executor import fetch_example
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.table import Table
from liftwise.stats.arrays import Array, divide

#: A run without rows at either end that is less likely than this shows that a unit joined or left.
_IMPLAUSIBLE = 0.001
#: The gaps of units that are as busy count for as much as this many of a unit's own periods.
_BORROWED_PERIODS = 4


class Absences:
    """Fills in the cells without rows, and remembers which."""

    def __init__(
        self, table: Table, present: Array, rows: Array, is_log: bool, asked: str | None
    ) -> None:
        """`present` and `rows` are units x periods. In a log, some cells have several rows."""
        self.table, self.present, self.rows = table, present, rows
        self.is_log, self.asked = is_log, asked
        self.notes: list[str] = []
        #: The cells without rows that some metric counts.
        self.filled = np.zeros_like(present)

    def require_total(self, metric: Metric) -> None:
        if self.asked == "zero" and self._without_rows(metric) is None:
            raise InputError(
                f"`absent` is for totals, and {wording.quoted(metric.text)} is an average or a "
                "rate, which has no value without rows. Write a total, such as sum(amount)."
            )

    def fill(self, metric: Metric, totals: Array) -> Array:
        if self.asked == "missing" or self.present.all():
            return totals
        if (empty := self._without_rows(metric)) is None:
            return totals
        zeros = ~self.present if self.asked else self._presumed_zeros(metric, totals)
        if not zeros.any():
            return totals
        self.filled |= zeros
        count = wording.counted(zeros.sum(), "cell")
        self.notes.append(f"{metric.name} counts as {empty:g} in {count} without rows.")
        return np.where(zeros, empty, totals)

    def _without_rows(self, metric: Metric) -> float | None:
        """What a total comes to in a cell that has no rows. None for other metrics."""
        if metric.form == "rows":  # with one row to a cell, a column may hold its total
            return None if self.is_log else 0.0
        table, aggregates = self.table, metric.numerator.aggregates
        if metric.form != "units" or not all(part.is_zero_without_rows for part in aggregates):
            return None
        sql = table.dialect.double(metric.numerator.filled(table, lambda _: "0"))
        value: float | None = fetch_example(table, sql)
        return value

    def _presumed_zeros(self, metric: Metric, totals: Array) -> Array:
        lacks_zeros = not self.is_log and _are_counts_without_zeros(totals[self.present])
        if lacks_zeros and metric.form == "rows" and between_rows(self.present).any():
            raise InputError(
                f"{wording.quoted(metric.text)} is often 1 and never 0, and some periods have no "
                f"row. Give {wording.setting('absent', 'zero')} if nothing happened in them, or "
                f"{wording.setting('absent', 'missing')} if they were not measured."
            )
        if metric.form == "rows":
            return np.zeros_like(self.present)
        if not (self.is_log or lacks_zeros):
            evidence = "there is one row for each unit and period that was measured"
            self._presume("that a period without a row was not measured", evidence)
            return np.zeros_like(self.present)

        zeros = _plausibly_empty(self.present, totals if lacks_zeros else self.rows)
        presumed = "that nothing happened in a period without rows"
        evidence = "the counts are often 1 and never 0" if lacks_zeros else "the rows are a log"
        if away := int((~self.present & ~zeros).any(axis=1).sum()):
            presumed += f", except that {wording.counted(away, 'unit')} joined late or left early"
            evidence += ", and those units' other gaps do not explain so long a silence"
        self._presume(presumed, evidence)
        return zeros

    def _presume(self, presumed: str, evidence: str) -> None:
        self.table.engine.presumptions.append(Presumption("absent", presumed, evidence))


def between_rows(present: Array) -> Array:
    """The cells without rows that lie between a unit's first rows and its last."""
    return np.asarray(~(present | _leading(present) | _leading(present[:, ::-1])[:, ::-1]))


def _leading(present: Array) -> Array:
    return np.asarray(~np.logical_or.accumulate(present, axis=1))


def _are_counts_without_zeros(values: Array) -> bool:
    """As GROUP BY leaves them: whole numbers, none below 1, and 1 among the common ones."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() != 1 or (values % 1).any():
        return False
    counts = np.unique(values, return_counts=True)[1]
    return bool(4 * counts[0] >= counts.max())


def _plausibly_empty(present: Array, events: Array) -> Array:
    """The gaps between a unit's rows, and the runs at either end that such gaps would explain.

    The chance that a unit has no rows in a period has a beta distribution, from its own gaps and
    those of units with about as many events in a period that has any.
    """
    from scipy.special import betaln

    zeros, seen = between_rows(present), present.sum(axis=1)
    gaps, inner = zeros.sum(axis=1), np.maximum(seen - 2, 0)
    busyness = np.log2(np.maximum(np.nansum(events, axis=1) / seen, 1)).astype(int)
    empty, tried = np.bincount(busyness, gaps), np.bincount(busyness, gaps + inner)
    # Quieter units have no fewer gaps than busier ones, which helps where few units are alike.
    among_busier = divide(np.cumsum(empty[::-1]), np.cumsum(tried[::-1]), otherwise=0.0)[::-1]
    usual = np.maximum(divide(empty, tried, otherwise=0.0), among_busier)[busyness]
    usual = np.clip(usual, 1e-9, 1 - 1e-9)
    without, with_rows = gaps + _BORROWED_PERIODS * usual, inner + _BORROWED_PERIODS * (1 - usual)
    for run in (_leading(present), _leading(present[:, ::-1])[:, ::-1]):
        log_chance = betaln(without + run.sum(axis=1), with_rows) - betaln(without, with_rows)
        zeros |= run & (log_chance >= np.log(_IMPLAUSIBLE))[:, None]
    return zeros
