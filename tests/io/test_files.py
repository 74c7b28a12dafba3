import gzip
import io
import json
import math
import random
import subprocess
import sys
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftwise import InputError
from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind

CLEAN = "user,arm,revenue\n1,control,1234.5\n2,new,0\n3,new,-19.99\n"
ROWS = [(1234.5, "1", "control"), (0, "2", "new"), (-19.99, "3", "new")]


def read(data, values=(), labels=(), **options):
    """The table and its rows: values, then labels, in the order of the first label."""
    with Session() as session:
        source = session.open(data if isinstance(data, str) else str(data), DataSpec(**options))
        values, labels = ([source.find(each, "x") for each in names] for names in (values, labels))
        table = source.load(Selection(values, labels))
        columns = [table.values[each].sql for each in values] + list(map(table.label, labels))
        order = f"order by {len(values) + 1}" if labels else ""
        return table, table.engine.rows(f"select {', '.join(columns)} from {table.sql} t {order}")


def usual(data, **options):
    return read(data, ["revenue"], ["user", "arm"], **options)


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def column(save):
    """Reads cells as one column of a file, and gives its type and its values in order."""

    def read_column(cells, separator=",", as_label=False, **options):
        rows = [f'{n:07}{separator}"{cell}"' for n, cell in enumerate(cells)]
        path = save("\n".join([f"row{separator}x", *rows]))
        if as_label:
            table, found = read(path, [], ["row", "x"], **options)
            return table.labels["x"], [row[1] for row in found]
        table, found = read(path, ["x"], ["row"], **options)
        return table.values["x"], [row[0] for row in found]

    return read_column


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN, None),
        (CLEAN.replace("\n", "\r\n"), None),
        (CLEAN.replace("\n", "\r"), None),
        (CLEAN.replace("0\n", "0\r\n"), None),
        (CLEAN.replace(",", "\t"), None),
        (CLEAN.replace(",", "|"), None),
        (CLEAN.replace(",", ", "), None),
        (CLEAN.replace("\n", ",\n"), None),
        (CLEAN.replace("user,arm", " User ,ARM"), None),
        ("\ufeff" + CLEAN, None),
        (CLEAN + "\n\n,,\n", None),
        ("sep=;\n" + CLEAN.replace(",", ";"), None),
        (CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace(".99", ",99"), "comma"),
        ("Checkout test\n\n" + CLEAN, '"Checkout test"'),
        ("Checkout test,,\n,,\n" + CLEAN, "1 row above"),
        ("Exported,2026-01-05\nBy,growth\n" + CLEAN, "2 rows above"),
        (CLEAN + "Total,,1214.51\n", '"Total"'),
        (CLEAN + "\nGrand total,,1214.51\n\nMade by the dashboard\n", "2 rows below"),
        (CLEAN + "(3 rows)\n", "1 row below"),
        (CLEAN.replace("2,", ",,\n2,"), "1 empty row"),
        (CLEAN.encode("utf-16"), None),
        (gzip.compress(CLEAN.encode(), mtime=0), None),
    ],
)
def test_a_file_as_saved_gives_the_clean_rows(save, content, note):
    path = save(content)
    before = path.read_bytes()
    table, rows = usual(path)
    assert rows == ROWS
    assert note in " ".join(table.notes) if note else not table.notes
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("encoding", "arm"),
    [
        ("utf-8", "größere Schaltfläche"),
        ("cp1252", "größere Schaltfläche"),
        ("cp1251", "контрольная группа"),
        ("cp932", "新しいデザイン"),
    ],
)
def test_encodings(save, encoding, arm):
    path = save(CLEAN.replace("new", arm).encode(encoding))
    assert usual(path)[1][1][2] == arm
    assert usual(path, encoding=encoding)[1][1][2] == arm


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0"] * 60_000 + ["19.99"], [0] * 60_000 + [19.99]),
        (["1"] * 300 + ["1234567890123456789"], [1] * 300 + [1234567890123456789]),
        (["1.5"] * 300 + ["NaN", "-", "inf"], [1.5] * 300 + [None, None, math.inf]),
        (["0.0", "NA", "null", "-", "", "#N/A"], [0, None, None, None, None, None]),
        (["1.234,5", "7", "2.000"], [1234.5, 7, 2000]),
        (["1,234.5", "1,23,456", "2,000"], [1234.5, 123456, 2000]),
        (["3,10%", "0", "-12,5 %"], [0.031, 0, -0.125]),
        (["$1,200.50", "($3.00)", "-$4", "$-5"], [1200.5, -3, -4, -5]),
        (["1\u00a0234,5 €", "−2 €", "3,5-"], [1234.5, -2, -3.5]),
        (["12 EUR", "1'200.5"], [12, 1200.5]),
        (["1e3", "1.5E-2", "+4", ".5"], [1000, 0.015, 4, 0.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["TRUE", "false", "Yes", "no", "NA", "1"], [True, False, True, False, None, True]),
        (["NA", "DE", " FR "], ["NA", "DE", "FR"]),
        (["1"] * 300 + ["007"], ["1"] * 300 + ["007"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_values(column, cells, expected):
    assert column(cells)[1] == expected


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["", ""], Kind.FLOAT),
        (["NA"], Kind.FLOAT),
        (["1", "2"], Kind.INTEGER),
        (["1.5"], Kind.FLOAT),
    ],
)
def test_kinds(column, cells, kind):
    assert column(cells)[0].kind is kind


