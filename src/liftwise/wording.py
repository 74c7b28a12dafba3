"""How numbers and names are written in sentences and tables."""

import difflib
import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

MISSING = "n/a"
_LONGEST_NAME = 60


def quoted(name: object) -> str:
    text = str(name)
    return f'"{text}"' if len(text) <= _LONGEST_NAME else f'"{text[:_LONGEST_NAME]}..."'


def setting(option: str, value: object) -> str:
    """An option with a value, as Python spells it. The command line respells it as its own."""
    return f"`{option}={value!r}`"


def joined(items: Sequence[str], word: str = "and") -> str:
    """Join as prose does: a, b and c."""
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def examples(names: Iterable[object], most: int = 3) -> str:
    """The first few names, quoted, and how many more there are."""
    items = list(names)
    shown = [quoted(name) for name in items[:most]]
    return joined(shown + ([f"{len(items) - most:,} more"] if len(items) > most else []))


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choices to a mistyped name, or else lists them."""
    by_folded = {folded(choice): choice for choice in choices}
    close = difflib.get_close_matches(folded(name), by_folded, n=3)
    if close:
        return f"Did you mean {joined([quoted(by_folded[match]) for match in close], 'or')}?"
    return f"The choices are {examples(by_folded.values(), most=12)}."


@lru_cache(maxsize=8192)
def folded(name: str) -> str:
    """A name without the case, spacing and letter width that people type differently."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def number(value: float | None, *, signed: bool = False, digits: int = 4) -> str:
    """A value to a few significant digits, without an exponent at everyday sizes."""
    if value is None or math.isnan(value):
        return MISSING
    sign = "+" if signed else ""
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:{sign}.{digits - 1}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:{sign},.{decimals}f}"


def percent(share: float | None, *, signed: bool = False) -> str:
    if share is None or math.isnan(share):
        return MISSING
    size = abs(100 * share)
    if 0 < size < 0.1 or size >= 1e6:
        return number(100 * share, signed=signed, digits=2) + "%"
    decimals = 0 if size >= 1000 or size == 0 else 2 if size < 1 else 1
    return f"{100 * share + 0.0:{'+' if signed and size else ''},.{decimals}f}%"


def chance(share: float) -> str:
    """No test makes anything certain."""
    return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


def total(value: float | None) -> str:
    """A change in a large total, without digits that would pass for precision."""
    return number(value and float(f"{value:.3g}"), signed=True, digits=3)


def level(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def amount(value: float | None, *, rate: bool, signed: bool = False) -> str:
    """A metric's value, or with `signed` a change in it. Rates read as percent and points."""
    if value is None or not rate:
        return number(value, signed=signed, digits=3 if signed else 4)
    if signed:
        return number(100 * value, signed=True, digits=3) + " pts"
    return number(100 * value) + "%"


def span(ends: Sequence[float] | None, *, rate: bool = False) -> str:
    """An interval for an absolute effect."""
    if ends is None:
        return MISSING
    if not all(map(math.isfinite, ends)):
        return "unbounded"
    low, high = (number(end * (100 if rate else 1), signed=True, digits=3) for end in ends)
    return f"{low} to {high}{' pts' if rate else ''}"


def lifts(pieces: Sequence[Sequence[float]] | None) -> str:
    """A confidence set for the lift, with unbounded ends in words."""
    return ", or ".join(_lift_piece(*piece) for piece in pieces) if pieces else MISSING


def _lift_piece(low: float, high: float) -> str:
    if math.isinf(low) and math.isinf(high):
        return "any size"
    if math.isinf(high):
        return f"{percent(low, signed=True)} or more"
    if math.isinf(low):
        return f"{percent(high, signed=True)} or less"
    return f"{percent(low, signed=True)} to {percent(high, signed=True)}"


def p_value(p: float | None) -> str:
    if p is None or math.isnan(p):
        return MISSING
    return "<0.0001" if p < 1e-4 else f"{p:.4f}" if p < 0.01 else f"{p:.3f}"


def p_equals(p: float | None) -> str:
    """A p-value inside a sentence: p = 0.03, or p < 0.0001."""
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode() if unicodedata.category(char)[0] == "C" else char
        for char in text
    )


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
