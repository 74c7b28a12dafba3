"""Which of a panel's rows can be used, and why the others cannot."""

from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.did import DidSpec
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_totals
from liftwise.sql.expressions.metrics import Metric
from liftwise.tables.arms import FAILED_WHERE, NO_UNIT
from liftwise.tables.panel.campaign import last_kept
from liftwise.tables.panel.fates import NO_VALUE
from liftwise.tables.panel.timeline import Axis


def usable_rows(
    axis: Axis, spec: DidSpec, where: str, metrics: Sequence[Metric]
) -> tuple[str, list[str], dict[str, int], int]:
    """The condition that rows must meet, and notes on those that fall at each hurdle.

    Then the same rows by the ledger's reasons, and how many are left that have a value.
    """
    table = axis.table
    unit, time = table.labels[spec.unit].sql, table.values[spec.time].sql
    hurdles = {
        "that do not meet the filter": where,
        f"without a {wording.quoted(spec.unit)}": f"{unit} is not null",
        f"without a {wording.quoted(spec.time)}": f"{time} is not null",
    }
    if (last := last_kept(axis, spec, where)) is not None:
        ended = "campaign's cooldown" if spec.cooldown else "campaign"
        hurdles[f"after the end of the {ended}"] = f"{axis.sql} <= {table.dialect.constant(last)}"
    met = [" and ".join(list(hurdles.values())[: count + 1]) for count in range(len(hurdles))]
    blank = {
        metric.name: f"{met[-1]} and {metric.numerator.sql(table)} is null"
        for metric in metrics
        if metric.is_per_row
    }
    sums = [f"sum({flag(condition)})" for condition in (*met, *blank.values())]
    counts = [int(count or 0) for count in fetch_totals(table, "count(*)", *sums)]
    lost = [
        f"{wording.counted(before - after, 'row')} {reason}"
        for reason, before, after in zip(hurdles, counts, counts[1:], strict=False)
        if before > after
    ]
    if not counts[len(hurdles)]:
        cause = f" once {wording.joined(lost)} are left out" if lost else ""
        raise InputError(f"There are no rows in {table.name}{cause}.")
    notes = [f"Left out {loss}." for loss in lost]
    notes += [
        f"Left out of {name}: {wording.counted(count, 'row')} without a value."
        for name, count in zip(blank, counts[len(hurdles) + 1 :], strict=True)
        if count
    ]
    late = "came after `cooldown`" if spec.cooldown else "came after `end`"
    reasons = [FAILED_WHERE, NO_UNIT, "had no time", late][: len(hurdles)]
    left_out = dict(zip(reasons, (-np.diff(counts)).tolist(), strict=False))
    left_out[NO_VALUE] = counts[len(hurdles) + 1] if metrics[0].is_per_row else 0
    return met[-1], notes, left_out, counts[len(hurdles)] - left_out[NO_VALUE]