@pytest.mark.parametrize(("cells", "separator"), [(["1,234", "5"], ","), (["1.234", "5"], ";")])
def test_a_doubtful_decimal_mark_is_asked_for(column, cells, separator):
    with pytest.raises(InputError, match=r'"1[.,]234".*`decimal`'):
        column(cells, separator)
    found = {column(cells, separator, decimal=mark)[1][0] for mark in ("point", "comma")}
    assert found == {1.234, 1234}


def test_another_column_settles_the_decimal_mark(save):
    assert read(save("a;b\n1.234;2,5\n"), ["a", "b"])[1] == [(1234, 2.5)]


@pytest.mark.parametrize(
    ("cells", "is_mostly_numbers", "doubt"),
    [
        ([*range(500), "pending"], True, '1 of its 501 values is not, such as "pending"'),
        (["0", "1", "2", "3+"] * 5, False, '"3+"'),
        (["$5", "€6"], True, "currencies"),
        (["1.5", "2,5"], True, "decimal marks"),
        (["ios", "web"], False, "text"),
    ],
)
def test_stray_words_are_told_from_categories(column, cells, is_mostly_numbers, doubt):
    found = column(cells)[0]
    assert (found.kind, found.is_mostly_numbers) == (Kind.TEXT, is_mostly_numbers)
    assert doubt in found.doubt


def test_numbers_survive_every_way_of_writing_them(column):
    rng = random.Random(5)
    numbers = [rng.randrange(-(10**9), 10**9) / 100 for _ in range(300)]
    for group, mark in ("", "."), (",", "."), (".", ","), (" ", ","), ("", ","):
        marks = str.maketrans({",": group, ".": mark})
        assert column([f"{each:,.2f}".translate(marks) for each in numbers], ";")[1] == numbers


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31",
        "2026/1/31",
        "31.01.2026",
        "31/01/26",
        "1/31/2026",
        "31 Jan 2026",
        "31-Jan-26",
        "January 31, 2026",
        "2026-01-31 00:00:00",
    ],
)
def test_dates(column, cell):
    found, values = column([cell, "NA"])
    assert (found.kind, values) == (Kind.DATE, [date(2026, 1, 31), None])


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31T15:04:00Z",
        "2026-01-31 17:04:00+02:00",
        "2026-01-31 17:04+02",
        "1/31/2026 3:04 PM",
        "2026-01-31 10:04:00 -0500",
        "2026-01-31 15:04:00 UTC",
        "31.01.2026 15:04",
        "2026-01-31 16:04:00 Europe/Berlin",
        "2026-01-31T15:04:00.000",
    ],
)
@pytest.mark.parametrize("before", [0, 250])
def test_times_are_instants(column, cell, before):
    found, values = column(["2026-01-31 15:04:00"] * before + [cell])
    assert (found.kind, set(values)) == (Kind.TIMESTAMP, {datetime(2026, 1, 31, 15, 4)})


