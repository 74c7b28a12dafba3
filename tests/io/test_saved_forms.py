"""Folders, archives, sheets and dashboards' exports give the rows of the clean table."""

import bz2
import json
import lzma
import os
import random
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import liftwise as lw
from liftwise.learn import ridge
from liftwise.sql.engines import embedded
from tests.helpers import ab, effect
from tests.io.test_files import CLEAN, ROWS, long_file, read, usual

ORDERS = {"control": [41, 38, 45, 40, 36, 44], "new": [47, 43, 49, 42, 46, 50]}
LIFT = pytest.approx(277 / 244 - 1)
TABLE = [["arm", "y"], *([arm, y] for arm, values in ORDERS.items() for y in values)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict) and path.suffix == ".parquet":
        pq.write_table(pa.table(content), path)
    elif isinstance(content, dict):
        save(name, [list(content), *zip(*content.values(), strict=True)])
    elif isinstance(content, list):
        save(name, "".join(",".join(map(str, row)) + "\n" for row in content))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(sheets, **cells):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    for place, value in cells.items():
        book.worksheets[0][place] = value
    book.save("book.xlsx")
    return "book.xlsx"


def values(pattern):
    return sorted(y for (y,) in read(pattern, ["y"])[1])


def test_windows_1252_with_prices_is_not_cyrillic():
    rng = random.Random(1)
    for arm in ("new", "Köln", "España", "contrôle"):
        for count in (3, 40, 600):
            rows = [f"{n};{arm};{rng.randrange(2000)},50 €" for n in range(count)]
            save("prices.csv", "\n".join(["id;arm;price", *rows]).encode("cp1252"))
            assert read("prices.csv", [], ["arm", "price"])[1][0][0] == arm
            table = read("prices.csv", ["price"])[0]
            assert table.engine.presumptions[0].value == "cp1252 for prices.csv"


@pytest.mark.parametrize(("encoding", "arm"), [("cp1251", "Москва"), ("cp932", "東京")])
def test_the_only_words_may_come_late_and_often(encoding, arm):
    save("late.csv", ("arm,y\n" + "a,1\n" * 9000 + f"{arm},2\n" * 50).encode(encoding))
    assert read("late.csv", [], ["arm"])[1][-1] == (arm,)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Nîmes", "NÎMES", "5 €"]),
        ("cp1252", ["Orléans", "Köln", "ORLÉANS", "KÖLN", "€"]),
        ("cp1252", ["Málaga", "MÁLAGA", "1\xa0200\xa0€"]),
        ("cp1252", ["£5 €"]),
        ("cp1252", ["Århus", "£5"]),
        ("cp1251", ["МОСКВА", "Омск", "5 €"]),
        ("cp932", ["ABテスト", "ゲーム"]),
        ("utf-8", ["NÎMES", "£5", "ABテスト"]),
        ("utf-16", ["NÎMES", "£5"]),
    ],
)
def test_capitals_and_amounts_do_not_hide_the_encoding(encoding, words):
    save("few.csv", ",1\n".join(["arm,y\na", *words, ""]).encode(encoding))
    assert {word for (word,) in read("few.csv", [], ["arm"])[1]} == {"a", *words}


def test_drafts_and_markers_are_not_data():
    save("out/0.parquet", {"y": [1]})
    save("out/_temporary/0/1.parquet", {"y": [2]})
    save("out/_SUCCESS", "")
    assert values("out/**") == values("out/**/*.parquet") == [1]
    assert "_temporary" in read("out/**", ["y"])[0].engine.presumptions[0].evidence
    assert values("out/_temporary/*/*") == [2]


