"""What each operation in a user's expression means, as SQL on which the engines agree.

A result that does not exist, such as the logarithm of zero, is null.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from liftwise.sql.expressions import texts, times
from liftwise.sql.expressions.values import (
    NULL,
    NUMBERS,
    SQL,
    TIMES,
    Interval,
    Number,
    Quoted,
    Value,
    of_one_kind,
)
from liftwise.sql.table import Kind

_TRUE, _FALSE = Value("true", Kind.BOOLEAN), Value("false", Kind.BOOLEAN)
_SIGNS = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


def applied(name: str, setting: str, operands: list[Value]) -> Value:
    """`setting` is the text of a constant, or the type or unit that an operation works in."""
    if name in _WITH_SETTING:
        return _WITH_SETTING[name](setting, *operands)
    return _PLAIN[name](*operands)


def _double(sql: str) -> Value:
    return Value(sql, Kind.FLOAT)


def _truth(sql: str) -> Value:
    return Value(f"({sql})", Kind.BOOLEAN)


def _add(*values: Value) -> Value:
    if not any(value.kind in TIMES or isinstance(value, Interval) for value in values):
        return _double(f"({' + '.join(value.number() for value in values)})")
    time, *steps = sorted(values, key=lambda value: isinstance(value, Interval | Number))
    for step in steps:
        time = times.moved(time, step, 1)
    return time


def _subtract(left: Value, right: Value) -> Value:
    if left.kind in TIMES and (right.kind in TIMES or isinstance(right, Quoted)):
        return times.between(left, right)
    if left.kind in TIMES or isinstance(right, Interval):
        return times.moved(left, right, -1)
    return _double(f"({left.number()} - {right.number()})")


def _negated(value: Value) -> Value:
    if isinstance(value, Interval):
        return replace(value, amount=-value.amount)
    if isinstance(value, Number) and value.value >= 0:
        return Number.of(f"-{value.sql}")
    return _double(f"(-{value.number()})")


def _remainder(dividend: Value, divisor: Value) -> Value:
    """With the sign of the dividend."""
    if dividend.kind is divisor.kind is Kind.INTEGER:
        return Value(f"({dividend.exact()} % nullif({divisor.exact()}, 0))", Kind.INTEGER)
    x, y = dividend.number(), f"abs({divisor.number()})"
    return _double(f"({x} - sign({x}) * {y} * floor({SQL.divide(f'abs({x})', y)}))")


def _rounded(decimals: str, value: Value) -> Value:
    scale = SQL.constant(10 ** abs(int(decimals)))
    up, down = "*/" if int(decimals) >= 0 else "/*"
    return _double(f"({SQL.rounded(f'({value.number()} {up} {scale})')} {down} {scale})")


def _ln(value: Value) -> Value:
    return _double(f"case when {value.number()} > 0 then ln({value.number()}) end")


def _log(*values: Value) -> Value:
    base, value = values if len(values) == 2 else (Number.of("10"), *values)
    return _double(SQL.divide(_ln(value).sql, _ln(base).sql))


def _exp(value: Value) -> Value:
    """Some engines raise where the result is too small or too large for a double."""
    x, endless = value.number(), SQL.double("'Infinity'")
    return _double(f"case when {x} < -700 then 0 when {x} > 700 then {endless} else exp({x}) end")


def _sqrt(value: Value) -> Value:
    return _double(f"case when {value.number()} >= 0 then sqrt({value.number()}) end")


def _power(base: Value, exponent: Value) -> Value:
    x, y = base.number(), exponent.number()
    defined = f"{x} > 0 or ({x} = 0 and {y} >= 0) or ({x} < 0 and {y} = floor({y}))"
    return _double(f"case when {defined} then power({x}, {y}) end")


def _comparable(*values: Value) -> list[str]:
    if _TRUE in values or _FALSE in values:
        return [value.condition() for value in values]
    kind, alike = of_one_kind(values)
    return [value.exact() if kind in NUMBERS else value.read_as(kind) for value in alike]


def _compared(sign: str, left: Value, right: Value) -> Value:
    first, second = _comparable(left, right)
    if sign[0] in "<>" and sign != "<>" and left.kind is right.kind is Kind.TEXT:
        first = SQL.text(first)  # which a server orders by its code points
    return _truth(f"{first} {sign} {second}")


def _is_same(left: Value, right: Value) -> Value:
    both_null = _all("and", _is_null(left), _is_null(right))
    return _truth(f"coalesce({_compared('=', left, right).sql}, {both_null.sql})")


def _is_null(value: Value) -> Value:
    return _truth(f"{value.sql if value.kind else value.number()} is null")


def _is_among(value: Value, *choices: Value) -> Value:
    if not all(isinstance(choice, Number | Quoted) for choice in choices):
        return _all("or", *(_compared("=", value, choice) for choice in choices))
    subject, *listed = _comparable(value, *choices)
    return _truth(f"{subject} in ({', '.join(listed)})")


def _all(word: str, *values: Value) -> Value:
    return _truth(f" {word} ".join(value.condition() for value in values))


def _not(value: Value) -> Value:
    return _truth(f"not {value.condition()}")


def _one_of(values: tuple[Value, ...], write: Callable[[list[str]], str]) -> Value:
    if not any(value.kind or isinstance(value, Interval) for value in values):
        return NULL
    kind, alike = of_one_kind(values)
    sql = write([value.read_as(kind) for value in alike])
    return Value(sql, kind, is_single=all(value.is_single for value in alike))


def _chosen(function: str, *values: Value) -> Value:
    if function != "coalesce" and any(value.kind is Kind.BOOLEAN for value in values):
        values = tuple(Value(value.number(), Kind.FLOAT) for value in values)
    if len(values) == 1:
        return values[0]
    return _one_of(values, lambda sqls: f"{function}({', '.join(sqls)})")


def _case(*values: Value) -> Value:
    """Each condition and its result, then the result otherwise."""
    tests = [test.condition() for test in values[:-1:2]]

    def write(results: list[str]) -> str:
        branches = (f"when {test} then {sql}" for test, sql in zip(tests, results, strict=False))
        return f"case {' '.join(branches)} else {results[-1]} end"

    return _one_of((*values[1::2], values[-1]), write)


def _cast(kind: str, value: Value, *, is_strict: bool = True) -> Value:
    """`kind` is integer, double, text, boolean, date, timestamp, or a number of decimals."""
    if kind in ("date", "timestamp"):
        return (times.as_date if kind == "date" else times.as_time)(value, is_strict=is_strict)
    if kind == "text":
        return Value(value.text(), Kind.TEXT)
    if kind == "boolean":
        return Value(value.condition(), Kind.BOOLEAN)
    if value.kind is Kind.TEXT:
        read = texts.as_integer if kind == "integer" else texts.as_number
        value = read(value, is_strict=is_strict)
    if kind == "integer":
        return Value(value.integer(), Kind.INTEGER)
    return _double(value.number()) if kind == "double" else _rounded(kind, value)


def _of_double(function: str, value: Value) -> Value:
    return _double(SQL.double(f"{function}({value.number()})"))


_PLAIN: dict[str, Callable[..., Value]] = {
    "null": lambda: NULL,
    "add": _add,
    "sub": _subtract,
    "mul": lambda *values: _double(f"({' * '.join(value.number() for value in values)})"),
    "div": lambda top, bottom: _double(SQL.divide(top.number(), bottom.number())),
    "mod": _remainder,
    "neg": _negated,
    **{name: partial(_of_double, name) for name in ("abs", "sign", "floor", "ceil")},
    "ln": _ln,
    "log": _log,
    "exp": _exp,
    "sqrt": _sqrt,
    "pow": _power,
    **{name: partial(_compared, sign) for name, sign in _SIGNS.items()},
    "nullsafeeq": _is_same,
    "nullsafeneq": lambda *values: _not(_is_same(*values)),
    "in": _is_among,
    "between": lambda x, low, high: _all("and", _compared(">=", x, low), _compared("<=", x, high)),
    "is": lambda value, truth: _is_same(value, truth) if truth.kind else _is_null(value),
    "and": partial(_all, "and"),
    "or": partial(_all, "or"),
    "not": _not,
    "case": _case,
    **{name: partial(_chosen, name) for name in ("coalesce", "least", "greatest")},
    "nullif": lambda value, blank: _case(_compared("=", value, blank), NULL, value),
    "date": times.as_date,
    "seconds between": times.seconds_between,
    **texts.OPERATIONS,
}
_WITH_SETTING: dict[str, Callable[..., Value]] = {
    "number": Number.of,
    "quoted": Quoted.of,
    "boolean": lambda truth: Value(truth, Kind.BOOLEAN),
    "interval": lambda text: Interval("", None, int(text.split()[0]), text.split()[1]),
    "round": _rounded,
    "cast": _cast,
    "trycast": partial(_cast, is_strict=False),
    "extract": times.extracted,
    "date_trunc": times.truncated,
}
