"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence

from liftwise import wording
from liftwise.io.cells import Cells, Hints, Shape, Typing, listing, misfits, rows_in
from liftwise.results import Presumption
from liftwise.sql.table import Kind

#: As `Hints.mark`.
Mark = str | None

PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"0\d+")
_CODES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RON|CNY|RMB|HKD|SGD|TWD"
    "|KRW|RUB|UAH|TRY|ILS|AED|SAR|ZAR|NGN|IDR|MYR|PHP|THB|VND|ARS|CLP|COP"
)
_CURRENCY = (
    rf"(?:US|CA|AU|NZ|HK|MX|NT|SG|[ACRS])?\$(?: ?(?:US|CA)\b)?|(?:CN|JP)?[¥￥]|[€£₹₽₩₺₪₴₫฿₱₦]"
    rf"|{_CODES}|zł|Kč|Ft|lei|[kK]r\.?|Fr\.|Rs\.?|Rp|RM|руб\.?|грн\.?|円|元|원"
)
#: The zero of an accounting format, with or without its currency.
DASH = re.compile(rf"(?:(?:{_CURRENCY})\s*)?[-–—](?:\s*(?:{_CURRENCY}))?")
_DURATION = r"(-?\d+ days?,? \+?)?(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)"
ALL_THREE_DECIMALS = "its numbers all have three decimals, and nothing suggests a decimal comma"
#: A dash for zero would be commoner than this, and a rarer one can do little harm.
_RARE_DASH = 0.01
_GROUPING = " \u00a0\u202f\u2009'’"
_DRESSED = re.compile(
    rf"(?P<before>[-+−–(]?\s*({_CURRENCY})?\s*[-+−–(]?)\s*"
    rf"(?P<digits>[.,]?[0-9]([0-9.,{_GROUPING}]*[0-9])?([eE][-+]?[0-9]+)?)"
    rf"\s*(?P<after>\)?\s*(%|{_CURRENCY})?\s*[-)]?)"
)


def _digits(mark: str, other: str) -> re.Pattern[str]:
    # Indian grouping has pairs above the first thousand.
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}{_GROUPING}])(\d{{2,3}}(?P=gap))*\d{{3}}"
    return re.compile(rf"({grouped}|\d*)([{mark}]\d+)?([eE][-+]?\d+)?")


_DIGITS = {"point": _digits(".", ","), "comma": _digits(",", ".")}
# Which digit stands in a place says nothing of the marks, unless it is a zero.
_AS_ONES = str.maketrans("23456789", "1" * 8)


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
    shapes = set("\0".join(texts).translate(_AS_ONES).split("\0"))
    marked = (marks_of(shape.strip()) for shape in shapes if "," in shape or "." in shape)
    return {marks.pop() for marks in marked if len(marks) == 1}


def read_numbers(cells: Cells, text: str, shapes: Sequence[Shape], hints: Hints) -> Typing | None:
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
    mark, guess = _mark(cells, shapes, texts, hints)
    return _converted(text, texts, mark, cells.title).presuming(guess)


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


def _mark(
    cells: Cells, shapes: Sequence[Shape], texts: Sequence[str], hints: Hints
) -> tuple[str, Presumption | None]:
    if shown := marks_shown(texts):
        return shown.pop(), None
    # Each mark is now followed by three digits, as in 1.150 or 1,150.
    doubtful = [cell for cell in texts if re.search(r"\d[.,]\d", cell)]
    signs = {sign for cell in doubtful for sign in re.findall(r"\d([.,])\d", cell)}
    is_stored = signs == {"."} and hints.mark in ("stored", "either")
    if not doubtful or (is_stored and all(map(PLAIN.fullmatch, doubtful))):
        return "point", None
    if hints.decimal:
        return hints.decimal, None
    if settled := _weighed(shapes, doubtful[0], signs, hints.mark):
        return settled[0], presumed_mark(settled[0], cells.title, settled[1])
    raise cells.error(
        f"has numbers such as {wording.quoted(doubtful[0])}, whose mark could set off decimals or "
        "thousands. Set `decimal` to point or comma."
    )


