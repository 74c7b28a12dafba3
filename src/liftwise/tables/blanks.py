"""Counts the blanks that a metric's aggregates pass over."""

from collections.abc import Collection, Sequence

from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch
from liftwise.sql.expressions.formulas import Aggregate, Formula, Slot, as_if_timed
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, alias
from liftwise.tables.spare import survey

_MOST_KINDS = 200
# A kind of row has no value by design if at most this share of its rows has one.
_BY_DESIGN = 0.05
# These make or fill blanks on purpose.
#: These deal with blanks, or give blanks of their own, as a division by zero does.
_DELIBERATE = {"case", "null", "nullif", "coalesce", "concat", "nullsafeeq", "nullsafeneq"}
_DELIBERATE |= {"div", "mod", "ln", "log", "exp", "sqrt", "pow", "trycast"}


def valued_aggregates(metric: Metric) -> list[Aggregate]:
    """Those whose value could be blank by mistake. A count is meant to pass over blanks."""
    return [
        aggregate
        for side in metric.formulas
        for aggregate in side.aggregates
        if aggregate.argument
        and aggregate.argument.columns
        and not aggregate.function.startswith("count")
        and not _is_deliberate(aggregate.argument)
    ]


def measured_slots(metric: Metric) -> list[Slot]:
    """The columns that it adds up, counts or ranks, unless it deals with their blanks itself."""
    aggregates = [aggregate for side in metric.formulas for aggregate in side.aggregates]
    values = [aggregate.argument for aggregate in aggregates] or [metric.numerator]
    return [
        slot for value in values if value and not _is_deliberate(value) for slot in value.slots()
    ]


def _is_deliberate(value: Formula) -> bool:
    is_wrapped = any(isinstance(part, str) for part in value.parts)  # as each side of a ratio is
    return is_wrapped or not _DELIBERATE.isdisjoint(value.operations)


def blank_counts(aggregate: Aggregate, kinds: Formula | None) -> tuple[Aggregate, Aggregate]:
    """The count of its rows that are blank, and of all its rows, among some kinds of row."""
    within = [condition for condition in (aggregate.condition, kinds) if condition]

    def count(conditions: Sequence[Formula]) -> Aggregate:
        parts = [part for condition in conditions for part in (" and (", *condition.parts, ")")]
        return Aggregate("count", None, Formula(("true", *parts)), aggregate.source)

    return count([*within, _is_blank(aggregate)]), count(within)


def _is_blank(aggregate: Aggregate) -> Formula:
    return Formula(("(", *(aggregate.argument.parts if aggregate.argument else ()), ") is null"))


def valued_kinds(
    source: Source, aggregate: Aggregate, named: Collection[str | None]
) -> Formula | None:
    """A condition that drops the kinds of row with no value by design, as a view has no amount.

    The kinds are the values of the text column, not `named`, that explains the most blanks.
    """
    is_blank = _is_blank(aggregate)
    names = [
        spare.name
        for spare in survey(source, [*named, *is_blank.columns])
        if spare.values <= _MOST_KINDS
    ]
    table = as_if_timed(source.load(Selection(labels=names).filtered_by(is_blank)))
    most, best = 0, None
    for name in (name for name in names if table.labels[name].kind is Kind.TEXT):
        tallies = ["count(*)", f"sum({flag(is_blank.sql(table))})"]
        kinds = fetch(Aggregates(table, tallies, [table.label(name)], limit=_MOST_KINDS + 1))
        empty = {
            kind: int(blank)
            for kind, rows, blank in kinds
            if kind and blank >= (1 - _BY_DESIGN) * rows
        }
        if len(kinds) <= _MOST_KINDS and sum(empty.values()) > most:
            labels = ", ".join(map(table.dialect.string, sorted(empty)))
            kind = Slot(name, "word", aggregate.source)
            most, best = (
                sum(empty.values()),
                Formula(("coalesce(", kind, f", '') not in ({labels})")),
            )
    return best


def kinds_of(
    source: Source, metrics: Sequence[Metric], named: Collection[str | None], log: str = ""
) -> dict[Aggregate, Formula]:
    """For the aggregates of one table, wherever some kinds of row have no value by design."""
    own = [part for metric in metrics for part in valued_aggregates(metric) if part.source == log]
    kinds = {aggregate: valued_kinds(source, aggregate, named) for aggregate in dict.fromkeys(own)}
    return {aggregate: condition for aggregate, condition in kinds.items() if condition}


def blank_columns(
    metric: Metric, place: int, counts: Sequence[tuple[str, str]]
) -> tuple[tuple[str, str] | None, dict[str, str]]:
    """The two columns that add up the `blank_counts` of a metric's aggregates, and their SQL."""
    if not counts:
        return None, {}
    names = alias("blank", place, metric.name), alias("rows", place, metric.name)
    totals = [" + ".join(side) for side in zip(*counts, strict=True)]
    return names, dict(zip(names, totals, strict=True))


def selecting(selection: Selection, kinds: Collection[Formula]) -> Selection:
    return selection.computing([("the kinds of row", kind.as_flag()) for kind in kinds])
