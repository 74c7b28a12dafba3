"""Loads a panel: each metric by unit and period, and what the rows say about launches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import runs, wording
from liftwise.errors import InputError
from liftwise.results import Presumption
from liftwise.specs.did import DidSpec
from liftwise.sql.expressions.formulas import Aggregate, Formula, Slot
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.names import TOTALS
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind
from liftwise.stats.arrays import Array
from liftwise.tables.panel.absences import Absences
from liftwise.tables.panel.cells import (
    MOST_CELLS,
    CellIndex,
    Cells,
    Series,
    as_series,
)
from liftwise.tables.panel.fates import NO_VALUE, Fates
from liftwise.tables.panel.periods import cut_periods, given_periods, period_sql
from liftwise.tables.panel.roster import Roster, first_launch, list_units
from liftwise.tables.panel.spellings import find_respellings
from liftwise.tables.panel.subtotals import find_totals
from liftwise.tables.panel.timeline import Axis, Timeline
from liftwise.tables.panel.usable import usable_rows
from liftwise.tables.panel.wide import as_long
from liftwise.tables.stacked import Stacked

_PARTIAL = "fell in a period that the data only partly fill"


@dataclass(frozen=True)
class Panel:
    roster: Roster
    timeline: Timeline
    #: The metric, then the placebo metrics.
    series: Sequence[Series]
    weights: Array | None
    #: The cells without rows in which nothing is taken to have happened.
    filled: Array
    #: The position of `launch` on the timeline.
    launch: float | None
    notes: tuple[str, ...]
    fates: Fates


def load_panel(source: Source, spec: DidSpec, launch_text: str | None) -> Panel:
    """The launch is given apart, since placebos may have none."""
    runs.step(f"Reading {source.name}")
    source = as_long(source, spec)
    spec = _with_exact_names(source, spec)
    metrics = _metrics(source, spec)
    where = parse_filter(spec.where, source)
    live = _flag(source, spec.treated)
    counts = [
        metric.denominator for metric in metrics if metric.denominator and metric.form == "rows"
    ]
    formulas = [metric.numerator for metric in metrics]
    formulas += [
        metric.denominator for metric in metrics if metric.denominator and metric.form == "ratio"
    ]
    formulas += [_mean_of(spec.weights)] if spec.weights else []
    launches = [spec.start] if spec.start else []
    selection = Selection(
        values=[*filter(None, [spec.weights])],
        labels=[spec.unit, *launches],
        periods=[spec.time, *launches],
        # NA is a market more often than not. Totals are found by `find_totals`.
        names={spec.unit: ("na", *TOTALS, *spec.treated_units, *spec.control_units)},
    ).measuring(metrics)
    selection = selection.filtered_by(where)
    if live:
        selection = selection.computing([("`treated`", live)])
    table = source.load(selection)
    axis = Axis.of(table, spec, where.sql(table))
    table = axis.table
    keep, notes, left_out, valued = usable_rows(axis, spec, where.sql(table), metrics)
    launch = None if launch_text is None else axis.position(launch_text, "launch")
    marker = axis.launch_sql(spec.start) if spec.start else live.sql(table) if live else None
    if spec.period:
        anchor = launch
        if launch is None and marker:
            anchor = first_launch(axis, spec.unit, keep, marker, is_flag=not spec.start)
        timeline, rows, dropped = cut_periods(axis, spec.period, keep, anchor)
        first, last = map(table.dialect.constant, (timeline.firsts[0], timeline.lasts[-1]))
        keep += f" and {axis.sql} between {first} and {last}"
        notes += dropped
    else:
        timeline, rows = given_periods(axis, keep)
    period = period_sql(axis, timeline) if spec.period else axis.sql
    row_value = metrics[0].numerator if metrics[0].is_per_row else None
    index = CellIndex(table, spec.unit, keep, period, timeline.firsts, rows, row_value)
    _require_room(index, len(metrics))

    runs.step("Rolling up to units and periods")
    cells = index.read(formulas, counts, marker)
    in_periods = int(cells.valued.sum())
    left_out[_PARTIAL] = valued - in_periods
    if table.labels[spec.unit].kind is Kind.TEXT:
        if respellings := find_respellings(cells, rows):
            index = index.respelled(respellings)
            cells = index.read(formulas, counts, marker)
            other, usual = map(wording.quoted, next(iter(respellings.items())))
            names = wording.counted(len(respellings), "name")
            notes.append(f"{other} was read as {usual}: {names} differed only in case or typing.")
        cells, rows = _without_totals(cells, index, metrics[0], spec)
        left_out["were totals of other units"] = in_periods - int(cells.valued.sum())
    roster = list_units(cells, index, spec.start, axis.zero)
    matrices, present = cells.matrices, cells.present
    occupied = np.asarray(present.any(axis=0))
    if not occupied.all():
        notes.append(f"Left out {wording.counted((~occupied).sum(), 'period')} without any rows.")
        matrices = {formula: matrix[:, occupied] for formula, matrix in matrices.items()}
        present = present[:, occupied]
    weights = _weights(matrices, spec.weights) if spec.weights else None
    is_log = rows > present.sum()
    absences = Absences(table, present, cells.valued[:, occupied], is_log, spec.absent)
    series, combined = _series(metrics, matrices, absences, rows)
    notes = [*table.notes, *notes, *combined]
    name = f"{table.name} in long form" if isinstance(source, Stacked) else table.name
    fates = Fates(table.engine, name, cells.valued[:, occupied], left_out)
    fates = fates.without(NO_VALUE, np.isnan(series[0].values))
    timeline = timeline.select(occupied)
    return Panel(roster, timeline, series, weights, absences.filled, launch, tuple(notes), fates)


def _without_totals(
    cells: Cells, index: CellIndex, metric: Metric, spec: DidSpec
) -> tuple[Cells, int]:
    """The cells of real units, and how many rows they have. A unit that an option names is real."""
    named = set(map(wording.folded, (*spec.treated_units, *spec.control_units)))
    kept = np.ones(len(cells.names), bool)
    for place, evidence in find_totals(cells.names, cells.matrices[metric.numerator]).items():
        if wording.folded(name := cells.names[place]) not in named:
            presumed = f"that {wording.quoted(name)} is a total, and left it out"
            index.table.engine.presumptions.append(Presumption("control_units", presumed, evidence))
            kept[place] = False
    if kept.all():
        return cells, index.rows
    listed = ", ".join(map(index.table.dialect.string, cells.names[~kept]))
    _, rows = index.count_units(f"{index.table.label(index.unit)} in ({listed})")
    return cells.select(kept), index.rows - rows


def _with_exact_names(source: Source, spec: DidSpec) -> DidSpec:
    exact = replace(
        spec,
        unit=source.find(spec.unit, "unit"),
        time=source.find(spec.time, "time"),
        weights=spec.weights and source.find(spec.weights, "weights"),
        start=spec.start and source.find(spec.start, "start"),
    )
    if exact.unit == exact.time:
        raise InputError(f"`unit` and `time` both name {wording.quoted(exact.unit)}.")
    return exact


def _metrics(source: Source, spec: DidSpec) -> list[Metric]:
    metrics = parse_metrics([spec.metric], source, "metric")
    metrics += parse_metrics(spec.placebo_metrics, source, "placebo_metrics")
    for metric in metrics:
        if metric.form == "quantile":
            raise InputError(
                f"{wording.quoted(metric.text)} is a quantile, and a rollout is measured on "
                "means, totals and rates. Use a share instead, such as slow=(latency > 500)."
            )
    return metrics


def _flag(source: Source, treated: str | None) -> Formula | None:
    if treated is None:
        return None
    if column := source.match(treated):
        return Formula((Slot(column, "number"),))
    return parse_filter(treated, source, "treated").as_flag()


def _require_room(index: CellIndex, metrics: int) -> None:
    periods = len(index.firsts)
    units = index.count_units()[0] if index.rows * periods * metrics > MOST_CELLS else 0
    if units * periods * metrics > MOST_CELLS:
        times = f" x {metrics} metrics" if metrics > 1 else ""
        raise InputError(
            f"{wording.counted(units, 'unit')} x {wording.counted(periods, 'period')}{times} is "
            f"over the limit of {MOST_CELLS:,} cells. Use a longer `period`, or `where`."
        )


def _mean_of(column: str) -> Formula:
    return Formula((Aggregate("avg", Formula((Slot(column, "number"),))),))


def _weights(matrices: dict[Formula, Array], column: str) -> Array:
    matrix = matrices[_mean_of(column)]
    if count := int(((matrix < 0) | np.isinf(matrix)).sum()):
        raise InputError(
            f"Column {wording.quoted(column)} has {wording.counted(count, 'value')} below zero or "
            "infinite, which `weights` cannot be."
        )
    return matrix


def _series(
    metrics: Sequence[Metric], matrices: dict[Formula, Array], absences: Absences, rows: int
) -> tuple[list[Series], list[str]]:
    present, series, notes = absences.present, [], []
    if absences.is_log:
        notes.append(
            f"{rows:,} rows were combined into {wording.counted(present.sum(), 'cell')}, one for "
            f"each unit and period: {metrics[0].name} is {metrics[0].meaning('cell')}."
        )
    absences.require_total(metrics[0])
    for metric in metrics:
        numerators = absences.fill(metric, matrices[metric.numerator])
        denominators = matrices.get(metric.denominator) if metric.denominator else None
        series.append(as_series(metric, numerators, denominators))
    notes += absences.notes
    missing = int(np.isnan(series[0].values).sum())
    if missing == present.size:
        where = absences.table.name
        raise InputError(f"{wording.quoted(metrics[0].text)} has no values in {where}.")
    if missing:
        notes.append(
            f"{missing:,} of {present.size:,} unit-periods have no value of {metrics[0].name}. "
            "Changes are measured within units, over the periods that they have."
        )
    return series, notes
