"""Arrays give the engine's answers, or leave the request to it."""

import random

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import liftwise as lw
from liftwise.io.session import Session
from liftwise.runs import CancelledError, Run
from liftwise.specs.base import DataSpec
from liftwise.sql import arrays, executor
from liftwise.sql.requests import Aggregates, Rows
from liftwise.sql.source import Selection

ROWS = 300


def with_nulls(rng, values, share=0.15):
    return pa.array(values, mask=rng.random(len(values)) < share)


def columns(seed=0):
    rng = np.random.default_rng(seed)
    words = with_nulls(rng, rng.choice(["a", "b", "it's"], ROWS))
    amounts = with_nulls(rng, np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS)))
    return {
        "g": rng.integers(-1, 3, ROWS),
        "x": pa.chunked_array([amounts[:7], amounts[7:130], amounts[130:]]),
        "y": rng.integers(4, size=ROWS).astype("float32"),
        "n": with_nulls(rng, rng.integers(-3, 4, ROWS).astype("int16")),
        "b": with_nulls(rng, rng.random(ROWS) < 0.4),
        "w": words,
        "d": words.dictionary_encode(),
    }


@pytest.fixture
def load():
    with Session() as session:

        def loaded(data):
            table = session.open(data, DataSpec()).load(Selection(list(data)))
            return table.select({name: table.values[name].sql for name in data})

        yield loaded


def by_engine(request):
    rows = np.array([[cell or 0 for cell in row] for row in executor.fetch(request)], float)
    return rows[np.lexsort(rows.T[: len(request.by)][::-1])] if request.by else rows


def number(pick, depth):
    if not depth:
        doubles = ["x", "cast(y as double)", "cast(n as double)", "cast('-1.5' as double)", "2"]
        return pick([*doubles, "cast(cast(b as integer) as double)"])
    a, b, test = number(pick, depth - 1), number(pick, depth - 1), condition(pick, depth - 1)
    forms = [f"({a} {sign} {b})" for sign in "+-*"]
    forms += [f"{name}({a}, {b})" for name in ("coalesce", "least", "greatest", "nullif")]
    forms += [f"abs({a})", f"floor({a})", f"(-{a})", f"({a} / nullif({b}, 0))"]
    forms += [f"{a} - {b} * {a} - 1", f"cast(({test}) as integer)"]
    forms += [f"case when {test} then {a} end", f"case when {test} then {a} else {b} end"]
    return pick([*forms, f"case n when 1 then 5 when 2 then 7 else {a} end"])


def condition(pick, depth):
    if not depth:
        return pick(["b", "w = 'a'", "d <> 'b'", "w = 'it''s'", "d is null", "n >= 1", "true"])
    a, b = number(pick, depth - 1), number(pick, depth - 1)
    p, q = condition(pick, depth - 1), condition(pick, depth - 1)
    forms = [f"{a} {sign} {b}" for sign in ("=", "<>", "<", "<=", ">", ">=")]
    forms += [f"{a} is null", f"{a} is not null", f"not ({p})", f"not {p} and {q}"]
    return pick([*forms, f"{p} and {q}", f"{p} or {q} and {p}", f"not ({p} or {q})"])


@pytest.mark.parametrize("block_rows", [64, 1000])
def test_generated_requests_get_the_answers_of_the_engine(load, monkeypatch, block_rows):
    monkeypatch.setattr(arrays, "_BLOCK_ROWS", block_rows)
    table, pick = load(columns()), random.Random(block_rows).choice
    keys = [[], ["g"], ["g", "case w when 'a' then 1 when 'b' then 4 else 0 end"]]
    for _ in range(15):
        rows = table.where(pick(["true", f"y = 0 or ({condition(pick, 2)})"]))
        values = [
            f"{pick(['sum', 'count', 'min', 'max'])}({number(pick, pick([1, 2]))})"
            for _ in range(8)
        ]
        values = list(dict.fromkeys([*values, "count(*)", "sum(x * m)", "sum(m * m * x)"]))
        request = Aggregates(rows, values, pick(keys), {"m": f"cast({number(pick, 2)} as double)"})
        answered, answer = arrays.aggregate(request)
        assert answered.values == values
        assert answer == approx(by_engine(request), rel=1e-9, abs=1e-9), request.sql


def test_the_first_rows_are_those_that_meet_the_condition(load):
    table = load({"x": [1.0, None, 3.0, 4.0, 5.0], "n": [1, 1, 0, 1, 1]})
    rows = arrays.first_rows(Rows(table.where("n = 1").first(3), ["x", "n + 1"]))
    np.testing.assert_array_equal(rows, [[1, 2], [np.nan, 2], [4, 2]])


