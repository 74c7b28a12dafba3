"""Dates and times as people and spreadsheets write them. A time without a zone is in UTC."""

import re
from collections.abc import Collection, Sequence

from liftwise import wording
from liftwise.io.cells import Cells, Hints, Shape, Typing, listing, misfits, rows_in
from liftwise.results import Presumption
from liftwise.sql.table import Kind

ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = {
    "ymd": r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    # Only these forms take a short year, so that version 1.2.10 is not a date.
    "either": r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d",
    "dby": rf"\d\d?[- ]{_MONTH}[-, ]+(?:\d{{4}}|\d\d)",
    "bdy": rf"{_MONTH} \d\d?,? \d{{4}}",
}
_CLOCK = (
    r"(?:(?:T|,? +)(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m\b)?"
    r" ?(?:Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)? ?(?:UTC|([a-z]+/[a-z_/-]+))?)?"
)
# Abbreviations such as CST, IST and BST each name several zones, so they are left out.
_OFFSETS = {
    **{"PST": "-08", "PDT|MST": "-07", "MDT": "-06", "EST": "-05", "EDT": "-04"},
    **{"CET|MEZ": "+01", "CEST|MESZ|EET": "+02", "EEST|MSK": "+03", "SGT|HKT": "+08"},
    **{"JST|KST": "+09", "AEST": "+10", "AEDT": "+11"},
}
#: Other spellings, rewritten in turn towards those above. Python and the engine read these alike.
_RESPELLINGS = [
    ("[\u00a0\u202f\u2009]| {2,}", " "),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r" ?\([a-z ]+\)$|\[[a-z_/]+\]$", ""),
    (r"(\d)(?:st|nd|rd|th)\b(?: of)?", r"\1"),
    (r"\bsept\b", "sep"),
    (rf"\b({_MONTH})\.", r"\1"),
    (r",? at ", " "),
    (r"([ap])\. ?m\.", r"\1m"),
    (r"( \d\d?) ?([ap]m)\b", r"\1:00 \2"),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (rf"^(\d\d)({_MONTH})(\d{{4}}):?", r"\1 \2 \3 "),
    (rf"^({_MONTH} \d\d?) (\d\d:\d\d:\d\d(?: [a-z]+)?) (\d{{4}})$", r"\1 \3 \2"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(?:GMT|UTC)\+(\d)\b", r"+0\1"),
    (r"(?:GMT|UTC)-(\d)\b", r"-0\1"),
    (r"([-+]\d{4}) [a-z]{3,4}$", r"\1"),
    *((rf" (?:{names})$", f" {offset}") for names, offset in _OFFSETS.items()),
    (" $", ""),
]
_ZONED_MIDNIGHT = r".*[T ]00:00(:00(\.0+)?)? ?(GMT|UTC)?([-+]\d\d(:?\d\d)?|Z| [A-Za-z]+/.*)"
_IN_UTC = re.compile(r".*(Z|UTC|GMT|\+00(:?00)?)")
_MOMENT = re.compile(f"(?i)^({'|'.join(_DAYS.values())}){_CLOCK}$", re.ASCII)
_FORMATS = {
    "ymd": ["%Y %m %d"],
    "short ymd": ["%y %m %d"],
    "dmy": ["%d %m %y", "%d %m %Y"],
    "mdy": ["%m %d %y", "%m %d %Y"],
    "named": ["%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"],
}


def is_date(text: str) -> bool:
    return bool(_MOMENT.match(text) or _MOMENT.match(_respelled(text)[0]))


def _respelled(text: str) -> tuple[str, set[int]]:
    """The text in a spelling that is read, and the places of the rewritings that led there."""
    used = set()
    for place, (pattern, replacement) in enumerate(_RESPELLINGS if len(text) < 100 else ()):
        text, count = re.subn(pattern, replacement, text, flags=re.IGNORECASE | re.ASCII)
        used |= {place} if count else set()
    return text, used


def quick_dates(sql: str, texts: Collection[str]) -> Typing | None:
    """A reading that gives null for whatever is unlike these first rows."""
    if not all(map(ISO.fullmatch, texts)) or _are_local_midnights(texts):
        return None
    return Typing(from_iso(sql), Kind.TIMESTAMP, is_zoned=all(map(_IN_UTC.fullmatch, texts)))


def _are_local_midnights(texts: Collection[str]) -> bool:
    is_utc = all(map(_IN_UTC.fullmatch, texts))
    return not is_utc and all(re.fullmatch(_ZONED_MIDNIGHT, text) for text in texts)


def from_iso(sql: str) -> str:
    """ISO text as a time in UTC, or null. The quick cast ignores a zone, so it gets none."""
    plain = "____-__-_____:__:__"
    zoned = f"cast(try_cast({sql} as timestamptz) as timestamp)"
    return (
        f"case when {sql} like '{plain}' or {sql} like '____-__-__' or {sql} like '{plain}%Z' "
        f"then try_cast({sql} as timestamp) when {sql} like '{plain}%' then {zoned} end"
    )


