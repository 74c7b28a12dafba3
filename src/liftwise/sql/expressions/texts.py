"""Operations on text, and casts from it, spelled so that every engine gives the same value."""

from collections.abc import Callable
from functools import partial

from liftwise.sql.dialect import PADDING
from liftwise.sql.expressions.values import NUMBER, SQL, NotPortableError, Number, Quoted, Value
from liftwise.sql.table import Kind

_TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?)?"


def _text(sql: str) -> Value:
    return Value(sql, Kind.TEXT)


def _lower(value: Value) -> Value:
    """Some engines give İ two letters, and a Σ that ends a word another letter."""
    return _text(f"lower(replace(replace({value.text()}, 'İ', 'i'), 'Σ', 'σ'))")


def _upper(value: Value) -> Value:
    return _text(f"upper(replace({value.text()}, 'ß', 'SS'))")


def _trim(value: Value, letters: Value | None = None, *, ends: str) -> Value:
    if not isinstance(letters := letters or Quoted.of(PADDING), Quoted):
        raise NotPortableError("what is trimmed must be given in quotes")
    written, sql = letters.written, value.text()
    listed = "".join(f"\\{letter}" if letter in "\\[]^-&" else letter for letter in written)
    patterns = {"leading": [f"^[{listed}]+"], "trailing": [f"[{listed}]+$"]}
    for pattern in patterns.get(ends, [*patterns["leading"], *patterns["trailing"]]):
        sql = f"regexp_replace({sql}, {SQL.string(pattern)}, '')" if written else sql
    return _text(sql)


def _cut(text: str, start: str, stop: str) -> Value:
    """The letters from one place, counting from 1, to before another. Both may be out of range."""
    first = f"case when {start} < 1 then 1 else {start} end"
    count = f"case when {stop} < {first} then 0 else {stop} - {first} end"
    return _text(f"substring({text}, cast({first} as integer), cast({count} as integer))")


def _is_count(value: Value | None, least: int) -> bool:
    return isinstance(value, Number) and value.kind is Kind.INTEGER and least <= value.value < 1e9


def _substring(value: Value, start: Value, count: Value | None = None) -> Value:
    """A start below zero counts from the end."""
    text, place = value.text(), start.integer()
    if count and _is_count(start, 1) and _is_count(count, 0):
        return _text(f"substring({text}, {place}, {count.sql})")
    first = f"({place} + case when {place} < 0 then length({text}) + 1 else 0 end)"
    return _cut(text, first, f"({first} + {count.integer()})" if count else f"(length({text}) + 1)")


def _left(value: Value, count: Value) -> Value:
    """A count below zero is that of the letters to leave out."""
    text, n = value.text(), count.integer()
    if _is_count(count, 0):
        return _text(f"substring({text}, 1, {n})")
    return _cut(text, "1", f"({n} + 1 + case when {n} < 0 then length({text}) else 0 end)")


def _right(value: Value, count: Value) -> Value:
    text, n = value.text(), count.integer()
    start = f"(1 - {n} + case when {n} < 0 then 0 else length({text}) end)"
    return _cut(text, start, f"(length({text}) + 1)")


def _concat(*values: Value) -> Value:
    """Unlike ||, it passes over nulls."""
    return _joined(*(_text(f"coalesce({value.text()}, '')") for value in values))


def _joined(*values: Value) -> Value:
    return _text(f"({' || '.join(value.text() for value in values)})")


def _like(value: Value, pattern: Value) -> Value:
    return Value(f"({value.text()} like {pattern.text()})", Kind.BOOLEAN)


def _ilike(value: Value, pattern: Value) -> Value:
    return _like(_lower(value), _lower(pattern))


def _length(value: Value) -> Value:
    return Value(f"cast(length({value.text()}) as bigint)", Kind.INTEGER)


def _found(test: str) -> Callable[..., Value]:
    return lambda value, part: Value(
        f"(strpos({value.text()}, {part.text()}) {test})", Kind.BOOLEAN
    )


OPERATIONS: dict[str, Callable[..., Value]] = {
    "lower": _lower,
    "upper": _upper,
    "trim": partial(_trim, ends="both"),
    "trim leading": partial(_trim, ends="leading"),
    "trim trailing": partial(_trim, ends="trailing"),
    "length": _length,
    "substring": _substring,
    "left": _left,
    "right": _right,
    "concat": _concat,
    "dpipe": _joined,
    "like": _like,
    "ilike": _ilike,
    "startswith": _found("= 1"),
    "contains": _found("> 0"),
}


def as_number(value: Value, *, is_strict: bool) -> Value:
    text = f"trim({value.sql})"
    number = SQL.double(_matching(text, NUMBER))
    return Value(_or_error(number, text, NUMBER, "a number") if is_strict else number, Kind.FLOAT)


def as_integer(value: Value, *, is_strict: bool) -> Value:
    """Long ids keep their last digits."""
    whole = f"cast({_matching(f'trim({value.sql})', '-?[0-9]{1,18}|[1-8][0-9]{18}')} as bigint)"
    rounded = as_number(value, is_strict=is_strict).integer()
    return Value(f"coalesce({whole}, {rounded})", Kind.INTEGER)


def as_time(value: Value, *, is_strict: bool) -> Value:
    """Only from the ISO form in UTC, as some engines would drop any other zone in silence."""
    text = f"replace(regexp_replace({value.sql}, ' ?(Z|UTC|[+]00(:?00)?)$', ''), 'T', ' ')"
    padding = f"substring('0000-00-00 00:00:00', cast(length({text}) + 1 as integer), 19)"
    time = SQL.timestamp(f"substring({_matching(text, _TIME)} || {padding}, 1, 26)")
    what = "a time in UTC, such as 2026-03-02 14:30"
    return Value(_or_error(time, text, _TIME, what) if is_strict else time, Kind.TIMESTAMP)


def _matching(text: str, pattern: str) -> str:
    return f"case when regexp_matches({text}, '^({pattern})$') then {text} end"


def _or_error(sql: str, text: str, pattern: str, what: str) -> str:
    fault = f"case when not regexp_matches({text}, '^({pattern})$') then {text} end"
    message = SQL.string(f" is not {what}. With try_cast it would count as missing")
    return f"case when error({fault} || {message}) is null then {sql} end"
