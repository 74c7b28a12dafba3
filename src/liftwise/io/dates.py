"""Dates and times as people and spreadsheets write them. A time without a zone is in UTC."""

import re
from collections.abc import Sequence

from liftwise import wording
from liftwise.io.cells import Cells, Shape, Typing, listing, misfits, rows_in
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
# Abbreviations such as CST and IST each name several zones, so they are left out.
_CLOCK = (
    r"(?:(?:T|,? +)(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m)?"
    r" ?(?:Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)? ?(?:UTC|([a-z]+/[a-z_/]+))?)?"
)
_MOMENT = re.compile(f"(?i)^({'|'.join(_DAYS.values())}){_CLOCK}$", re.ASCII)
_FORMATS = {
    "ymd": ["%Y %m %d"],
    "dmy": ["%d %m %y", "%d %m %Y"],
    "mdy": ["%m %d %y", "%m %d %Y"],
    "named": ["%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"],
}


def is_date(text: str) -> bool:
    return bool(_MOMENT.match(text))


def from_iso(sql: str) -> str:
    """ISO text as a time in UTC, or null. The quick cast ignores a zone, so it gets none."""
    plain = "____-__-_____:__:__"
    zoned = f"cast(try_cast({sql} as timestamptz) as timestamp)"
    return (
        f"case when {sql} like '{plain}' or {sql} like '____-__-__' or {sql} like '{plain}%Z' "
        f"then try_cast({sql} as timestamp) when {sql} like '{plain}%' then {zoned} end"
    )


def read_dates(
    cells: Cells, text: str, shapes: Sequence[Shape], order: str | None
) -> Typing | None:
    """Times; or text with a doubt, if only most values are dates; or None."""
    strays = misfits(shapes, is_date)
    if 2 * rows_in(strays) > rows_in(shapes):
        return None
    if strays:
        return Typing(text, Kind.TEXT, doubt=listing(strays, shapes))

    either = [shape.least for shape in shapes if re.match(_DAYS["either"], shape.least)]
    note = None
    if either and order is None:
        order = _order(cells, text, is_dotted=all("." in candidate[:3] for candidate in either))
        first = "day" if order == "dmy" else "month"
        note = f"Column {cells.title} was read with the {first} first."
    sql = _parsed(text, order or "dmy") if misfits(shapes, ISO.fullmatch) else from_iso(text)
    if bad := cells.example(f"{text} is not null and {sql} is null"):
        how = f" in the order {order} (see `date_order`)" if either else ""
        return Typing(text, Kind.TEXT, doubt=f"{wording.quoted(bad)} is not a date{how}")
    return Typing(sql, Kind.TIMESTAMP, note)


def _order(cells: Cells, text: str, *, is_dotted: bool) -> str:
    """The order that makes dates of more values. Dots are only ever written day first."""
    dmy, mdy = (_day(_part(text, 1), order) for order in ("dmy", "mdy"))
    day_first, month_first = cells.summary(f"count({dmy})", f"count({mdy})")
    if day_first == month_first and not is_dotted and (each := cells.example(f"{dmy} <> {mdy}")):
        raise cells.error(
            f"has dates such as {wording.quoted(each)}, and none shows whether the day or the "
            "month comes first. Set `date_order` to dmy or mdy."
        )
    return "dmy" if day_first >= month_first else "mdy"


def _part(text: str, group: int) -> str:
    return f"regexp_extract({text}, '{_MOMENT.pattern}', {group})"


def _day(text: str, order: str) -> str:
    spaced = f"regexp_replace({text}, '[-/., ]+', ' ', 'g')"
    others = _FORMATS[order] + _FORMATS["named"]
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
        "|| coalesce(nullif(p.second, ''), ':00') || p.shift || rtrim(' ' || p.zone)"
    )
    # The list only gives the parts a name, so that the pattern is matched once.
    parts = f"[regexp_extract({text}, '{_MOMENT.pattern}', {names})]"
    rewritten = f"list_transform({parts}, lambda p: {iso})[1]"
    return f"cast(try_cast({rewritten} as timestamptz) as timestamp)"
