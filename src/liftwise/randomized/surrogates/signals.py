"""What history covered of each signal, and how a test's signals compare with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.checks import is_balanced
from liftwise.results import Check
from liftwise.results.surrogate import HistorySize, SignalCoverage
from liftwise.sql.dialect import flag, lookup
from liftwise.sql.executor import fetch, fetch_together
from liftwise.sql.expressions.metrics import infinite_values
from liftwise.sql.requests import Aggregates
from liftwise.stats.arrays import Array, divide
from liftwise.stats.moments import Moments
from liftwise.tables.observations import Observations
from liftwise.tables.units import ARM, Feature

_MOST_LEVELS = 100
_TOLERATED_OUTSIDE = 0.01
# By chance, about two values in the history's size lie beyond its extremes, and seldom this many.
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


def coded(table: Observations, signals: Sequence[Signal]) -> list[str]:
    """Each signal as a number. Text that is none of the levels gets the next code."""
    return [_coded(table, *pair) for pair in zip(table.signals, signals, strict=True)]


def _coded(table: Observations, feature: Feature, signal: Signal) -> str:
    if feature.is_category != (signal.levels is not None):
        held, wanted = ("text", "numbers") if feature.is_category else ("numbers", "text")
        raise InputError(
            f"Column {wording.quoted(feature.name)} of {table.name} holds {held}, but the "
            f"prediction needs {wanted} there. Write it the same way in every table."
        )
    if not signal.levels:
        return feature.column if signal.levels is None else table.dialect.double("null")
    string = table.dialect.string
    pairs = [(string(level), str(code)) for code, level in enumerate(signal.levels)]
    code = f"coalesce({lookup(f'lower({feature.column})', pairs)}, {len(pairs)})"
    return f"case when {feature.column} is not null then {code} end"


@dataclass(frozen=True)
class Census:
    """Counts of usable observations by arm, and of their missing values by (arm, signal)."""

    usable: Array
    without_outcome: int
    missing: Array
    #: Each signal's extremes.
    low: Array
    high: Array

    @property
    def size(self) -> HistorySize:
        return HistorySize(int(self.usable.sum()), self.without_outcome)


def take_censuses(tables: Sequence[Observations], signals: Sequence[Signal]) -> list[Census]:
    """Also refuses a table with nothing to use, and values that are infinite."""
    requests = []
    for table in tables:
        values = {
            f"s{place}": f"case when {table.usable} then {table.dialect.double(sql)} end"
            for place, sql in enumerate([*coded(table, signals), table.outcome or "0"])
        }
        sums = [f"{function}({name})" for name in values for function in ("count", "min", "max")]
        requests.append(Aggregates(table, [f"sum({flag(table.present)})", *sums], [ARM], values))
    return list(map(_census, tables, fetch_together(requests)))


def _census(table: Observations, answer: Array) -> Census:
    by_arm = np.zeros((len(table.units.arms), answer.shape[1] - 1))
    by_arm[answer[:, 0].astype(int)] = answer[:, 1:]
    known, low, high = np.moveaxis(by_arm[:, 1:].reshape(len(by_arm), -1, 3), -1, 0)
    low, high = np.where(known > 0, low, np.inf).min(0), np.where(known > 0, high, -np.inf).max(0)
    _require_values(table, known.sum(0), np.isfinite(low) & np.isfinite(high))
    usable = known[:, -1]
    without_outcome = int(by_arm[:, 0].sum() - usable.sum())
    return Census(usable, without_outcome, usable[:, None] - known[:, :-1], low[:-1], high[:-1])


def _require_values(table: Observations, known: Array, is_finite: Array) -> None:
    if not known[-1]:
        raise InputError(f"No row of {table.name} has a value for `outcome`.")
    for place, name in enumerate([*(signal.name for signal in table.signals), "outcome"]):
        if not known[place]:
            where = " in every row that has the outcome" if table.outcome else ""
            raise InputError(
                f"Column {wording.quoted(name)} of {table.name} is empty{where}, so nothing can "
                "be predicted from it."
            )
        if not is_finite[place]:
            raise infinite_values([name])


def signals_of(history: Observations, *, allow_text: bool) -> list[Signal]:
    return [
        Signal(column.name, _levels(history, column) if column.is_category and allow_text else None)
        for column in history.signals
    ]


def _levels(history: Observations, feature: Feature) -> tuple[str, ...]:
    known = history.where(f"{history.usable} and {feature.column} is not null")
    by = [f"lower({feature.column})"]
    request = Aggregates(known, ["count(*)"], by, order="c1 desc, c0", limit=_MOST_LEVELS)
    return tuple(level for level, _ in fetch(request))


def with_ranges(signals: Sequence[Signal], history: Census) -> tuple[Signal, ...]:
    ranges = zip(signals, history.low, history.high, history.missing[0], strict=True)
    return tuple(
        replace(signal, low=float(low), high=float(high), has_gaps=bool(missing))
        for signal, low, high, missing in ranges
    )


def gaps(census: Census, signals: Sequence[Signal]) -> str:
    """Which signals are missing and how often, in words; empty if none is."""
    total = census.usable.sum()
    return wording.joined(
        [
            f"{wording.quoted(signal.name)} in {count:,.0f} ({wording.percent(count / total)})"
            for signal, count in zip(signals, census.missing.sum(0), strict=True)
            if count
        ]
    )


def past_notes(table: Observations, census: Census, signals: Sequence[Signal]) -> list[str]:
    """What was left out of history or a past test, or is missing there."""
    notes = list(table.units.notes)
    if mixed := table.units.audit.mixed_units:
        notes.append(f"Left out: {wording.counted(mixed, 'unit')} seen in more than one arm.")
    if census.without_outcome:
        rows = wording.counted(census.without_outcome, "row")
        notes.append(f"Left out: {rows} whose outcome is not known yet.")
    if missing := gaps(census, signals):
        notes.append(f"Rows lack {missing}.")
    return [f"In {table.name}: {note}" for note in notes]


def missing_values(
    census: Census, signals: Sequence[Signal], blind: Moments, is_own_prediction: bool
) -> Check:
    """`blind` has the share of rows that lack something which history never did."""
    lacking = gaps(census, signals)
    if not lacking:
        return Check("missing_values", "pass", "No signal is missing in the test.")
    if is_own_prediction:
        fate = "Those rows are left out."
    elif blind.mean[..., 0].any():
        fate = "History has no such gaps, so its mean stands in; fill in zeros if those are meant."
    else:
        fate = "They are kept, and predicted as history's rows with the same gaps were."
    if is_balanced(blind):
        return Check("missing_values", "warn", f"Rows lack {lacking}. {fate}")
    return Check("missing_values", "fail", f"Rows lack {lacking}, more often in one arm. {fate}")


def coverage(
    census: Census, outside: Array, signals: Sequence[Signal], history: Census | None
) -> tuple[SignalCoverage, ...]:
    return tuple(
        SignalCoverage(
            name=signal.name,
            history_range=(signal.low, signal.high) if signal.levels is None else None,
            missing_in_history=int(history.missing[0, place]) if history else None,
            missing_in_test=int(census.missing[:, place].sum()),
            outside_history=int(outside[:, place].sum()),
        )
        for place, signal in enumerate(signals)
    )


def signal_range(
    census: Census, outside: Array, signals: Sequence[Signal], history_size: float
) -> Check:
    """`outside` counts the values beyond history's extremes, by (arm, signal)."""
    shares = divide(outside, census.usable[:, None], otherwise=0.0)
    tolerated = max(_TOLERATED_OUTSIDE, _OUTSIDE_BY_CHANCE / history_size)
    beyond = (shares * ((shares > tolerated) & (outside >= _FEWEST_OUTSIDE))).max(0)
    clauses = [
        f"{wording.percent(share)} of an arm's {wording.quoted(signal.name)} ({_covered(signal)})"
        for signal, share in zip(signals, beyond, strict=True)
        if share
    ]
    if not clauses:
        strays = f", but for {wording.counted(outside.sum(), 'value')}" if shares.any() else ""
        message = f"The signals lie within what history covered{strays}."
        return Check("signal_range", "pass", message)
    message = (
        f"Outside what history covered: {wording.joined(clauses[:5])}"
        f"{' and more' if len(clauses) > 5 else ''}. There the prediction is a guess; "
        "add history like these units, and check that the signals span the same number of days."
    )
    return Check("signal_range", "warn", message)


def _covered(signal: Signal) -> str:
    if signal.levels is not None:
        return "values that it never had"
    return f"history ran from {signal.low:.4g} to {signal.high:.4g}"
