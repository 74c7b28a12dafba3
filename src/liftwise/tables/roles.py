"""Suggests which columns are the arm, the unit, the time and the metrics, from the first rows.

A suggestion is shown to a person, who may change it. No analysis rests on one in silence.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from operator import itemgetter
from typing import Any, Literal

from liftwise import wording
from liftwise.sql.executor import fetch
from liftwise.sql.requests import Rows
from liftwise.sql.source import Source
from liftwise.tables.ids import suspected_ids

_ROWS, _MOST_COLUMNS, _MOST_LABELS = 5000, 200, 30
_CURRENCY = r"([A-Z]{0,2}[^\w\s]{1,2}|USD|EUR|GBP|CHF|kr|zł)?"
_NUMBER = re.compile(rf"-?{_CURRENCY}\s?-?\d[\d.,'’\s]*([eE][-+]?\d+)?{_CURRENCY}")
#: A column of numbers may have a few stray words, such as a repeated header.
_MOSTLY = 0.9
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4}|\d{4}-[WQ]?\d\d?)\b.*")
_FLAGS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "t", "f", "y", "n"}
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_CONTROLS = (
    "control",
    "ctrl",
    "ctl",
    "baseline",
    "holdout",
    "original",
    "old",
    "off",
    "a",
    "0",
    "false",
)
_NAMES = {
    "arm": "variant|variation|arm|group|bucket|treatment|treated|cell|version|condition|assignment",
    "experiment": "experiment|flag|test|campaign|exp",
    "time": "time|timestamp|ts|date|datetime|day|week|month|period|year|quarter|at|dt",
    "place": "market|city|store|region|state|country|county|geo|dma|location|town|shop",
    "before": "pre|prior|before|previous|past|history|baseline",
}


@dataclass(frozen=True)
class Profile:
    name: str
    holds: Literal["numbers", "flags", "times", "text", "nothing"]
    distinct: int
    #: Its commonest values, as text.
    labels: tuple[str, ...]

    def is_named(self, role: str) -> bool:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name).lower()
        return bool(re.search(rf"\b({_NAMES[role]})\b", words))


@dataclass(frozen=True)
class Roles:
    columns: tuple[Profile, ...]
    #: The first rows, as text.
    rows: tuple[tuple[str, ...], ...]
    arm: str | None
    control: str | None
    experiment_column: str | None
    unit: str | None
    #: For a rollout, what names each market or store.
    place: str | None
    time: str | None
    metrics: tuple[str, ...]
    covariates: tuple[str, ...]
    #: Text with a few values, such as the kind of an event.
    categories: tuple[str, ...]


def suggest_roles(source: Source) -> Roles:
    names = source.columns[:_MOST_COLUMNS]
    cells = fetch(Rows(source.peek(names, _ROWS), [f"c{place}" for place in range(len(names))]))
    columns = [_profile(name, [row[place] for row in cells]) for place, name in enumerate(names)]
    ids = suspected_ids(source)
    free = [column for column in columns if column.holds != "nothing"]

    def take(candidates: Sequence[Profile]) -> str | None:
        chosen = next((column for column in candidates if column in free), None)
        free[:] = [column for column in free if column is not chosen]
        return chosen.name if chosen else None

    few = [column for column in columns if column.distinct <= 10 and column.holds != "times"]
    likely = sorted(few, key=_likeness_to_arm, reverse=True)
    arm = take([column for column in likely if _likeness_to_arm(column) > 0])
    named = [c for c in columns if c.is_named("experiment") and c.holds != "flags"]
    experiment = take([c for c in named if arm and c.distinct <= max(len(cells) // 10, 2)])
    timed = [c for c in columns if c.holds == "times"]
    timed = sorted(timed, key=lambda column: not column.is_named("time"))
    time = take([*timed, *(c for c in columns if c.is_named("time") and _counts_time(c))])
    unit = take([column for name in ids for column in columns if column.name == name])
    places = [column for column in columns if column.is_named("place")]
    others = [column for column in columns if column.holds == "text" and not unit]
    place = take([*places, *(c for c in others if time and _is_panel(cells, names, c, time))])
    numbers = [c for c in free if c.holds in ("numbers", "flags") and c.name not in ids]
    return Roles(
        tuple(columns),
        tuple(tuple("" if cell is None else str(cell) for cell in row) for row in cells),
        arm,
        control=next((likely_control(c.labels) for c in columns if c.name == arm), None),
        experiment_column=experiment,
        unit=unit,
        place=place,
        time=time,
        metrics=tuple(column.name for column in numbers if not column.is_named("before")),
        covariates=tuple(column.name for column in numbers if column.is_named("before")),
        categories=tuple(c.name for c in free if c.holds == "text" and c.distinct <= _MOST_LABELS),
    )


def likely_control(labels: Sequence[str]) -> str | None:
    """The arm whose name says that it is the control, if one does."""
    folded = {wording.folded(label): label for label in labels}
    exact = [folded[name] for name in _CONTROLS if name in folded]
    partial = [label for key, label in folded.items() if re.search("control|^no\\b|^old\\b", key)]
    return next(iter([*exact, *partial]), None)


def _likeness_to_arm(column: Profile) -> int:
    control = likely_control(column.labels)
    says_so = control is not None and column.holds == "text"
    return 2 * column.is_named("arm") + says_so + 2 * (says_so and len(str(control)) > 3)


def _is_panel(cells: Sequence[Any], names: Sequence[str], column: Profile, time: str) -> bool:
    """Whether the column's values recur, with one row for each of them in each period."""
    pairs = set(map(itemgetter(names.index(column.name), names.index(time)), cells))
    return len(pairs) == len(cells) >= 2 * column.distinct and column.distinct > 1


def _counts_time(column: Profile) -> bool:
    """Week numbers and epochs are times, but time_on_page is a metric."""
    return bool(re.fullmatch(rf"(\w+_)?({_NAMES['time']})", column.name.lower()))


def _profile(name: str, cells: Sequence[Any]) -> Profile:
    counts = Counter(str(cell).strip() for cell in cells if cell is not None)
    texts = [text for text in counts if text.lower() not in _BLANKS]
    labels = tuple(text for text, _ in counts.most_common(_MOST_LABELS) if text)
    if not texts:
        return Profile(name, "nothing", 0, ())
    if any(isinstance(cell, date) for cell in cells[:100]) or all(map(_DATE.fullmatch, texts)):
        return Profile(name, "times", len(texts), labels)
    if {text.lower() for text in texts} <= _FLAGS:
        return Profile(name, "flags", len(texts), labels)
    numbers = sum(counts[text] for text in texts if _NUMBER.fullmatch(text))
    is_numeric = numbers >= _MOSTLY * sum(counts[text] for text in texts)
    return Profile(name, "numbers" if is_numeric else "text", len(texts), labels)
