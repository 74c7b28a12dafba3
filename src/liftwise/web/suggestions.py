"""The form as it first appears: a likely situation, and likely columns. The user may change any."""

import re
from collections.abc import Callable, Iterable, Mapping

from liftwise import wording
from liftwise.io.saved import FILE
from liftwise.tables.roles import Profile, likely_control
from liftwise.web.previews import Preview
from liftwise.web.questions import Situation

Tables = Mapping[str, Preview]

_OUTCOME = re.compile(
    "revenue|conver|purchase|order|sales|spend|buyer|bought|click|retention|retained|signup|"
    "booking|amount|gmv|outcome|earn|score|vote|churn|subscri|install|download"
)
_TRAIT = re.compile(
    r"\b(age|sex|gender|female|male|zip|block|school|state|region|year|post|weight|population)\b"
)
_COUNT = re.compile(r"(total |unique |number of |# of )?(visitors|users|units|people|reach|n)")
_LIVE = re.compile("treat|live|launch|pilot|rollout|exposed")
_LAUNCH = re.compile("first.?(treat|week|day|month|period)|launch|start|go.?live|cohort")
_MOST_TICKED = 4


def likely_situation(tables: Tables) -> str:
    data = tables[likely_data(tables)]
    roles = data.roles
    if {"test", "lift", "se"} <= set(map(wording.folded, data.columns)):
        return "past"
    if roles.arm and roles.time and _event_logs(tables, likely_data(tables)):
        return "logs"
    if data.is_switched:
        return "turns"
    is_panel = roles.time and (roles.place or (not roles.unit and roles.categories))
    if is_panel and _launches(data):
        return "staggered"
    if is_panel and _live(data):
        return "live"
    if is_panel and roles.place and not (roles.arm or roles.unit or data.origin):
        return "named"
    return "totals" if _count(data) and not roles.unit else "units"


def likely_data(tables: Tables) -> str:
    """Files that each hold a whole test are not stacked unasked: the last may be a mended copy."""
    free = [name for name, table in tables.items() if not _is_stack_of_tests(table)]
    first = next((name for name in free if tables[name].roles.arm), free[0])
    alike = [name for name in free if tables[name].columns == tables[first].columns]
    return first if tables[first].origin else alike[-1]


def _is_stack_of_tests(table: Preview) -> bool:
    arms = [column.distinct for column in table.roles.columns if column.name == table.roles.arm]
    return table.origin == FILE and max(arms, default=0) > 1


def likely_tables(situation: Situation, tables: Tables) -> dict[str, list[str]]:
    data = likely_data(tables)
    others = [name for name in tables if name != data and not tables[name].origin]
    suggested = {
        "data": [data],
        "events": _event_logs(tables, data)[:1],
        "history": [name for name in others if not tables[name].roles.arm][:1],
    }
    return {name: suggested[name] for name in suggested if name in situation.asked}


def _event_logs(tables: Tables, data: str) -> list[str]:
    unit = tables[data].roles.unit
    return [
        name
        for name, table in tables.items()
        if table.roles.time
        and unit in table.columns
        and not set(table.columns) <= set(tables[data].columns)
    ]


def likely_columns(
    situation: Situation, data: Preview, events: Preview | None
) -> dict[str, list[str]]:
    roles, asked = data.roles, situation.asked
    is_panel = "time" in asked and "events" not in asked
    arm, count = _arm(data), _count(data) if "count" in asked else None
    place = roles.place or roles.unit or next(iter(roles.categories), None)
    taken = {arm, count, *([_live(data), _launches(data)] if is_panel else [])}
    numbers = [name for name in roles.metrics if name not in taken]
    outcomes = _outcomes(numbers)
    metrics = log_metrics(events)[:1] if events else outcomes[: 1 if is_panel else _MOST_TICKED]
    suggested: dict[str, Iterable[str | None]] = {
        "arm": [arm],
        "control": [likely_control(data.labels.get(arm or "", ()))],
        "unit": [place if is_panel else roles.unit],
        "time": [roles.time],
        "count": [count],
        "metrics": metrics,
        "metric": metrics[:1],
        "covariates": roles.covariates,
        "surrogates": numbers,
        "treated": [_live(data)],
        "start": [_launches(data)],
    }
    suggested = {name: suggested[name] for name in asked if name in suggested}
    if "events" in asked and events and roles.time not in events.columns:
        suggested["event_time"] = [events.roles.time]
    if situation.verb == "ab" and len(data.labels.get(roles.experiment_column or "", ())) > 1:
        suggested["experiment_column"] = [roles.experiment_column]
    return {name: list(filter(None, columns)) for name, columns in suggested.items()}


def log_metrics(events: Preview) -> list[str]:
    """Formulas that turn a unit's events into a number."""
    amounts = dict.fromkeys([*_outcomes(events.roles.metrics), *events.roles.metrics])
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in amounts}
    totals = [
        f"{name}=sum({name})" if name.isidentifier() else f"sum({quoted[name]})" for name in amounts
    ]
    return [*totals, "events=count(*)", "active=count(*) > 0"]


def _outcomes(numbers: Iterable[str]) -> list[str]:
    """Those that are named like one, or else the first that is not named like a trait."""
    words = {name: name.lower().replace("_", " ") for name in numbers}
    others = [name for name in words if not _TRAIT.search(words[name])]
    return [name for name in words if _OUTCOME.search(words[name])] or others[:1]


def _arm(data: Preview) -> str | None:
    """With a file or a sheet for each arm, a column that seems to be one must also vary."""
    arm = data.roles.arm
    return arm if arm and (not data.origin or len(data.labels[arm]) > 1) else data.origin


def _count(data: Preview) -> str | None:
    return _first(data, "numbers", lambda name: _COUNT.fullmatch(name.replace("_", " ")))


def _live(data: Preview) -> str | None:
    return _first(data, "flags", _LIVE.search)


def _launches(data: Preview) -> str | None:
    return _first(data, "times numbers text", _LAUNCH.search)


def _first(data: Preview, holding: str, is_named: Callable[[str], object]) -> str | None:
    def fits(column: Profile) -> bool:
        is_free = column.name != data.roles.time
        return is_free and column.holds in holding and bool(is_named(column.name.lower()))

    return next((column.name for column in data.roles.columns if fits(column)), None)
