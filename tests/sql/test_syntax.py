import pytest

from liftwise import InputError
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.expressions.metrics import parse_filter, parse_metrics
from tests.sql.expressions import FILTERS, TABLE, VALUES, check_filter, check_value


@pytest.fixture
def source():
    with Session() as session:
        yield session.open(TABLE, DataSpec())


@pytest.mark.parametrize("text", VALUES)
def test_values(source, text):
    check_value(source, text)


@pytest.mark.parametrize("text", FILTERS)
def test_filters(source, text):
    check_filter(source, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n; drop table users", "second statement"),
        ("n + (select max(n) from other)", "subquery"),
        ("n in (select 1)", "subquery"),
        ("n in other", "subquery"),
        ("exists (from 'other.csv')", "not among those allowed"),
        ("sum(n) over ()", "window"),
        ("n + length(read_text('notes.txt'))", "read_text is not"),
        ("n + length(getenv('HOME'))", "getenv is not"),
        ("name.read_text()", "one expression"),
        ("cast(name as regclass)", "cast|one expression"),
        ("at > day + interval '1'' or ''' day", "interval is a whole number"),
        ("date_trunc('x''y', at) = at", "part of a time|one expression"),
        ("sqrt(" * 40 + "n" + ")" * 40, "nested too deeply|neither"),
        ("n" + " + n" * 3000, "at most 10,000"),
    ],
    ids=lambda text: text[:30],
)
def test_only_an_expression_over_the_table_is_let_through(source, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_metrics([f"m={text}"], source)
    with pytest.raises(InputError, match=cause):
        parse_filter(text, source)