@pytest.mark.parametrize(
    ("data", "value", "by"),
    [
        ({"x": [np.inf, 1.0]}, "sum(x - x)", []),
        ({"x": [np.inf, -np.inf]}, "sum(x)", []),
        ({"x": [np.inf, 1.0]}, "max(x)", []),
        ({"x": [1e200, 1.0]}, "sum(x * x)", []),
        ({"x": [1.0, 0.0]}, "sum(1 / x)", []),
        ({"x": [2**53, 2**53 + 1]}, "count(*)", ["x"]),
        ({"x": [0.5, 1.5]}, "sum(cast(x as integer))", []),
        ({"x": [0.5, 1.0]}, "count(*)", ["x"]),
        ({"x": [None, 1.0]}, "count(*)", ["x"]),
        ({"x": [0, 10**6]}, "count(*)", ["x"]),
        ({"x": [1, 2]}, "count(distinct x)", []),
        ({"x": [1, 2]}, "sum(x) filter (where x > 1)", []),
        ({"x": [1, 2]}, "sum(case when x not in (1) then 1 end)", []),
        ({"x": ["a", "b"]}, "sum(case when x < 'b' then 1 end)", []),
    ],
)
def test_what_arrays_could_get_wrong_is_left_to_the_engine(load, data, value, by):
    assert arrays.aggregate(Aggregates(load(data), [value], by)) is None


def test_rows_of_other_shapes_are_not_counted_as_the_stored_ones(load):
    table = load({"x": [1, 2, 2, 4]})
    shaped = [table.first(3), table.select({"n": "count(*)"}), table.select({"x": "x"}, by=["x"])]
    requests = [Aggregates(rows, ["count(*)"]) for rows in shaped]
    requests.append(Aggregates(table.first(2).where("x > 1"), ["sum(x)"]))
    assert [answer.item() for answer in executor.fetch_together(requests)] == [3, 1, 3, 2]


def test_the_engine_answers_the_rest_of_a_request(load):
    table = load({"g": [1, 0, 1], "x": [1.0, 4.0, 9.0]})
    (answer,) = executor.fetch_together([Aggregates(table, ["sum(sqrt(x))", "sum(x)"], ["g"])])
    assert answer.tolist() == [[0, 2, 4], [1, 4, 10]]


def test_a_cancelled_run_stops_between_blocks(load, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_ROWS", 10)
    request = Aggregates(load(columns()), ["sum(x)"])
    with Run() as run, pytest.raises(CancelledError):  # noqa: PT012
        run.cancel()
        arrays.aggregate(request)


def test_a_readout_is_the_same_without_arrays(monkeypatch):
    data = columns(1) | {"arm": ["control", "new"] * (ROWS // 2)}
    options = {"arm": "arm", "covariates": "n", "where": "g <> 2 or not b", "cap": "95%"}
    options["metrics"] = ["x", "b", "high=x > 0.5", "ratio=sum(x) / sum(y)"]
    answers = []
    monkeypatch.setattr(arrays, "_totals", spying(arrays._totals, answers))
    quick = lw.ab(data, **options)
    assert answers
    monkeypatch.setattr(arrays, "aggregate", lambda request: None)
    monkeypatch.setattr(arrays, "first_rows", lambda request: None)
    plain = lw.ab(data, **options)
    assert str(quick) == str(plain)
    for ours, theirs in zip(quick.effects, plain.effects, strict=True):
        assert (ours.estimate, *ours.ci) == approx((theirs.estimate, *theirs.ci), rel=1e-10)


def spying(function, answers):
    def spy(*arguments):
        answers.append(function(*arguments))
        return answers[-1]

    return spy


@pytest.mark.parametrize("scale", [1, 10**12])
def test_ids_are_called_unique_only_if_they_are(load, monkeypatch, scale):
    monkeypatch.setattr("liftwise.sql.arrays.distinct._FIRST_ROWS", 2)

    def is_unique(*chunks):
        ids = pa.chunked_array([[n and n * scale for n in chunk] for chunk in chunks], pa.int64())
        return arrays.is_unique(load({"id": ids}), "id")

    assert is_unique([-1, 2, 3], [4, 5])
    assert is_unique([3, -1, 2], [], [5, 4])
    assert not is_unique([1, 2, 3], [3, 4])
    assert not is_unique([3, 1, 2], [5, 1])
    assert not is_unique([1, 2, None])


def test_rows_are_counted_as_the_engine_counts_them(load):
    table = load({"g": [-2, 7, 7, -2, 7], "x": [1.0, 1.0, 2.0, 1.0, 2.0]})

    def request(key):
        by = [key, "case when x > 1 then 1 else 0 end"]
        return Aggregates(table, [f"cast({key} as varchar)", "count(*)"], by)

    counts = [(-2, 0, "-2", 2), (7, 0, "7", 1), (7, 1, "7", 2)]
    assert arrays.count(request("g")) == sorted(table.engine.rows(request("g").sql)) == counts
    assert arrays.count(request("x")) is None


@pytest.mark.parametrize("rows", [1, 5, 6, 20, 21, 99])
@pytest.mark.parametrize("groups", [1, 3, 40])
def test_each_row_is_counted_once_however_the_blocks_fall(load, monkeypatch, rows, groups):
    monkeypatch.setattr(arrays, "_BLOCK_ROWS", 10)
    keys = 2 * (np.arange(rows) % groups) - 5
    _, answer = arrays.aggregate(Aggregates(load({"g": keys}), ["count(*)"], ["g", "1"]))
    assert answer.tolist() == [[key, 1, np.sum(keys == key)] for key in np.unique(keys)]


def test_an_id_named_as_the_arm_of_a_long_table_is_refused():
    with pytest.raises(lw.InputError, match="Is it an id"):
        lw.ab({"id": np.arange(150_000), "y": np.ones(150_000)}, arm="id", control=0, metrics="y")
