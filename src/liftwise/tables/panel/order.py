"""The calendar order of periods that are not dates: 032026, Q42010, 2025.10, weeks 52 and 1."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise

import numpy as np

from liftwise import wording
from liftwise.errors import InputError

#: A label's place in time, or None if it is not written in this way.
Place = Callable[[str], float | None]

_PHASES = {"before": 0, "pre": 0, "after": 1, "post": 1}
_MONTHS = ("%b %Y", "%B %Y", "%b-%Y", "%B-%Y", "%Y-%b", "%Y %b", "%Y %B", "%b%Y", "%b. %Y")
_SHORT_MONTHS = ("%b-%y", "%b %y", "%b'%y", "%b '%y", "%b%y")
_YEARS = range(1900, 2101)
#: The last number of each cycle (months, days, weeks, days of the year), and the fewest missing
#: from its middle that are likelier to be the wait for next year than a gap in the data.
_CYCLES = {12: 2, 30: 7, 31: 7, 52: 4, 53: 4, 365: 30, 366: 30}


@dataclass(frozen=True)
class Order:
    place: Place
    #: Unless the labels can be read in only one way: how they were read, and why.
    how: str = ""
    evidence: str = ""


def find_order(labels: Sequence[str], column: str, date_order: str | None) -> Order | None:
    """None if the labels follow no one pattern."""
    shape = _shape(labels[0])
    if all(_shape(label) == shape for label in labels):
        if shape.count("#") == 1 and not _places(labels, partial(_month, _MONTHS + _SHORT_MONTHS)):
            return _of_one_number(labels, column, date_order)
        if shape.count("#") == 2 and _places(labels, place := partial(_year_and_part, shape)):
            return Order(place)
    readings: list[Place] = [_phase, partial(_month, _MONTHS), _month_alone, _iso_day]
    if named := [reading for reading in readings if _places(labels, reading)]:
        return Order(named[0])
    # Jan-05 is a month and a year only if such months follow one another.
    months = _places(labels, place := partial(_month, _SHORT_MONTHS))
    return Order(place) if months and _regularity(months) > 0.5 else None


def of_fractions(numbers: Sequence[float], column: str) -> Order | None:
    """The order of numbers such as 12.2025 and 1.2026; None where their own order holds."""
    labels = list(map(str, numbers))
    if _places(labels, _month_point_year) and len({int(number) for number in numbers}) > 1:
        return Order(_month_point_year, "a month or week and then a year", "each ends in a year")
    hundredths = {round(100 * number) for number in numbers}
    if all(re.fullmatch(r"(19|20)\d\d\.\d\d?", label) for label in labels):
        # The ninth month written 2025.9 has no neighbours, as the tenth written 2025.10 has.
        lone = [n for n in hundredths if n % 10 == 0 and hundredths.isdisjoint([n - 1, n + 1])]
        if any(n % 100 > 10 for n in lone) and any(n % 100 in (11, 12) for n in hundredths):
            raise InputError(
                f"Column {wording.quoted(column)} holds periods such as {max(lone) / 100} as "
                "numbers, in which the tenth of a year cannot be told from the first. Give `time` "
                "as text or as dates."
            )
    return None


def wrapped(order: Order, labels: Sequence[str], first: str) -> Order:
    """Periods that come round each year, beginning at `first`."""
    start, last = order.place(first), max(_places(labels, order.place))
    if start is None or start > last:
        raise InputError(
            f"`first_period` is {wording.quoted(first)}, which is not among the periods, such as "
            f"{wording.examples(labels)}."
        )

    def place(label: str) -> float | None:
        own = order.place(label)
        return own + last + 1 if own is not None and own < start else own

    return Order(place)


def may_wrap(places: Sequence[float]) -> bool:
    """Whether these could be the weeks, months or days on both sides of a new year."""
    return len(places) >= 4 and min(places) in (0, 1) and max(places) in _CYCLES


def after_long_gap(places: Iterable[float]) -> float | None:
    """The first period after a gap that is the only long one, in periods that `may_wrap`."""
    ordered = sorted(places)
    least = _CYCLES[int(ordered[-1])]
    starts = [after for before, after in pairwise(ordered) if after - before > least]
    return starts[0] if len(starts) == 1 else None


def rotation_start(listed: Sequence[float]) -> float | None:
    """The first of periods that rise, fall back once, and rise again to below where they began."""
    falls = sum(after < before for before, after in pairwise(listed))
    return listed[0] if falls == 1 and listed[-1] < listed[0] else None


def _of_one_number(labels: Sequence[str], column: str, date_order: str | None) -> Order:
    """A count, unless the digits hold a date whose year comes last."""
    shape = _shape(labels[0])
    count = partial(_read, shape, float)
    if _places(labels, partial(_read, shape, _year_first)):
        return Order(count)
    if _places(labels, place := partial(_read, shape, _part_then_year)):
        is_count = len({int(_digits(label)[:-4]) for label in labels}) == 1
        how = "a quarter, month or week and then a year"
        return Order(count) if is_count else Order(place, how, "each ends in a year")
    readings: dict[str, Place] = {"a month and then a short year": _month_then_short_year}
    for order, how in (("dmy", "day, month and year"), ("mdy", "month, day and year")):
        readings |= {how: partial(_day, order)} if date_order in (None, order) else {}
    # Digits that can be read in several ways are read in the one that spaces them most evenly.
    places = {how: partial(_read, shape, reading) for how, reading in readings.items()}
    times = {how: own for how, place in places.items() if (own := _places(labels, place))}
    evenest = max(map(_regularity, times.values()), default=0)
    is_long = min(len(_digits(label)) for label in labels) > 6
    if not times or (evenest <= _regularity(_places(labels, count)) and not is_long):
        return Order(count)
    best = [how for how in times if _regularity(times[how]) == evenest]
    if len({tuple(np.argsort(times[how])) for how in best}) > 1:
        raise InputError(
            f"Column {wording.quoted(column)} has dates such as {wording.examples(labels, 2)}, and "
            "none shows whether the day or the month comes first. Set `date_order` to dmy or mdy."
        )
    return Order(places[best[0]], best[0], "so read, they are the most evenly spaced")


def _places(labels: Sequence[str], place: Place) -> list[float]:
    """Each label's place, or nothing unless all have one."""
    places = []
    for label in labels:
        if (own := place(label)) is None:
            return []
        places.append(own)
    return places


