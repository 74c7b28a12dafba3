"""Random expressions of every allowed operation, over a table of awkward values."""

import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

_ROWS = 12
_CELLS = {
    "n": (pa.int32(), [7, -7, 0, 1, 2, -1, 30, 2_000_000_000]),
    "id": (pa.int64(), [1234567890123456789, -5, 0, 12, 3]),
    "x": (pa.float64(), [2.5, -0.5, 0.0, 0.1, 1.5, -2.5, 19.99, 1e-5, 12345678.125, float("nan")]),
    "cost": (pa.decimal128(12, 2), [Decimal(text) for text in ("19.99", "-2.50", "0.00", "7.00")]),
    "flag": (pa.bool_(), [True, False]),
    "s": (
        pa.string(),
        ["it's", " a\\b ", "B", "a", "Éa", "İß", "ΟΔΟΣ", "50%", "", "日本語", "a_b"],
    ),
    "digits": (pa.string(), ["12", "-3", "2.5", "1e3", "007", "x1", "2026-03-08T02:30:00Z"]),
    "at": (
        pa.timestamp("us", "UTC"),
        [
            datetime(2026, 3, 8, 2, 30, tzinfo=UTC) + timedelta(days=days, seconds=seconds)
            for days, seconds in [
                (0, 0),
                (1, 77399.25),
                (238, 12600),
                (299, 0),
                (-36, 1),
                (-20600, 5),
            ]
        ],
    ),
    "clock": (pa.timestamp("us"), [datetime(2026, 3, 8, 2, 30), datetime(2024, 2, 29, 23, 59, 59)]),
    "day": (
        pa.date32(),
        [date(2026, 3, 8), date(1969, 12, 29), date(2027, 1, 1), date(2026, 1, 31)],
    ),
}
#: N is a number, I a small whole one, C a condition, S text and T a time. What follows the
#: semicolon is used only above the leaves.
_GRAMMAR = {
    "N": "n | x | cost | flag | 2 | 0 | -1.5 | 19.99 ; <I> | <N> + <N> | <N> - <N> | <N> * <I> "
    "| <N> / <N> | <N> % <N> | id % <I> | -<N> | abs(<N>) | sign(<N>) | floor(<N>) | ceil(<N>) "
    "| round(<N>) | round(<N>, 1) | sqrt(<N>) | cast(<N> as integer) | cast(<N> as decimal(9, 2)) "
    "| try_cast(<S> as double) | try_cast(<S> as integer) | coalesce(<N>, <N>) | nullif(<N>, <N>) "
    "| least(<N>, <N>) | greatest(<N>, <N>, <N>) | if(<C>, <N>, <N>) | <C> + 1 | <T> - <T> "
    "| case <I> when 1 then <N> when 2 then null end | extract(epoch from <T>)",
    "I": "1 | 2 | 0 | -2 | (n % 5) ; length(<S>) | hour(<T>) | minute(<T>) | day(<T>) | month(<T>) "
    "| week(<T>) | quarter(<T>) | extract(dow from <T>) | extract(isodow from <T>) | year(<T>)",
    "C": "flag | true ; <N> < <N> | <N> = <N> | <N> between <N> and <N> | <N> in (0, 2.5, 7) "
    "| <N> not in (<N>, 1) | <N> is distinct from <N> | <S> = <S> | <S> < <S> | <S> in ('a', 'B') "
    "| <S> like 'a%' | <S> not like '_\\_' | <S> ilike <S> | starts_with(<S>, <S>) "
    "| contains(<S>, <S>) | <T> <= <T> | <T> = <T> | <T> >= '2026-03-08 02:30' "
    "| <T> in ('2026-03-08', '2027-01-01') | <C> and <C> | <C> or <N> | not <C> | <C> = <C> "
    "| <C> is not true | <N> is null | <S> is null | coalesce(<C>, false) "
    "| id = 1234567890123456789",
    "S": "s | digits | 'a' | 'é%' | '' ; lower(<S>) | upper(<S>) | trim(<S>, 'a\\') | trim(<S>) "
    "| substring(<S>, <I>) | substring(<S>, <I>, <I>) | left(<S>, <I>) | right(<S>, <I>) "
    "| <S> || <S> | concat(<S>, <N>) | cast(<T> as text) | cast(<C> as text) | cast(id as text) "
    "| coalesce(<S>, <S>) | nullif(<S>, 'a') | greatest(<S>, <S>) | case when <C> then <S> end",
    "T": "at | clock | day | date '2026-03-09' ; date(<T>) | date(<T>) + 3 "
    "| <T> + interval 1 month | <T> - interval 2 week | <T> + interval 90 minute "
    "| <T> - interval 1 year "
    "| date_trunc('week', <T>) | date_trunc('quarter', <T>) | date_trunc('day', <T>) "
    "| date_trunc('hour', <T>) | date_trunc('minute', <T>) | coalesce(<T>, <T>) "
    "| least(<T>, <T>) | try_cast(digits as timestamp)",
}
#: Engines may differ in the last digit of these, so nothing is compared with their results.
_OUTERMOST = ["ln(<N>)", "log(<N>)", "exp(<N> % 50)", "pow(<N> % 9, <N> % 4)"]


def table(seed):
    rng, columns = random.Random(seed), {"row": list(range(_ROWS))}
    for name, (kind, cells) in _CELLS.items():
        repeated = ([*cells, None] * _ROWS)[:_ROWS]
        columns[name] = pa.array(rng.sample(repeated, _ROWS), kind)
    return pa.table(columns)


def expressions(seed, depth=2):
    """Each form of the grammar once, with random operands."""
    rng = random.Random(seed)
    forms = {
        kind: [part.strip().split(" | ") for part in text.split(" ; ")]
        for kind, text in _GRAMMAR.items()
    }

    def filled(form, depth):
        def operand(match):
            leaves, others = forms[match[1]]
            if not depth or rng.random() < 0.4:
                return f"({rng.choice(leaves)})"
            return f"({filled(rng.choice(others), depth - 1)})"

        return re.sub(r"<(\w)>", operand, form)

    tops = [form for _, others in forms.values() for form in others]
    return [filled(form, depth - 1) for form in [*tops, *_OUTERMOST]]
