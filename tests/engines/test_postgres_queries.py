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
