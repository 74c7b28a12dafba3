"""What history covered of each signal, and how a test's signals compare with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import Check
from liftwise.sql.dialect import flag, lookup
from liftwise.sql.expressions.metrics import infinite_values
from liftwise.stats.arrays import Array, divide
from liftwise.tables.observations import Cases
from liftwise.tables.units import ARM, Feature, listed

_MOST_LEVELS = 100
_TOLERATED_OUTSIDE = 0.01
# By chance, about two cases in the history's size lie beyond its extremes, and seldom this many.
_OUTSIDE_BY_CHANCE = 12
_FEWEST_OUTSIDE = 4


@dataclass(frozen=True)
class Signal:
    name: str
    #: For text, history's commonest values. Coding by place in this list, and not by an engine's
    #: hash, lets history and the test live in different engines.
    levels: tuple[str, ...] | None = None
    low: float = -math.inf
    high: float = math.inf
    has_gaps: bool = False


def coded(cases: Cases, signals: Sequence[Signal]) -> list[str]:
    """Each signal as a number. Text that is none of the levels gets the next code."""
    return [_coded(cases, *pair) for pair in zip(cases.signals, signals, strict=True)]


def _coded(cases: Cases, feature: Feature, signal: Signal) -> str:
    if feature.is_category != (signal.levels is not None):
        found, wanted = ("text", "numbers") if feature.is_category else ("numbers", "text")
        raise InputError(
            f"Column {wording.quoted(feature.name)} of {cases.name} holds {found}, but the "
            f"prediction needs {wanted} there. Write it the same way in every table."
        )
    if not signal.levels:
        return feature.column if signal.levels is None else cases.engine.dialect.double("null")
    string = cases.engine.dialect.string
    pairs = [(string(level), str(code)) for code, level in enumerate(signal.levels)]
    code = f"coalesce({lookup(f'lower({feature.column})', pairs)}, {len(pairs)})"
    return f"case when {feature.column} is not null then {code} end"


@dataclass(frozen=True)
class Census:
    """Counts of usable cases by arm, and of their values by (arm, signal)."""

    cases: Array
    without_outcome: int
    missing: Array
    outside: Array
    low: Array
    high: Array


def take_census(cases: Cases, signals: Sequence[Signal]) -> Census:
    """Also refuses a table with nothing to use, and values that are infinite."""
    dialect, values = cases.engine.dialect, [*coded(cases, signals), cases.outcome or "0"]
    columns = {
        f"s{place}": f"case when {cases.usable} then {dialect.double(sql)} end"
        for place, sql in enumerate(values)
    }
    sums = ["sum(is_case)"]
    for name, signal in zip(columns, [*signals, Signal("")], strict=True):
        beyond = (
            f"{name} < {dialect.constant(signal.low)} or {name} > {dialect.constant(signal.high)}"
        )
        outside = f"sum({flag(beyond)})" if math.isfinite(signal.low) else "0"
        sums += [f"count({name})", outside, f"min({name})", f"max({name})"]
    inner = f"select {ARM}, {flag(cases.present)} as is_case, {listed(columns)} from {cases.sql} c"
    table = np.zeros((len(cases.units.arms), len(sums)))
    for arm, *row in cases.engine.rows(
        f"select {ARM}, {', '.join(sums)} from ({inner}) v group by {ARM}"
    ):
        table[arm] = np.array(row, dtype=float)
    known, outside_counts, low, high = np.moveaxis(table[:, 1:].reshape(len(table), -1, 4), -1, 0)
    low, high = np.where(known > 0, low, np.inf).min(0), np.where(known > 0, high, -np.inf).max(0)
    _require_values(cases, known.sum(0), np.isfinite(low) & np.isfinite(high))
    usable = known[:, -1]
    return Census(
        usable,
        int(table[:, 0].sum() - usable.sum()),
        usable[:, None] - known[:, :-1],
        outside_counts[:, :-1],
        low[:-1],
        high[:-1],
    )


def _require_values(cases: Cases, known: Array, is_finite: Array) -> None:
    if not known[-1]:
        raise InputError(f"No row of {cases.name} has a value for `outcome`.")
    for place, name in enumerate([*(each.name for each in cases.signals), "outcome"]):
        if not known[place]:
            where = " in every row that has the outcome" if cases.outcome else ""
            raise InputError(
                f"Column {wording.quoted(name)} of {cases.name} is empty{where}, so nothing can "
                "be predicted from it."
            )
        if not is_finite[place]:
            raise infinite_values([name])


def survey_history(history: Cases, *, allow_text: bool) -> tuple[tuple[Signal, ...], Census]:
    signals = [
        Signal(each.name, _levels(history, each) if each.is_category and allow_text else None)
        for each in history.signals
    ]
    census = take_census(history, signals)
    ranges = zip(signals, census.low, census.high, census.missing[0], strict=True)
    return tuple(
        replace(signal, low=float(low), high=float(high), has_gaps=bool(missing))
        for signal, low, high, missing in ranges
    ), census


def _levels(history: Cases, feature: Feature) -> tuple[str, ...]:
    values = f"select lower({feature.column}) as text_value from {history.sql} c"
    found = history.engine.rows(
        f"select text_value from ({values} where {history.usable}) v where text_value is not null "
        f"group by text_value order by count(*) desc, text_value limit {_MOST_LEVELS}"
    )
    return tuple(row[0] for row in found)


def gaps(census: Census, signals: Sequence[Signal]) -> str:
    """Which signals are missing and how often, in words; empty if none is."""
    total = census.cases.sum()
    return wording.joined(
        [
            f"{wording.quoted(signal.name)} in {count:,.0f} ({wording.percent(count / total)})"
            for signal, count in zip(signals, census.missing.sum(0), strict=True)
            if count
        ]
    )


def past_notes(cases: Cases, census: Census, signals: Sequence[Signal]) -> list[str]:
    """What was left out of history or a past test, or is missing there."""
    notes = list(cases.units.notes)
    if mixed := cases.units.audit.mixed_units:
        notes.append(f"Left out: {wording.counted(mixed, 'unit')} seen in more than one arm.")
    if census.without_outcome:
        rows = wording.counted(census.without_outcome, "row")
        notes.append(f"Left out: {rows} whose outcome is not known yet.")
    if missing := gaps(census, signals):
        notes.append(f"Rows lack {missing}.")
    return [f"In {cases.name}: {note}" for note in notes]


def signal_range(census: Census, signals: Sequence[Signal], history_size: float) -> Check:
    shares = divide(census.outside, census.cases[:, None], otherwise=0.0)
    tolerated = max(_TOLERATED_OUTSIDE, _OUTSIDE_BY_CHANCE / history_size)
    beyond = (shares * ((shares > tolerated) & (census.outside >= _FEWEST_OUTSIDE))).max(0)
    found = [
        f"{wording.percent(share)} of an arm's {wording.quoted(each.name)} ({_covered(each)})"
        for each, share in zip(signals, beyond, strict=True)
        if share
    ]
    if not found:
        strays = f", but for {wording.counted(census.outside.sum(), 'value')}"
        message = f"The signals lie within what history covered{strays * bool(shares.any())}."
        return Check("signal_range", "pass", message)
    message = (
        f"Outside what history covered: {wording.joined(found[:5])}"
        f"{' and more' * (len(found) > 5)}. There the prediction is a guess; add history like "
        "these units, and check that the signals span the same number of days."
    )
    return Check("signal_range", "warn", message)


def _covered(signal: Signal) -> str:
    if signal.levels is not None:
        return "values that it never had"
    return f"history ran from {signal.low:.4g} to {signal.high:.4g}"
