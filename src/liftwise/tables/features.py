"""Features built from the events before each unit's exposure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from liftwise import wording
from liftwise.sql.expressions.formulas import Aggregate, Formula, Function
from liftwise.sql.expressions.metrics import Metric
from liftwise.sql.instants import DAY
from liftwise.sql.table import alias
from liftwise.tables.events import AGE, EventLog
from liftwise.tables.units import Feature
from liftwise.tables.windows import Windows

#: The column of an aggregate over a look-back from exposure.
Before = Callable[[Aggregate, int], str]

# Older events add little, and a warehouse would have to scan its whole log for them.
_YEAR = 365 * DAY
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
    kind: str,
    metrics: Sequence[Metric],
    logs: Mapping[str, EventLog],
    windows: Windows,
    before: Before,
) -> Built:
    if kind == "none":
        return Built()
    builder = same_metric_before if kind == "same metric" else history_features
    return builder(metrics, logs, windows, before)


def longest_look_back(kind: str, windows: Windows) -> int:
    """How long before a unit's exposure the features of this kind can start."""
    spans = [window or _YEAR for window in windows.values()]
    return {"none": 0, "same metric": max(spans)}.get(kind, max(_YEAR, *spans))


def _over(look_back: int | None) -> str:
    days = (look_back or _YEAR) / DAY
    return f"{days:g} {'day' if days == 1 else 'days'} before"


def same_metric_before(
    metrics: Sequence[Metric], logs: Mapping[str, EventLog], windows: Windows, before: Before
) -> Built:
    """For CUPED: each metric's own value over a span as long as its window."""
    first, *others = dict.fromkeys(windows.values())
    span = "its window's length before" if others else f"the {_over(first)}"
    built = Built(note=f"Built from events: each metric over {span} exposure.")
    table = next(iter(logs.values())).table

    def features(metric: Metric, window: int | None) -> tuple[Feature, ...]:
        sides = [
            side.filled(table, lambda part: before(part.on_any_day or part, window or _YEAR))
            for side in _per_unit(metric)
        ]
        names = [metric.name, f"{metric.name}'s denominator"]
        return tuple(
            built.add(f"{name}, {_over(window)}", sql)
            for name, sql in zip(names, sides, strict=False)
        )

    built.features = {metric.name: features(metric, windows[metric.name]) for metric in metrics}
    return built


def _per_unit(metric: Metric) -> list[Formula]:
    """A quantile of events is foreshadowed by the unit's earlier average."""
    if metric.numerator.aggregates:
        return metric.formulas
    return [Formula((Aggregate("avg", metric.numerator, source=min(metric.sources)),))]


def history_features(
    metrics: Sequence[Metric], logs: Mapping[str, EventLog], windows: Windows, before: Before
) -> Built:
    """For the learner: what the metrics are made of over several look-backs, and activity."""
    named = _ingredients(metrics, logs, windows)
    in_detail = len(named) <= _MOST_IN_DETAIL
    built, features, spans = Built(), [], set()
    double = next(iter(logs.values())).table.dialect.double
    for aggregate, (name, window) in named.items():
        look_backs = _look_backs(_LOOK_BACK_DAYS if in_detail else [28], window)
        spans.update(look_backs)
        features += [
            built.add(f"{name}, {_over(span)}", double(before(aggregate, span)))
            for span in dict.fromkeys([*look_backs, _YEAR])
        ]
        if aggregate.function == "sum" and in_detail:
            for function, word in _PER_EVENT.items():
                per_event = before(replace(aggregate, function=function), _YEAR)
                features.append(built.add(f"{name}, {word} event", double(per_event)))
    for key, log in logs.items():
        for function, name in _AGES.items():
            age = log.before(Aggregate(function, Formula((AGE,))), _YEAR)
            features.append(built.add(f"{name}{_of(key, logs)}", f"{double(age)} / {DAY}"))

    built.features = dict.fromkeys((metric.name for metric in metrics), tuple(features))
    days = wording.joined([f"{span / DAY:g}" for span in sorted(spans)])
    built.note = (
        f"Built {len(features)} features from events before each unit's exposure: the metrics and "
        f"event counts over {days} days and a year, recency and tenure."
    )
    return built


def _of(key: str, logs: Mapping[str, EventLog]) -> str:
    return f" of {key}" if len(logs) > 1 else ""


def _look_backs(days: Sequence[int], window: int | None) -> list[int]:
    """The window's own length takes the place of any look-back that is near it."""
    spans = [count * DAY for count in days]
    if not window:
        return spans
    return sorted([window, *(span for span in spans if not 0.7 < span / window < 1.4)])


def _ingredients(
    metrics: Sequence[Metric], logs: Mapping[str, EventLog], windows: Windows
) -> dict[Aggregate, tuple[str, int | None]]:
    """Each with its name, and the window of the first metric that uses it."""
    named = {
        Aggregate("count", None, source=key): (f"events{_of(key, logs)}", windows[metrics[0].name])
        for key in logs
    }
    for metric in metrics:
        parts = [part.on_any_day or part for side in _per_unit(metric) for part in side.aggregates]
        parts += [step for part in parts for step in part.steps]
        for place, aggregate in enumerate(parts, 1):
            name = metric.name + (f" (part {place})" if place > 1 else "")
            named.setdefault(aggregate, (name, windows[metric.name]))
    return named
