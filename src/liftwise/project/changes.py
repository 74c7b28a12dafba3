"""Says when a plan is not the one that its first result came from."""

import json
from collections.abc import Mapping
from typing import Any

from liftwise import wording
from liftwise.io.history import History, within
from liftwise.project.plans import Plan
from liftwise.results import Check
from liftwise.specs.spelling import written_options


def recorded(plan: Plan) -> dict[str, Any]:
    """The plan as a stored result keeps it. Which server holds the data is no part of it."""
    options = {"verb": plan.spec.verb, **written_options(plan.spec)}
    options |= {"until": plan.until} if plan.until else {}
    options.pop("db", None)
    plain: dict[str, Any] = json.loads(json.dumps(within(plan.folder, options)))
    return plain


def plan_changes(history: History, plan: Mapping[str, Any]) -> list[Check]:
    """Choices made with a result in view can find an effect where there is none."""
    earlier = sorted(history.results, key=lambda kept: kept.entry.serial)
    others = [kept for kept in earlier if kept.entry.plan != plan]
    if not others:
        return []
    since = f"after its first result ({earlier[0].date})"
    if earlier[0].entry.plan == plan:
        what = f"was changed {since} and changed back: {_changes(plan, others[0].entry.plan)}"
    else:
        what = f"changed {since}: {_changes(earlier[0].entry.plan, plan)}"
    advice = "A choice that was made with results in view can make chance look like an effect."
    return [Check("plan_changed", "warn", f"The plan {what}. {advice}")]


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return "; ".join(_change(name, old.get(name), new.get(name)) for name in names)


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