def presumed_mark(mark: str, title: str, evidence: str) -> Presumption:
    return Presumption("decimal", f"a decimal {mark} in column {title}", evidence)


def _weighed(
    shapes: Sequence[Shape], example: str, signs: set[str], beside: Mark
) -> tuple[str, str] | None:
    """The decimal mark that the evidence points to, and the evidence."""
    beside = "comma" if beside == "either" else beside
    if_thousands = "comma" if signs == {"."} else "point"
    bare = [shape for shape in shapes if re.fullmatch(r"\D*0*[1-9]\d*\D*", shape.greatest)]
    if len(signs) == 1 and _crosses_a_thousand(shapes, bare):
        is_contradicted = beside in ("point", "comma") and beside != if_thousands
        evidence = f"{wording.quoted(example)} follows on from whole numbers below a thousand"
        return None if is_contradicted else (if_thousands, evidence)
    if beside in ("point", "comma"):
        return str(beside), "the file's other numbers have one"
    if signs == {","} and re.search(r"(?<!R)[$£¥￥₹₩]\s*[-(]?\d|\d\s*[円元원]", example):
        return "point", f"the currency of {wording.quoted(example)} is written with one"
    # A format with three decimals would give them to whole numbers too, and money has two.
    if signs == {"."} and beside and not bare and not re.search(_CURRENCY, example):
        return "point", ALL_THREE_DECIMALS
    return None


def _crosses_a_thousand(shapes: Sequence[Shape], bare: Sequence[Shape]) -> bool:
    """Whether whole numbers end in the hundreds, and those with a mark begin at 1.000."""
    lengths = [len(re.sub(r"\D", "", shape.greatest)) for shape in bare]
    hundreds = sum(shape.distinct for shape, n in zip(bare, lengths, strict=True) if n == 3)
    has_first = any(re.fullmatch(r"\D*\d[.,]\d{3}\D*", shape.least) for shape in shapes)
    return hundreds >= 3 and max(lengths) == 3 and has_first


def dashes_are_zero(
    cells: Cells, dashes: Sequence[Shape], numbers: Sequence[Shape], hints: Hints
) -> tuple[bool, Presumption | None]:
    """Whether a dash among numbers is the accountant's zero, or else stands for no value."""
    if hints.dash or hints.is_time:
        return hints.dash == "zero" and not hints.is_time, None
    has_zero = any(not re.search("[1-9a-z]", shape.least) for shape in numbers)
    is_padded = cells.example(f"regexp_matches({cells.sql}, '[-–—]  ')") is not None
    if any(len(dash.least) > 1 for dash in dashes) or (is_padded and not has_zero):
        meaning, evidence = "zero", "it is written as an accounting format writes zero"
    elif has_zero and not is_padded:
        meaning, evidence = "missing", "the column writes zero as 0"
    elif rows_in(dashes) < _RARE_DASH * rows_in(numbers):
        meaning, evidence = "missing", f"it is in only {wording.counted(rows_in(dashes), 'row')}"
    else:
        raise cells.error(
            f"has a dash in {wording.counted(rows_in(dashes), 'row')}, which could stand for zero "
            "or for no value. Set `dash` to zero or missing."
        )
    presumed = f"that a dash in column {cells.title} is {meaning}"
    return meaning == "zero", Presumption("dash", presumed, evidence)


def is_duration(text: str) -> bool:
    return bool(re.fullmatch(_DURATION, text, re.ASCII))


def seconds(sql: str) -> str:
    """Text such as 1:02:03 or "2 days 01:02:03" in seconds, and other text as null."""
    days, sign, hours, minutes, rest = (
        f"regexp_extract({sql}, '^{_DURATION}$', {group})" for group in range(1, 6)
    )
    clock = " + ".join(
        f"{length} * try_cast({part} as double)"
        for length, part in ((3600, hours), (60, minutes), (1, rest))
    )
    whole_days = f"coalesce(try_cast(split_part({days}, ' ', 1) as double), 0)"
    return f"(86400 * {whole_days} + case {sign} when '-' then -1 else 1 end * ({clock}))"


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