def test_a_doubtful_date_order_is_asked_for(column):
    with pytest.raises(InputError, match=r"01/02/2026.*`date_order`"):
        column(["01/02/2026"])
    assert column(["01/02/2026"], date_order="dmy")[1] == [date(2026, 2, 1)]
    assert column(["01/02/2026"], date_order="mdy")[1] == [date(2026, 1, 2)]
    assert column(["01/02/2026", "13/02/2026"])[1][0] == date(2026, 2, 1)
    assert "2026-02-30" in column(["2026-02-01", "2026-02-30"])[0].doubt


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["1.10", "1.1"],
        ["yes", "no", "NA"],
        ["v1.0", "v2.0"],
        ["7.0", "7.5"],
        ["1234567890123456789", "1234567890123456788"],
        ["7"] * 300 + ["007", "+7", "7.4"],
    ],
)
def test_labels_keep_their_text(column, cells):
    assert column(cells, as_label=True)[1] == cells


def test_labels_lose_padding_and_a_point_zero(column):
    assert column(["7.0", "8.0", ""], as_label=True)[1] == ["7", "8", None]
    assert column([" B", "B\u00a0", " ", "e\u0301"], as_label=True)[1] == ["B", "B", None, "é"]
    with pytest.raises(InputError, match="rounded"):
        column(["1.23457E+18"], as_label=True)


def test_names_stay_text(save):
    path = save('order,"a""b",x; drop table y\n1,2,=1+1\n')
    assert read(path, ["order", 'a"b'], ["x; drop table y"])[1] == [(1, 2, "=1+1")]


def long_file(middle):
    rows = [f"{n},a,1\n" for n in range(5000)]
    return "".join(["user,arm,revenue\n", *rows[:300], middle, *rows[300:]])


