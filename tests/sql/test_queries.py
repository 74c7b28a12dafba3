import subprocess
import sys

import pytest

import liftwise as lw
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.specs.spelling import without_password
from liftwise.sql.engines.user_queries import as_select


@pytest.mark.parametrize("dialect", ["postgres", "spark"])
@pytest.mark.parametrize(
    "text",
    [
        "users",
        "growth.users",
        "select * from users where day > date '2026-01-01' and not staff;",
        "with o as (select id, sum(x) as x from orders group by 1) "
        "select u.arm, coalesce(o.x, 0) as x from users u left join o using (id) -- all",
        "select a, row_number() over (partition by b order by c) from t union all select 1, 2",
    ],
)
def test_ordinary_queries_are_let_through(text, dialect):
    assert "select" in as_select(text, dialect, is_trusted=False).lower()


@pytest.mark.parametrize(
    "text",
    [
        "select 1; drop table users",
        "delete from users",
        "with gone as (delete from users returning *) select * from gone",
        "select * into copied from users",
        "select * from users for update",
        "select 1) t; commit; select (1",
        "users.csv.gz.bak",
    ],
)
def test_a_query_is_one_select_whoever_gives_it(text):
    with pytest.raises(lw.InputError, match="one SELECT"):
        as_select(text, "postgres", is_trusted=True)


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("postgres", "select pg_read_file('notes.txt')"),
        ("postgres", "select set_config('work_mem', '1MB', false)"),
        ("postgres", "select nextval('ids')"),
        ("postgres", "select ('notes.txt'::text).pg_read_file"),
        ("postgres", "select t.pg_read_file from lower('notes.txt') t"),
        ("postgres", "select t.pg_read_file from unnest(array['notes.txt']) t"),
        ("postgres", "select other.lower(name) from users"),
        ("spark", "csv.notes"),
        ("spark", "select * from text.`notes.txt`"),
        ("spark", "select reflect('java.lang.Math', 'random')"),
        ("spark", "select transform(a) using 'cat' as b from t"),
        ("spark", "select * from identifier('text.notes')"),
        ("spark", "select '${env:HOME}'"),
    ],
)
def test_a_query_from_a_plan_reads_only_tables(dialect, text):
    with pytest.raises(lw.InputError, match="cannot be used as a table"):
        as_select(text, dialect, is_trusted=False)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ana:secret@db:5432/shop", "postgresql://ana@db:5432/shop"),
        ("postgresql://ana:s@e/c?r=e#t@db/shop", None),
        ("postgresql://ana:sec?ret=x@db/shop", "postgresql://ana@db/shop"),
        (
            "postgresql://db:5432/shop?password=se@c;ret&user=ana",
            "postgresql://db:5432/shop?user=ana",
        ),
        ("postgresql://db?sslmode=require&sslpassword=secret", "postgresql://db?sslmode=require"),
        ("postgresql://db/shop?%70assword=secret", "postgresql://db/shop"),
        ("sc://spark:443/;token=secret;use_ssl=true", "sc://spark:443/;use_ssl=true"),
        ("sc://spark/;x-api-key=secret", "sc://spark/"),
        ("host=db password=secret", "URL"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    shown = shown or "postgresql://ana@db/shop"
    assert without_password(url) == shown
    assert repr(lw.table(url, "users")) == f"liftwise.table({shown!r}, 'users')"


def test_an_unknown_database_is_refused_without_being_quoted():
    with Session() as session:
        with pytest.raises(lw.InputError, match="postgresql://") as caught:
            session.open("users", DataSpec(db="mysql://ana:secret@db/shop"))
        assert "secret" not in str(caught.value)


def test_a_missing_extra_is_named():
    script = """
import sys
sys.modules.update(psycopg=None, pyspark=None, trino=None, clickhouse_connect=None)
import liftwise as lw
assert not {"numpy", "duckdb"} & set(sys.modules)
from liftwise.io.session import DataSpec, Session
for url in "postgresql://", "sc://", "trino://", "clickhouse://":
    try:
        Session().open(lw.table(url, "users"), DataSpec())
    except lw.InputError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    for extra in "postgres", "spark", "trino", "clickhouse":
        assert f".[{extra}]" in printed
