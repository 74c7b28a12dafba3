"""An expression has the same value in every engine, or is refused in all."""

import os

import pytest

import liftwise as lw
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.expressions.syntax import parse_value
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind
from tests.engines import generated
from tests.engines.conftest import ENGINES
from tests.sql.expressions import FILTERS, TABLE, VALUES

pytestmark = [
    pytest.mark.engines,
    pytest.mark.parametrize("put", [*ENGINES, "bigquery"], indirect=True, scope="session"),
]

SEEDS = range(int(os.environ.get("EXPRESSION_SEEDS", 2)))
IN_A_QUERY = 20


def evaluated(data, texts):
    """Each expression's values, in the order of the rows. Times are given as microseconds."""
    with Session() as session:
        source = session.open(data, DataSpec())
        formulas = {text: parse_value(text, source, "test") for text in texts}
        table = source.load(Selection(["row"]).computing(list(formulas.items())))
        columns = []
        for formula in formulas.values():
            column = formula.column(table)
            sql = table.dialect.microseconds(column.sql) if column.holds_times else column.sql
            columns.append(f"cast({sql} as integer)" if column.kind is Kind.BOOLEAN else sql)
        values = []
        for start in range(0, len(columns), IN_A_QUERY):
            listed = ", ".join([table.numeric("row"), *columns[start : start + IN_A_QUERY]])
            rows = sorted(table.engine.rows(f"select {listed} from {table.sql} t"))
            values += [list(cells) for cells in zip(*rows, strict=True)][1:]
        return dict(zip(formulas, values, strict=True))


def assert_same(found, expected):
    differing = [
        f"{text}: {value!r}, and not {wanted!r}"
        for text, values in expected.items()
        for value, wanted in zip(found[text], values, strict=True)
        if value != (pytest.approx(wanted, rel=1e-11) if type(wanted) is float else wanted)
    ]
    assert not differing, "\n".join(differing[:12])


def test_values_that_were_worked_out_by_hand(put, request):
    has_singles = "bigquery" not in request.node.name
    filters = {text: rows for text, rows in FILTERS.items() if has_singles or "price" not in text}
    expected = {
        f"({text}) is true": [int(row in rows) for row in (1, 2, 3)]
        for text, rows in filters.items()
    }
    expected |= {text: values for text, values in VALUES.items() if "`" not in text}
    assert_same(evaluated(put(TABLE), expected), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_expressions(put, seed):
    table, texts = generated.table(seed), generated.expressions(seed)
    assert_same(evaluated(put(table), texts), evaluated(table, texts))


def test_a_column_may_have_any_name(put):
    name = 'order `by"; x'
    with Session() as session:
        table = session.open(put(TABLE), DataSpec()).load(Selection([name]))
        assert table.engine.rows(f"select sum({table.number(name)}) from {table.sql} t") == [(6,)]


def test_text_that_cannot_be_cast_is_an_error(put):
    stored = put(TABLE)
    for text in "cast(name as double)", "hour(date(at) || ' 05:30+02')":
        for data in TABLE, stored:
            with pytest.raises(lw.InputError, match="try_cast"):
                evaluated(data, [text])
    guarded = "case when digits = '12' then cast(digits as double) else length(name) end"
    assert evaluated(stored, [guarded])[guarded] == [12, 3, 11]