def test_the_middle_of_a_long_file_is_tidied_too(save):
    table, rows = usual(save(long_file(",,\n")))
    assert (len(rows), table.notes[0][-22:]) == (5000, "1 empty row, left out.")
    assert len(read(save(long_file("9,a,\n")), ["revenue"])[1]) == 5001


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("user,arm,revenue\n", "no rows"),
        (CLEAN + "4,ne", "Row 5 .* 2 values for 3 columns"),
        (CLEAN + '4,new,"1', "Line 5 .* quote"),
        (long_file("9,a,1,5\n"), "Row 302 .* 4 values"),
        ("user,arm,revenue,arm\n1,a,2,b\n", 'Two columns .* "arm"'),
        # The header's time is part of the test's id, on which parallel workers must agree.
        (gzip.compress(long_file("").encode(), mtime=0)[:-200], "gzip file that is cut short"),
        (CLEAN.encode("utf-16-le"), "`encoding`, such as to utf-16-le"),
        (b"PAR1" + bytes(100), "Parquet file that is cut short"),
        (b"PK\x03\x04" + bytes(100), "not a workbook"),
        ('{"user": 1, "arm": "a", "revenue": 1}\n{"user": 2, "a', "cut short"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_broken_files(save, content, message):
    with pytest.raises(InputError, match=message):
        usual(save(content))


def test_what_is_not_a_file(tmp_path):
    for data, message in [
        (tmp_path / "none.csv", "no file"),
        (tmp_path / "*.csv", "no file"),
        (tmp_path, "is a folder"),
        ("https://example.invalid/data.csv", "over a network"),
    ]:
        with pytest.raises(InputError, match=message):
            usual(data)


def test_globs_match_columns_by_name(save, tmp_path):
    save("user;arm;revenue\n1;control;1234.5\n", "a.csv")
    save("Title\nRevenue,arm,user,more\n0,new,2,x\n-19.99,new,3,y\n", "b.csv")
    assert usual(tmp_path / "*.csv")[1] == ROWS
    with pytest.raises(InputError, match=r'a\.csv has no column "more"'):
        read(tmp_path / "*.csv", ["more"])


def test_a_name_with_glob_characters_is_that_file(save):
    save("user,arm,revenue\n9,x,9\n", "a1.csv")
    assert usual(save(CLEAN, "a[1].csv"))[1] == ROWS
    assert usual(save(CLEAN, "it's a*.csv"))[1] == ROWS


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert usual("-")[1] == ROWS


def test_json_lines(save):
    records = [{"revenue": each, "user": int(user), "arm": arm} for each, user, arm in ROWS]
    assert usual(save("\n".join(map(json.dumps, records)), "a.jsonl"))[1] == ROWS
    assert usual(save(json.dumps(records, indent=1), "a.json"))[1] == ROWS
    late = save('{"a": 1}\n' * 30_000 + '{"a": 0.5, "b/c": 1234567890123456789}', "b.jsonl")
    assert (0.5, 1234567890123456789) in read(late, ["a", "b/c"])[1]


def test_json_numbers_keep_their_point_whatever_the_text_has(save):
    path = save('// exported\n{"number": 1.234, "text": "1,234"}', "a.jsonl")
    assert read(path, ["number", "text"], decimal="comma")[1] == [(1.234, 1.234)]
    with pytest.raises(InputError, match="`decimal`"):
        read(path, ["text"])


@pytest.mark.parametrize("above", ["", "Owner,growth\n\n"])
def test_the_header_of_a_table_of_words(save, above):
    path = save(above + "arm,bought\na,yes\n\na,no\nb,yes\n")
    assert len(read(path, ["bought"], ["arm"])[1]) == 3


def test_many_files(save, tmp_path):
    for number in range(1100):
        save(f"x\n{number}\n", f"{number}.csv")
    assert sorted(read(tmp_path / "*.csv", ["x"])[1]) == [(each,) for each in range(1100)]


def test_parquet(tmp_path):
    for arm, users, revenue in ("control", [1], [1234.5]), ("new", [2, 3], ["0", "-19.99"]):
        (tmp_path / f"arm={arm}").mkdir()
        pq.write_table(pa.table({"user": users, "revenue": revenue}), tmp_path / f"arm={arm}/0.pq")
    assert usual(tmp_path / "**/*.pq")[1] == ROWS
    pq.write_table(pa.table({"x": [math.nan]}), tmp_path / "nan.parquet")
    assert read(tmp_path / "nan.parquet", ["x"])[1] == [(None,)]


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = [[int(user), arm, each, date(2026, 1, 2), 1.125] for each, user, arm in ROWS]
    for row in ["Checkout test"], [], ["user", "arm", "revenue", "day", "x"], *rows, ["Total"]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    assert usual(path)[1] == ROWS
    assert read(path, ["day", "x"], decimal="comma")[1][0] == (date(2026, 1, 2), 1.125)
    book.create_sheet("Notes", 0).append(["About this test"])
    book.save(path)
    table, found = usual(path)
    assert found == ROWS
    assert 'is "Sheet"' in table.engine.presumptions[0].value
    book["Notes"].append(["Owner", "growth"])
    book.save(path)
    with pytest.raises(InputError, match=r"2 sheets.*`sheet`"):
        usual(path)
    assert usual(path, sheet="sheet")[1] == ROWS
    with pytest.raises(InputError, match='Did you mean "Notes"'):
        usual(path, sheet="Note")


def test_exports_as_analysts_saved_them(reference_data):
    folder = reference_data / "exports"
    _table, rows = read(folder / "campaign_*.csv", ["Date", "# of Purchase"], ["Campaign Name"])
    assert len(rows) == 60
    assert (date(2019, 8, 1), 618, "Control Campaign") in rows
    assert len(read(folder / "AB_Test_Results.xlsx", ["revenue"], ["user_id"])[1]) == 10_000


def test_a_clean_file_loads_no_heavy_library(save):
    script = (
        "import sys; from liftwise.io.session import Session, DataSpec\n"
        "from liftwise.sql.source import Selection\n"
        "Session().open(sys.argv[1], DataSpec()).load(Selection(['revenue'], ['user', 'arm']))\n"
        "print({'chardet', 'pandas', 'sklearn', 'sqlglot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, save(CLEAN)]).strip() == b"set()"