def test_a_delta_table_gives_its_live_rows_or_a_refusal():
    def commit(version, *actions):
        save(f"lake/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)))

    for y, name in enumerate(["old", "new one", "kept", "never committed"]):
        save(f"lake/{name}.parquet", {"y": [y]})
    commit(0, {"add": {"path": "old.parquet"}}, {"add": {"path": "kept.parquet"}})
    commit(1, {"add": {"path": "new%20one.parquet"}}, {"remove": {"path": "old.parquet"}})
    assert values("lake/*.parquet") == values("lake/**") == [1, 2]
    for version, action in (2, {"deletionVector": {"cardinality": 1}}), (9, {}):
        commit(version, {"add": {"path": "kept.parquet", **action}})
        with pytest.raises(lw.InputError, match=r"Delta table.*folder itself"):
            values("lake/*.parquet")


@pytest.mark.parametrize("sign", ["metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_other_lake_tables_are_refused(sign):
    save(f"lake/{sign}", "{}")
    save("lake/data/0.parquet", {"y": [1]})
    with pytest.raises(lw.InputError, match="deleted or replaced"):
        values("lake/data/*.parquet")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_partitions_are_columns_unless_the_file_has_its_own(kind):
    save(f"country=all/arm=a%20b/0.{kind}", {"Country": ["DE"], "y": [1]})
    for y, arm in (2, "c"), (3, "__HIVE_DEFAULT_PARTITION__"):
        rows = read(f"country=all/*/*.{kind}", ["y"], ["country", "arm"])[1]
        assert rows == [(1, "DE", "a b"), (2, "FR", "c")][: y - 1]
        save(f"country=all/arm={arm}/0.{kind}", {"Country": ["FR"], "y": [y]})
    assert read(f"**/*.{kind}", ["y"], ["arm"])[1] == [(1, "a b"), (2, "c"), (3, None)]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_column_that_one_file_lacks_is_refused(kind):
    save(f"a.{kind}", {"y": [1], "x": [1]})
    save(f"b.{kind}", {"y": [2], "z": [1]})
    assert values(f"*.{kind}") == [1, 2]
    with pytest.raises(lw.InputError, match=f'b.{kind} has no column "x"'):
        read(f"*.{kind}", ["x"])


def zipped(members):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "export.zip"


def test_archives():
    extras = {"__MACOSX/out/._a.csv": "x", "out/": "", "README.txt": "About"}
    assert usual(zipped({"out/a.csv": CLEAN, **extras}))[1] == ROWS
    assert effect(zipped({"a.xlsx": Path(workbook({"A": TABLE})).read_bytes()})).lift == LIFT
    for packing in (bz2, lzma):
        assert usual(save("packed", packing.compress(CLEAN.encode())))[1] == ROWS
    arms = zipped({f"{arm}.csv": "\n".join(map(str, ["y", *ys])) for arm, ys in ORDERS.items()})
    with pytest.raises(lw.InputError, match=r"2 files.*arm='file'"):
        ab(arms)
    assert effect(arms, arm="file").lift == LIFT


@pytest.mark.parametrize("name", ["{}.csv", "{}.parquet", "{}/orders.csv"])
def test_a_file_for_each_arm(name):
    for arm, orders in ORDERS.items():
        save(name.format(arm), {"y": orders})
    with pytest.raises(lw.InputError, match='The column "file"'):
        ab(name.format("*"))
    found = effect(name.format("*"), arm="file")
    assert (found.arm, found.lift) == ("new", LIFT)


def test_a_sheet_for_each_arm():
    sheets = {arm: [["y"], *zip(orders)] for arm, orders in ORDERS.items()}
    with pytest.raises(lw.InputError, match=r"2 sheets.*arm='sheet'"):
        ab(workbook(sheets))
    readout = ab(workbook({"About": [["Owner", "Team"], ["Ana", "growth"]], **sheets}), arm="sheet")
    assert (readout.effects[0].lift, readout.result.presumptions[0].option) == (LIFT, "sheet")


def test_sheets_are_not_stacked_for_a_column_that_happens_to_be_called_sheet():
    table = [["sheet", "y"], *TABLE[1:]]
    with pytest.raises(lw.InputError, match="2 sheets"):
        ab(workbook({"Data": table, "Copy": table}), arm="sheet")
    with pytest.raises(lw.InputError, match="2 sheets"):
        ab(workbook({"Data": TABLE, "Copy": TABLE}), where="arm <> 'sheet'")


@pytest.mark.parametrize("above", ["", "# ----\n# Site\n# ----\n\n"])
@pytest.mark.parametrize("total", [",,1214.51,Grand total", "Total,,1214.51"])
def test_a_total_under_the_header_is_left_out(above, total):
    table, rows = usual(save("a.csv", above + CLEAN.replace("\n", f"\n{total}\n", 1)))
    assert rows == ROWS
    assert "otal" in table.notes[0]


@pytest.mark.parametrize(
    "header", ["user,arm,revenue", "\ufeffuser,arm,revenue", "User,ARM,Revenue"]
)
def test_a_repeated_header_is_left_out(header):
    assert usual(save("a.csv", CLEAN.replace("2,", f"{header}\n2,")))[1] == ROWS
    table, rows = read(save("a.csv", long_file(f"{header}\n")), ["revenue"], ["arm"])
    assert (rows, "1 repeated header" in table.notes[0]) == ([(1, "a")] * 5000, True)


def test_joined_files_whose_columns_differ_in_order_are_refused():
    with pytest.raises(lw.InputError, match=r"Row 302 .* another order"):
        usual(save("a.csv", long_file("revenue,arm,user\n")))


@pytest.mark.parametrize("store", [lambda rows: workbook({"A": rows}), lambda r: save("a.csv", r)])
@pytest.mark.parametrize("top", [0, 3, 10, 15])
def test_calculations_beside_the_table_are_left_out(store, top):
    side = [["arm", "y"], *[["control", 40.7], ["new", 46.2]] * 7]
    left = TABLE + [["", ""]] * (top + len(side) - len(TABLE))
    rows = [[*a, "", *b] for a, b in zip(left, [["", ""]] * top + side, strict=True)]
    readout = ab(store(rows))
    assert (readout.effects[0].lift, readout.result.units) == (LIFT, {"control": 6, "new": 6})
    assert "15 rows beside the table" in " ".join(readout.result.notes)


def test_an_empty_column_within_the_table_parts_nothing():
    assert effect(workbook({"A": [[arm, "", y] for arm, y in TABLE]})).lift == LIFT


def test_a_few_notes_on_the_left_are_not_the_table():
    notes = [["Owner", "Ana"], ["Team", "growth"], ["Days", 14]] + [["", ""]] * 34
    rows = [[*note, "", *row] for note, row in zip(notes, TABLE + TABLE[1:] * 2, strict=True)]
    assert effect(workbook({"A": rows})).lift == LIFT


def dressed(rng):
    """A table of units, saved with a random choice of what people put round one."""
    rows = [[f"u{n}", rng.choice(["café", "thé"]), rng.randrange(999)] for n in range(300)]
    rows = rows[: rng.choice([6, 30, 300])]
    header, total = ["user", "arm", "revenue"], sum(row[2] for row in rows)
    lines = [header, *rows]
    for extra in header, ["", "", ""]:
        if rng.random() < 0.3:
            lines.insert(rng.randrange(2, len(lines)), extra)
    if rng.random() < 0.4:
        lines.insert(rng.choice([1, len(lines)]), ["Total", "", total])
    if rng.random() < 0.4:
        lines[:0] = [["Checkout test", "", ""], *[["", "", ""]] * rng.randrange(3)]
    if rng.random() < 0.4:
        side = [["", ""]] * rng.randrange(12) + [["arm", "mean"], *[["thé", 3]] * rng.randrange(9)]
        length = max(len(lines), len(side))
        lines += [["", "", ""]] * (length - len(lines))
        side += [["", ""]] * (length - len(side))
        lines = [[*line, "", *beside] for line, beside in zip(lines, side, strict=True)]
    if rng.random() < 0.15:
        return rows, workbook({"A": lines})
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    text = "".join(separator.join(map(str, line)) + ending for line in lines)
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return rows, zipped({"a.csv": content}) if rng.random() < 0.2 else save("a.csv", content)


@pytest.mark.parametrize("seed", range(40))
def test_any_dress_gives_the_clean_rows(seed):
    rows, path = dressed(random.Random(seed))
    assert usual(path)[1] == [(y, user, arm) for user, arm, y in sorted(rows)]


def test_a_space_in_the_last_cell_of_a_sheet_costs_no_memory():
    """In a process of its own, which would otherwise ask for 500 GB and be ended."""
    book = workbook({"A": TABLE}, XFD1048576=" ")
    command = [sys.executable, "-m", "liftwise", "ab", book, "--arm", "arm", "--metric", "y"]
    assert json.loads(subprocess.check_output([*command, "--json"]))["effects"][0]["lift"] == LIFT


@pytest.mark.parametrize(
    ("default", "ulimit", "budget"),
    [
        ("819.2 MiB", [], (512 << 20, 2)),
        ("51.2 GiB", [], (32 << 30, 64)),
        ("51.2 GiB", [4 << 30], (2 << 30, 8)),
    ],
)
def test_memory_follows_the_limit_and_not_the_cores(default, ulimit, budget, monkeypatch):
    monkeypatch.setattr(embedded, "_process_limits", lambda: ulimit)
    assert embedded.memory_budget(default, cores=64) == pytest.approx(budget)


def test_what_cannot_fit_is_refused():
    database = embedded.Embedded([])
    [(limit,)] = database.rows("select current_setting('memory_limit')")
    database.rows("set memory_limit = '200kB'")
    try:
        with pytest.raises(lw.InputError, match="needs more memory"):
            ab(save("a.csv", TABLE))
    finally:
        database.rows(f"set memory_limit = '{limit}'")
        database.close()


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_hundreds_of_sums_over_a_log_fit_in_4_gb():
    units = [[n, ["control", "new"][n % 2], "2026-03-02"] for n in range(40)]
    save("exposures.csv", [["id", "arm", "ts"], *units])
    save("events.csv", [["id", "k", "ts"], *([n % 40, n % 7, "2026-03-03"] for n in range(400))])
    script = (
        "import liftwise as lw; lw.ab('exposures.csv', events='events.csv', unit='id', arm='arm', "
        "time='ts', adjust='none', metrics=[f'm{n}=sum(k + {n})' for n in range(250)])"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
    )


def test_a_wide_regression_keeps_no_inverses():
    rng = np.random.default_rng(0)
    terms = [np.column_stack([np.ones(40), rng.normal(size=(40, 600))]) for _ in range(5)]
    targets = [rng.normal(size=(40, 1)) for _ in terms]
    wide = ridge.Ridge(terms, [np.ones(40)] * 5)
    sums = {fold: wide.sums(fold, y) for fold, y in enumerate(targets)}
    slopes = wide.fit(sums, ridge.Candidate(np.arange(1, 601), np.ones(600)))[1:, 0]
    expected = Ridge(alpha=1).fit(np.vstack(terms)[:, 1:], np.vstack(targets)[:, 0]).coef_
    assert (slopes, wide._inverses) == (pytest.approx(expected), {})
