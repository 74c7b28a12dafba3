"""What a query that is given as a table may do on PostgreSQL."""

import subprocess
import sys
import time

import pytest

import liftwise as lw

pytestmark = pytest.mark.engines

OPTIONS = {"arm": "arm", "control": "a", "metrics": ["y"]}
SETUP = """
create table people as
    select n as id, case n % 2 when 0 then 'a' else 'b' end as arm, n as y, n as count, n as mode
    from generate_series(1, 2000) n;
create function secret(people) returns int language sql as 'select 7';
create function "Any"(anyelement, int default 1) returns int language sql as 'select 7';
create function doubled(int) returns int language plpgsql as 'begin return 2 * $1; end';
create function coin() returns boolean language plpgsql as 'begin return random() < 0.5; end';
create view sampled as select * from people where random() < 0.5;
"""


@pytest.fixture(scope="module")
def server(postgres):
    import psycopg

    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(SETUP)
        yield connection


def test_a_plan_runs_on_the_server_that_its_user_names(postgres, server, tmp_path):
    query = "select p.arm, p.y + p.count - p.mode as y from people p"
    lw.ab(query, db=postgres.url, **OPTIONS).save_plan(plan := tmp_path / "plan.toml")
    assert lw.run(plan, db=postgres.url).effects[0].estimate == pytest.approx(-1)


@pytest.mark.parametrize("name", ["p.secret", "P.SECRET", 'p."Any"', "p.pg_column_size"])
def test_a_function_cannot_pass_for_a_column(name, postgres, server):
    with pytest.raises(lw.InputError, match="can call the server's function"):
        lw.ab(f"select arm, {name} as y from people p", db=postgres.url, **OPTIONS)


@pytest.mark.parametrize(
    "query",
    [
        "sampled",
        "select * from people tablesample bernoulli (50)",
        "select * from people where random() < 0.99999",
        "select * from people order by random() limit 500",
        "select * from people order by gen_random_uuid() limit 500",
        "select * from people where coin()",
    ],
)
def test_rows_that_change_between_readings_are_refused(query, postgres, server):
    with pytest.raises(lw.InputError, match="change each time they are read"):
        lw.ab(lw.table(postgres.url, query), **OPTIONS)


@pytest.mark.parametrize(
    "query",
    [
        "select * from people tablesample bernoulli (50) repeatable (1)",
        "select * from people where md5(cast(id as text)) < '2'",
        "select arm, doubled(y) as y from people where arm <> 'random()'",
        "select * from people limit 501",
    ],
)
def test_rows_that_stay_the_same_are_read(query, postgres, server):
    means = dict(server.execute(f"select arm, avg(y)::float from ({query}) t group by 1"))
    effect = lw.ab(lw.table(postgres.url, query), **OPTIONS).effects[0]
    assert effect.estimate == pytest.approx(means["b"] - means["a"])


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_query_ends_with_liftwise(end, postgres, server):
    endless = "select a.arm, sum(b.y + c.y + d.y) y from people a, people b, people c, people d"
    arguments = [f"{endless} group by 1", "--db", postgres.url, "--arm", "arm", "--metric", "y"]
    running = (
        "select count(*) from pg_stat_activity where application_name = 'liftwise' "
        "and state = 'active' and query_start < now() - interval '0.3 s'"
    )

    def becomes(is_running):
        for _ in range(600):
            if bool(server.execute(running).fetchone()[0]) == is_running:
                return True
            time.sleep(0.05)
        return False

    with subprocess.Popen([sys.executable, "-m", "liftwise", "ab", *arguments]) as child:
        has_begun = becomes(True)
        getattr(child, end)()
    assert has_begun
    assert becomes(False)


def effect_of(url, rows, **options):
    return lw.ab(lw.table(url, rows), **OPTIONS, **options).effects[0]


def test_a_view_keeps_the_connections_time_zone(postgres, server):
    """The server is in New York, where the first five hours of a day in UTC are yesterday."""
    server.execute(
        "create view second_of_march as select * from (select *, timestamptz '2026-03-02 00:00Z' "
        "+ id * interval '1 minute' as ts from people) p where ts::date = '2026-03-02'"
    )
    assert effect_of(postgres.url, "second_of_march", where="day(ts) = 2").n_control == 19 * 30


def test_text_is_ordered_and_folded_whatever_its_collation(postgres, server):
    for collation in "C", "und-x-icu":
        rows = f"""select *, (array['É', 'B', 'a', 'c'])[id / 2 % 4 + 1] collate "{collation}" s"""
        rows += " from people"
        assert effect_of(postgres.url, rows, where="s < 'b'").n_control == 500
        assert effect_of(postgres.url, rows, where="lower(s) = 'é'").n_control == 250


def test_an_infinite_time_is_missing(postgres, server):
    ends = "case when id <= 100 then timestamp '2026-03-02 10:00' else 'infinity' end"
    rows = f"select *, {ends} as ends from people"
    assert effect_of(postgres.url, rows, where="ends is null").n_control == 950


def test_a_value_too_small_to_square_is_named(postgres, server):
    rows = "select arm, case when id = 1 then 1e-200 else y end::float8 as y from people"
    with pytest.raises(lw.InputError, match="too near zero"):
        effect_of(postgres.url, rows)


def test_a_database_in_another_encoding(postgres, server):
    server.execute("create database japan encoding 'EUC_JP' locale 'C' template template0")
    rows = "select case n % 2 when 0 then 'a' else '新' end as arm, n as y "
    rows += "from generate_series(1, 40) n"
    effect = effect_of(postgres.url.removesuffix("postgres") + "japan", rows, where="arm ilike '_'")
    assert (effect.arm, effect.estimate) == ("新", pytest.approx(-1))


def test_an_aborted_transaction_and_a_missing_right_name_the_fix(postgres, server):
    import psycopg

    server.execute("create role guest")
    with psycopg.connect(postgres.url) as connection:
        connection.execute("set role guest")
        with pytest.raises(lw.InputError, match="ask for the right to SELECT"):
            effect_of(connection, "people")
        with pytest.raises(psycopg.Error):
            connection.execute("select 1 / 0")
        with pytest.raises(lw.InputError, match=r"Call rollback\(\)"):
            effect_of(connection, "people")
