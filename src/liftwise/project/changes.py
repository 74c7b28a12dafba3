"""Says when a plan is not the one that its first result came from."""

import json
from collections.abc import Mapping
from typing import Any

from liftwise import wording
from liftwise.io.history import Entry, History, within
from liftwise.project.plans import Plan
from liftwise.results import Check
from liftwise.specs import spec_type
from liftwise.specs.options import Data
from liftwise.specs.project import tokens
from liftwise.specs.spelling import written_options
from liftwise.specs.units import as_timedelta


def recorded(plan: Plan) -> dict[str, Any]:
    """The plan as a stored result keeps it. Which server holds the data is no part of it."""
    options = {"verb": plan.spec.verb, **written_options(plan.spec)}
    options |= {"until": plan.until} if plan.until else {}
    options.pop("db", None)
    plain: dict[str, Any] = json.loads(json.dumps(within(plan.folder, options)))
    return plain


def plan_changes(history: History, plan: Mapping[str, Any]) -> list[Check]:
    """Choices made with a result in view can find an effect where there is none."""
    earlier = sorted((kept.entry for kept in history.results), key=lambda entry: entry.serial)
    others = [entry for entry in earlier if _changed(entry.plan, plan)]
    if not others:
        return []
    choices = [entry for entry in others if _choices(entry, plan)]
    first = min(history.results, key=lambda kept: kept.entry.serial)
    since, old = f"after its first result ({first.date})", (choices or others)[0].plan
    if _changed(first.entry.plan, plan):
        what = f"changed {since}: {_changes(old, plan)}"
    else:
        what = f"was changed {since} and changed back: {_changes(plan, old)}"
    if not choices:
        return [Check("plan_changed", "pass", f"The plan {what}. That cannot sway the result.")]
    advice = "A choice that was made with results in view can make chance look like an effect."
    return [Check("plan_changed", "warn", f"The plan {what}. {advice}")]


def unapplied_changes(old: Mapping[str, Any], plan: Mapping[str, Any]) -> tuple[Check, ...]:
    """For a result that cannot be computed again."""
    if not set(_changed(old, plan)) - _tables(plan):
        return ()
    message = (
        f"The plan changed after its data had left the logs: {_changes(old, plan)}. "
        "The result is still that of the old plan."
    )
    return (Check("plan_changed", "warn", message),)


def is_same_experiment(old: Mapping[str, Any], plan: Mapping[str, Any]) -> bool:
    return not {"verb", "experiment"} & set(_changed(old, plan))


def _choices(old: Entry, plan: Mapping[str, Any]) -> set[str]:
    """Files may be moved at any time, and a test's length set while no effect has been shown."""
    was_blind = old.state == "running" and "planned_units" not in old.plan
    lengths = {"until", "planned_units"} if was_blind else set()
    return set(_changed(old.plan, plan)) - _tables(plan) - lengths


def _tables(plan: Mapping[str, Any]) -> set[str]:
    """The options that say where the data are."""
    options = spec_type(plan["verb"]).options()
    return {name for name, option in options.items() if isinstance(option.kind, Data)}


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    names = {**old, **new}
    return [n for n in names if _meaning(n, old.get(n)) != _meaning(n, new.get(n))]


def _meaning(name: str, value: Any) -> Any:
    """The same for "1w" as for "7d", and however a formula is spaced."""
    if isinstance(value, Mapping):
        return {key: _meaning(name, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_meaning(name, item) for item in value]
    if not isinstance(value, str):
        return value
    if name in ("window", "windows"):
        return as_timedelta(value)
    return value.strip().lower() if name == "experiment" else tokens(value)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    return "; ".join(_change(name, old.get(name), new.get(name)) for name in _changed(old, new))


def _change(name: str, old: Any, new: Any) -> str:
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and sorted(map(str, old)) != sorted(map(str, new))
    ):
        lost, gained = ([item for item in a if item not in b] for a, b in ((old, new), (new, old)))
        parts = [
            f"{verb} {_shown(items)}"
            for verb, items in (("lost", lost), ("gained", gained))
            if items
        ]
        return f"{name} {wording.joined(parts)}"
    return f"{name} went from {_shown(old)} to {_shown(new)}"


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return wording.joined(list(map(_shown, value)))
    return "its default" if value is None else json.dumps(value, ensure_ascii=False)
