"""Several analyses in one session share its work, and keep their own records."""

import pandas as pd
from pytest import approx

from liftwise.io.session import Session
from liftwise.readout import completed
from liftwise.specs.ab import AbSpec
from liftwise.verbs.ab import analyse
from tests.helpers import ab


def saved(path, values, encoding="utf-8"):
    arms = ["control", "café"] * (len(values) // 2)
    pd.DataFrame({"arm": arms, "y": values}).to_csv(path, index=False, encoding=encoding)
    return str(path)


def in_turn(session, path):
    session.begin_analysis()
    return completed(analyse(AbSpec(path, arm="arm", metrics="y"), session), session, "python")


def test_each_analysis_has_the_records_that_it_would_have_alone(tmp_path):
    first = saved(tmp_path / "a.csv", range(40), "cp1252")
    second = saved(tmp_path / "b.csv", range(20))
    with Session() as session:
        for path in (first, second, first):
            shared, alone = in_turn(session, path), ab(path).result
            assert (shared.ledger, shared.presumptions) == (alone.ledger, alone.presumptions)
            assert shared.effects[0].estimate == approx(1)
    assert "encoding" in [guess.option for guess in shared.presumptions]


def test_a_file_is_parsed_once_and_dropped_when_it_is_no_longer_used(tmp_path):
    paths = [saved(tmp_path / f"{number}.csv", range(20)) for number in range(5)]
    with Session() as session:
        results = [in_turn(session, path) for path in (paths[0], *paths)]
        assert not any("read_csv" in query for query in results[1].queries)
        engine = session.open(paths[0], results[0].spec).engine
        assert engine.rows("select count(*) from duckdb_tables()") == [(2,)]