def _regularity(places: Sequence[float]) -> float:
    """The share of steps that are of the commonest length. Any month's length is the same."""
    steps = [after - before for before, after in pairwise(sorted(set(places)))]
    counts = Counter(30 if 28 <= step <= 31 else step for step in steps)
    return max(counts.values()) / len(steps) if steps else 1


def _shape(label: str) -> str:
    return re.sub(r"\d+", "#", wording.folded(label))


def _digits(label: str) -> str:
    return re.sub(r"\D", "", wording.folded(label))


def _read(shape: str, reading: Place, label: str) -> float | None:
    return reading(_digits(label)) if _shape(label) == shape else None


def _year_first(digits: str) -> float | None:
    """20254, 202512 and 20251231 are in order as they stand."""
    year, rest = int(digits[:4]), digits[4:]
    limits = {1: 4, 2: 53, 4: 1231}
    fits = year in _YEARS and len(rest) in limits and 0 < int(rest) <= limits[len(rest)]
    return float(digits) if fits else None


def _part_then_year(digits: str) -> float | None:
    part, year = int(digits[:-4] or 0), int(digits[-4:])
    return 1000 * year + part if 0 < part <= 53 and year in _YEARS else None


def _month_then_short_year(digits: str) -> float | None:
    month, year = divmod(int(digits), 100)
    return 12 * year + month if 0 < month <= 12 and year >= 10 and len(digits) <= 4 else None


def _day(order: str, digits: str) -> float | None:
    width, year = (8, "%Y") if len(digits) > 6 else (6, "%y")
    with suppress(ValueError):
        day = datetime.strptime(digits.zfill(width), ("%d%m" if order == "dmy" else "%m%d") + year)
        return day.toordinal() if len(digits) > 4 and day.year in _YEARS else None
    return None


def _month_point_year(label: str) -> float | None:
    whole, _, fraction = label.partition(".")
    is_shaped = whole.isdigit() and fraction.isdigit() and len(fraction) in (3, 4)
    return _part_then_year(whole + fraction.ljust(4, "0")) if is_shaped else None


def _year_and_part(shape: str, label: str) -> float | None:
    if _shape(label) != shape:
        return None
    part, year = sorted(re.findall(r"\d+", wording.folded(label)), key=len)
    is_quarter = "q" in shape and (len(part), len(year)) == (1, 2)
    return 1000 * int(year) + int(part) if len(year) == 4 > len(part) or is_quarter else None


def _iso_day(label: str) -> float | None:
    """A database may store its dates as text."""
    with suppress(ValueError):
        return datetime.fromisoformat(label).toordinal() if len(label) == 10 else None
    return None


def _phase(label: str) -> float | None:
    return _PHASES.get(wording.folded(label))


def _month(patterns: Sequence[str], label: str) -> float | None:
    for pattern in patterns:
        with suppress(ValueError):
            month = datetime.strptime(wording.folded(label), pattern)
            return 12 * (month.year - 1900) + month.month
    return None


def _month_alone(label: str) -> float | None:
    return _month(("%b", "%B"), label)
