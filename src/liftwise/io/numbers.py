"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence

from liftwise import wording
from liftwise.io.cells import Cells, Shape, Typing, listing, misfits, rows_in
from liftwise.sql.table import Kind

#: How to read 1.234 and 1,234 in a column that does not settle them: "point" or "comma" is the
#: decimal mark; "either" takes both for one; "plain" asks only about 1,234; None asks about both.
Mark = str | None

PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"0\d+")
_CURRENCY = (
    r"(?:US|[ACR])?\$|[€£¥￥₹₽₩₺₪₴₫฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|CNY|RUB"
    r"|zł|Kč|kr\.?|руб\.?|円"
)
_GROUPING = " \u00a0\u202f\u2009'’"
_DRESSED = re.compile(
    rf"(?P<before>[-+−–(]?\s*({_CURRENCY})?\s*[-+−–(]?)\s*"
    rf"(?P<digits>[.,]?[0-9]([0-9.,{_GROUPING}]*[0-9])?([eE][-+]?[0-9]+)?)"
    rf"\s*(?P<after>\)?\s*(%|{_CURRENCY})?\s*[-)]?)"
)


def _digits(mark: str, other: str) -> re.Pattern[str]:
    # Indian grouping has pairs above the first thousand.
    grouped = rf"[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{2,3}})*[{other}{_GROUPING}]\d{{3}}"
    return re.compile(rf"({grouped}|\d*)([{mark}]\d+)?([eE][-+]?\d+)?")


_DIGITS = {"point": _digits(".", ","), "comma": _digits(",", ".")}


def marks_of(text: str) -> set[str]:
    """The decimal marks with which the text is a number."""
    found = _DRESSED.fullmatch(text)
    if not found:
        return {"point"} if PLAIN.fullmatch(text) else set()
    signs = re.sub(r"[^-+−–()]", "", found["before"] + found["after"])
    if signs != "()" and (len(signs) > 1 or signs in ("(", ")")):
        return set()
    return {mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(found["digits"])}


def marks_shown(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some of the texts leave no doubt about."""
    marked = (marks_of(text.strip()) for text in set(texts) if "," in text or "." in text)
    return {marks.pop() for marks in marked if len(marks) == 1}


def read_numbers(cells: Cells, text: str, shapes: Sequence[Shape], presumed: Mark) -> Typing | None:
    """Numbers; or text with a doubt, if only most values are numbers; or None."""
    strays = misfits(shapes, marks_of)
    if 2 * rows_in(strays) > rows_in(shapes):
        return None
    if strays:
        # Counts with a top class, such as 0, 1, 2 and 3+, are categories.
        variety = sum(shape.distinct for shape in shapes) - sum(stray.distinct for stray in strays)
        is_mostly_numbers = variety > 12 or 20 * rows_in(strays) <= rows_in(shapes)
        return Typing(
            text, Kind.TEXT, doubt=listing(strays, shapes), is_mostly_numbers=is_mostly_numbers
        )

    texts = [cell for shape in shapes for cell in (shape.least, shape.greatest)]
    if code := next(filter(_CODE.fullmatch, texts), None):
        doubt = f"it holds codes with leading zeros, such as {wording.quoted(code)}"
        return Typing(text, Kind.TEXT, doubt=doubt)
    if mixture := _inconsistency(texts):
        return Typing(text, Kind.TEXT, doubt=mixture, is_mostly_numbers=True)
    return _converted(text, texts, _mark(cells, texts, presumed), cells.title)


def _inconsistency(texts: Sequence[str]) -> str | None:
    written = {
        "decimal marks": {min(marks): cell for cell in texts if len(marks := marks_of(cell)) == 1},
        "currencies": {sign[0]: cell for cell in texts if (sign := re.search(_CURRENCY, cell))},
        "percentages and plain numbers": {
            str("%" in cell): cell for cell in texts if re.search("[1-9]", cell)
        },
    }
    for what, examples in written.items():
        if len(examples) > 1:
            return f"it mixes {what}, as in {wording.examples(examples.values())}"
    return None


def _mark(cells: Cells, texts: Sequence[str], presumed: Mark) -> str:
    if shown := marks_shown(texts):
        return shown.pop()
    doubtful = next((cell for cell in texts if re.search(r"[.,]\d", cell)), None)
    if doubtful is None:
        return "point"
    if presumed in ("point", "comma"):
        return presumed
    if presumed and not any("," in cell for cell in texts):
        return "point"
    if presumed == "either" and not any("." in cell for cell in texts):
        return "comma"
    raise cells.error(
        f"has numbers such as {wording.quoted(doubtful)}, whose mark could set off decimals or "
        "thousands. Set `decimal` to point or comma."
    )


def _converted(sql: str, texts: Sequence[str], mark: str, title: str) -> Typing:
    longest = max(len(cell.lstrip("+-")) for cell in texts)
    if longest <= 38 and all(re.fullmatch(r"[-+]?\d+", cell) for cell in texts):
        return Typing(f"cast({sql} as {'bigint' if longest <= 18 else 'hugeint'})", Kind.INTEGER)
    if mark == "point" and all(map(PLAIN.fullmatch, texts)):
        return Typing(f"cast({sql} as double)", Kind.FLOAT)

    bare, notes = sql, []
    if any(re.search(r"[^-+0-9.,eE]|-$", cell) for cell in texts):
        dress = f"{_CURRENCY}|[\\s\\pZ''’%)]"
        bare = f"translate(regexp_replace({sql}, '{dress}', '', 'g'), '−–(', '---')"
        bare = rf"regexp_replace({bare}, '^(.*)-$', '-\1')"
    if mark == "comma":
        bare = f"replace(replace({bare}, '.', ''), ',', '.')"
        notes.append("a decimal comma")
    else:
        bare = f"replace({bare}, ',', '')"
    if any("%" in cell for cell in texts):
        notes.append("percentages as fractions (5% is 0.05)")
        # Moving the exponent gives the double nearest to the fraction; dividing may not.
        number = f"coalesce(try_cast({bare} || 'e-2' as double), cast({bare} as double) / 100)"
    else:
        number = f"cast({bare} as double)"
    note = f"Column {title} was read with {wording.joined(notes)}." if notes else None
    return Typing(number, Kind.FLOAT, note)
