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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cast(at as time) < '03:00'", "For the time of day"),
        ("lower(name) = 1", "text where a number is needed"),
        ("name = n", "must hold numbers"),
        ("at > n", "must hold numbers"),
        ("hour(n) = 1", "must hold dates or times"),
        ("at > '8/3/2026'", "is not a time, such as"),
        ("at > '2026-02-30'", "is not a time, such as"),
        ("n > '1,5'", "is not a number"),
        ("at - day > interval 1 hour", "can only be added to a time"),
        ("date(at) + n > at", "moved by an interval"),
        ("date_trunc('day', at, 'Asia/Tokyo') = day", "takes no zone"),
        ("date(at, 'Asia/Tokyo') = day", "more than it takes"),
        ("n between symmetric 1 and 0", "more than it takes"),
        ("x" + " % x" * 30 + " > 0", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_engines_would_read_differently_is_refused(source, text, cause):
    with pytest.raises(InputError, match=cause):
        check_filter(source, text)


def test_a_long_chain_is_not_too_deep(source):
    (metric,) = parse_metrics(["m=" + " + ".join(["n"] * 400)], source)
    assert metric.columns == ["n"]
