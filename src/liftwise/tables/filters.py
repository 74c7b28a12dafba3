"""Says which log each part of `where` filters, and which one a trigger is about."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.expressions.formulas import Formula
from liftwise.sql.expressions.metrics import parse_filter
from liftwise.sql.table import Schema

EXPOSURES = ""


def log_filters(
    where: str | None, unit: str, exposures: Schema, events: Mapping[str, Schema]
) -> tuple[Formula, dict[str, Formula]]:
    """The filter of the exposures, and that of each event log."""
    logs = {EXPOSURES: exposures, **events}
    parts: dict[str, list[str]] = {key: [] for key in logs}
    for text, columns, tables in _parts(where, logs.values()):
        for key in _owners(text, columns, tables, unit, logs):
            parts[key].append(text)
    filters = {key: parse_filter(_all_of(parts[key]), log) for key, log in logs.items()}
    return filters.pop(EXPOSURES), filters


def log_condition(
    text: str, option: str, exposures: Schema, events: Mapping[str, Schema]
) -> tuple[str, Formula]:
    """A condition on the rows of one log, and that log: the events, unless only exposures fit."""
    logs = {**events, EXPOSURES: exposures}
    parts = _parts(text, logs.values())
    columns = {name for _, own, _ in parts for name in own} - {"*"}
    named = _named({name for *_, tables in parts for name in tables}, logs)
    owners = [key for key in named if all(map(logs[key].match, columns))]
    is_known = all(any(logs[key].match(name) for key in named) for name in columns)
    if not named or (is_known and not owners) or len({*owners} - {EXPOSURES}) > 1:
        raise InputError(
            f"{wording.quoted(text)} in `{option}` must be about one table: "
            f"{wording.joined([*events, 'exposures'], 'or')}. Put its name before the columns."
        )
    key = owners[0] if owners else max(named, key=lambda key: _likeness(columns, logs[key]))
    conditions = [own for own, *_ in parts if own != "*"]  # name.* is any row of that log
    return key, parse_filter(_all_of(conditions), logs[key], option)


def _parts(
    where: str | None, logs: Collection[Schema]
) -> list[tuple[str, Collection[str], Collection[str]]]:
    if where is None:
        return []
    if any(log.match(where) for log in logs):
        return [(where, [where], [])]
    from liftwise.sql.expressions.conjuncts import conjuncts

    return [(part.text, part.columns, part.tables) for part in conjuncts(where)]


def _all_of(parts: list[str]) -> str | None:
    return parts[0] if len(parts) == 1 else " and ".join(f"({part})" for part in parts) or None


def _likeness(columns: Collection[str], log: Schema) -> float:
    """Each column that the log has counts once, and each that may be a typo for one, half."""
    return sum(
        1 if log.match(name) else len(get_close_matches(name, log.columns, n=1)) / 2
        for name in columns
    )


def _named(tables: Collection[str], logs: Mapping[str, Schema]) -> list[str]:
    """The logs that answer to all these names."""

    def answers_to(key: str, name: str) -> bool:
        names = [key, "events"] if key else ["exposures", "data"]
        return wording.folded(name) in map(wording.folded, [*names, logs[key].name.split(".")[0]])

    return [key for key in logs if all(answers_to(key, name) for name in tables)]


def _owners(
    text: str,
    columns: Collection[str],
    tables: Collection[str],
    unit: str,
    logs: Mapping[str, Schema],
) -> list[str]:
    named = _named(tables, logs)
    owners = [key for key in named if all(map(logs[key].match, columns))]
    is_known = all(any(logs[key].match(name) for key in named) for name in columns)
    if not named or (is_known and not owners):
        raise InputError(
            f"{wording.quoted(text)} in `where` must be about one table: "
            f"{wording.joined(['exposures', *filter(None, logs)], 'or')}. Join conditions on "
            "different tables with and."
        )
    if not owners:  # the table that comes nearest names the column that it lacks
        return [max(named, key=lambda key: _likeness(columns, logs[key]))]
    if EXPOSURES not in owners or len(owners) == 1:
        return owners
    exposures = logs[EXPOSURES]
    if shared := sorted(name for name in columns if exposures.match(name) != exposures.match(unit)):
        raise InputError(
            f"Both the exposures and the events have the column {wording.quoted(shared[0])}. In "
            f"`where`, write exposures.{shared[0]} to choose units, or {owners[1]}.{shared[0]} to "
            "choose events."
        )
    return [EXPOSURES]
