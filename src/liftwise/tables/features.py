"""Features built from the events before each unit's exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from liftwise import wording
from liftwise.sql.expressions.formulas import Aggregate, Formula, Function
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.instants import DAY
from liftwise.sql.table import alias
from liftwise.tables.events import AGE, EventLog
from liftwise.tables.units import Feature

_LOOK_BACK_DAYS = (7, 28, 91, 182)
# With more aggregates than this, each gets only two look-backs.
_MOST_IN_DETAIL = 6
_PER_EVENT: dict[Function, str] = {"avg": "average", "max": "largest"}
_AGES: dict[Function, str] = {"min": "recency", "max": "tenure"}


@dataclass
class Built:
    """The features' SQL by column, each metric's features, and a sentence about them."""

    columns: dict[str, str] = field(default_factory=dict)
    features: dict[str, tuple[Feature, ...]] = field(default_factory=dict)
    note: str = ""

    def add(self, name: str, sql: str) -> Feature:
        column = alias("f", len(self.columns), name)
        self.columns[column] = sql
        return Feature(name, column, is_built=True)


def build(
    kind: str, metrics: Sequence[Metric], logs: Mapping[str, EventLog], window: int | None
) -> Built:
    if kind == "none":
        return Built()
    return (same_metric_before if kind == "same metric" else history_features)(
        metrics, logs, window
    )


def _over(look_back: int | None) -> str:
    return f"{look_back / DAY:g} days before" if look_back else "all time before"


def same_metric_before(
    metrics: Sequence[Metric], logs: Mapping[str, EventLog], window: int | None
) -> Built:
    """For CUPED: each metric's own value over a span as long as the window."""
    built = Built(note=f"Built from events: each metric over the {_over(window)} exposure.")
    table = next(iter(logs.values())).table
    for metric in metrics:
        sides = [
            side.filled(table, lambda part: logs[part.source].before(part, window))
            for side in _per_unit(metric)
        ]
        names = [metric.name, f"{metric.name}'s denominator"]
        built.features[metric.name] = tuple(
            built.add(f"{name}, {_over(window)}", sql)
            for name, sql in zip(names, sides, strict=False)
        )
    return built


def _per_unit(metric: Metric) -> list[Formula]:
    """A quantile of events is foreshadowed by the unit's earlier average."""
    if metric.numerator.aggregates:
        return metric.formulas
    source = next(metric.numerator.slots()).source
    return [Formula((Aggregate("avg", metric.numerator, source=source),))]


def history_features(
    metrics: Sequence[Metric], logs: Mapping[str, EventLog], window: int | None
) -> Built:
    """For the learner: what the metrics are made of over several look-backs, and activity."""
    named = _ingredients(metrics, logs)
    spans = (
        [days * DAY for days in _LOOK_BACK_DAYS] if len(named) <= _MOST_IN_DETAIL else [28 * DAY]
    )
    if window:  # the window's own length takes the place of any look-back that is near it
        spans = [window, *(span for span in spans if not 0.7 < span / window < 1.4)]
    built, features = Built(), []
    double = next(iter(logs.values())).table.dialect.double
    for aggregate, name in named.items():
        log = logs[aggregate.source]
        features += [
            built.add(f"{name}, {_over(span)}", double(log.before(aggregate, span)))
            for span in (*sorted(spans), None)
        ]
        if aggregate.function == "sum" and len(named) <= _MOST_IN_DETAIL:
            for function, word in _PER_EVENT.items():
                per_event = Aggregate(function, aggregate.argument, aggregate.condition)
                features.append(
                    built.add(f"{name}, {word} event", double(log.before(per_event, None)))
                )
    for key, log in logs.items():
        for function, name in _AGES.items():
            age = log.before(Aggregate(function, Formula((AGE,))), None)
            features.append(built.add(f"{name}{_of(key, logs)}", f"{double(age)} / {DAY}"))

    built.features = dict.fromkeys((metric.name for metric in metrics), tuple(features))
    days = wording.joined([f"{span / DAY:g}" for span in sorted(spans)])
    built.note = (
        f"Built {len(features)} features from events before each unit's exposure: the metrics and "
        f"event counts over {days} days and all time, recency and tenure."
    )
    return built


def _of(key: str, logs: Mapping[str, EventLog]) -> str:
    return f" of {key}" if len(logs) > 1 else ""


def _ingredients(metrics: Sequence[Metric], logs: Mapping[str, EventLog]) -> dict[Aggregate, str]:
    named = {Aggregate("count", None, source=key): f"events{_of(key, logs)}" for key in logs}
    for metric in metrics:
        parts = [part for side in _per_unit(metric) for part in side.aggregates]
        for place, aggregate in enumerate(parts, 1):
            named.setdefault(aggregate, metric.name + (f" (part {place})" if place > 1 else ""))
    return named