def read_dates(cells: Cells, text: str, shapes: Sequence[Shape], hints: Hints) -> Typing | None:
    """Times; or text with a doubt, if only most values are dates; or None."""
    strays = misfits(shapes, is_date)
    if 2 * rows_in(strays) > rows_in(shapes):
        return None
    if strays:
        return Typing(text, Kind.TEXT, doubt=listing(strays, shapes))

    text, texts = _in_known_spelling(text, shapes)
    either = [cell for cell in texts if re.match(_DAYS["either"], cell)]
    order, guess = hints.date_order, None
    if either and order is None:
        order, guess = _order(cells, text, either)
    is_iso = all(map(ISO.fullmatch, texts))
    sql = from_iso(text) if is_iso else _parsed(text, order or "dmy")
    if bad := cells.example(f"{text} is not null and {sql} is null"):
        how = f" in the order {order} (see `date_order`)" if either else ""
        return Typing(text, Kind.TEXT, doubt=f"{wording.quoted(bad)} is not a date{how}")
    if _are_local_midnights(texts) and not cells.example(
        f"not regexp_full_match({text}, '{_ZONED_MIDNIGHT}')"
    ):
        day = _day(_part(text, 1), order or "dmy")
        (offset,) = cells.summary(f"min(epoch_us({day}) - epoch_us({sql}))")
        return Typing(day, Kind.DATE, utc_offset=offset).presuming(guess)
    is_utc = all(map(_IN_UTC.fullmatch, texts))
    return Typing(sql, Kind.TIMESTAMP, is_zoned=is_utc).presuming(guess)


def _in_known_spelling(text: str, shapes: Sequence[Shape]) -> tuple[str, list[str]]:
    """The column's SQL with the rewritings that it needs, and its shapes' extremes after them."""
    respelled = [_respelled(cell) for shape in shapes for cell in (shape.least, shape.greatest)]
    for place in sorted({place for _, used in respelled for place in used}):
        pattern, replacement = _RESPELLINGS[place]
        text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'gi')"
    return text, [cell for cell, _ in respelled]


def _order(cells: Cells, text: str, either: Sequence[str]) -> tuple[str, Presumption | None]:
    """The order that makes dates of more values. Dots are never written month first."""
    day = _part(text, 1)
    if not any(re.match(r"\d+\D\d+\D\d{4}", cell) for cell in either):
        _refuse_year_first(cells, day)
    dmy, mdy = _day(day, "dmy"), _day(day, "mdy")
    day_first, month_first = cells.summary(f"count({dmy})", f"count({mdy})")
    order, first = ("dmy", "day") if day_first >= month_first else ("mdy", "month")
    if day_first != month_first:
        evidence = (
            f"{wording.counted(abs(day_first - month_first), 'date')} can be read no other way"
        )
    elif not (example := cells.example(f"{dmy} <> {mdy}")):
        return order, None
    elif all("." in cell[:3] for cell in either):
        evidence = "dates with dots are written so"
    else:
        raise cells.error(
            f"has dates such as {wording.quoted(example)}, and none shows whether the day or the "
            "month comes first. Set `date_order` to dmy or mdy."
        )
    return order, Presumption("date_order", f"the {first} first in column {cells.title}", evidence)


def _refuse_year_first(cells: Cells, day: str) -> None:
    """In 26/01/05, 26/01/12 and 26/01/19, the number that hardly changes may be the year."""
    first, month, last = (
        f"try_cast(regexp_extract({day}, '^(\\d+)\\D(\\d+)\\D(\\d+)$', {n}) as integer)"
        for n in (1, 2, 3)
    )
    ranges = (f"max({part}) - min({part})" for part in (first, month, last))
    least, firsts, months, lasts = cells.summary(f"min({first})", *ranges)
    if least > 12 and (firsts <= 3 < lasts or firsts == months == 0 < lasts):
        raise cells.error(
            f"has dates such as {wording.quoted(cells.example(f'{first} > 0'))}, which could "
            "begin with the year or with the day. Set `date_order` to ymd or dmy."
        )


def _part(text: str, group: int) -> str:
    return f"regexp_extract({text}, '{_MOMENT.pattern}', {group})"


def _day(text: str, order: str) -> str:
    spaced = f"regexp_replace({text}, '[-/., ]+', ' ', 'g')"
    others = _FORMATS["short ymd" if order == "ymd" else order] + _FORMATS["named"]
    return (
        f"cast(case when regexp_matches({text}, '^\\d{{4}}') "
        f"then try_strptime({spaced}, {_FORMATS['ymd']}) "
        f"else try_strptime({spaced}, {others}) end as date)"
    )


def _parsed(text: str, order: str) -> str:
    names = ["day", "hour", "minute", "second", "half", "shift", "zone"]
    hour = "coalesce(try_cast(p.hour as integer), 0)"
    hour = (
        f"case lower(p.half) when 'am' then {hour} % 12 when 'pm' then {hour} % 12 + 12 "
        f"else {hour} end"
    )
    iso = (
        f"{_day('p.day', order)} || ' ' || {hour} || ':' || coalesce(nullif(p.minute, ''), '00') "
        "|| coalesce(nullif(p.second, ''), ':00')"
    )
    # Text without a zone would be cast in the zone that an earlier row named.
    iso += " || coalesce(nullif(p.shift, ''), nullif(' ' || p.zone, ' '), '+00')"
    # The list only gives the parts a name, so that the pattern is matched once.
    parts = f"[regexp_extract({text}, '{_MOMENT.pattern}', {names})]"
    rewritten = f"list_transform({parts}, lambda p: {iso})[1]"
    return f"cast(try_cast({rewritten} as timestamptz) as timestamp)"
