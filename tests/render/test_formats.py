"""The terminal, Markdown, CSV and data frames."""

import csv
import io
import math
import re
import sys

import pytest
from markdown_it import MarkdownIt
from pytest import approx
from rich.cells import cell_len

import liftwise as lw
from tests.helpers import ab, two_arms, users
from tests.render.readouts import HOSTILE, MAKERS, readout


@pytest.mark.parametrize("name", MAKERS)
def test_the_terminal_readout_fits_80_columns(name):
    lines = str(readout(name)).split("\n")
    assert max(map(cell_len, lines)) <= 80
    assert all(line.isprintable() for line in lines)


def test_names_stay_text_in_the_terminal():
    text = str(readout("hostile"))
    assert [name for name in HOSTILE if name not in text] == []


def test_printing_spells_out_what_the_terminal_cannot_encode(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1251")
    monkeypatch.setattr(sys, "stdout", output)
    print(readout("hostile"), flush=True)
    text = output.buffer.getvalue().decode("cp1251")
    assert "Выручка" in text
    assert r"\u8cfc" in text
    assert max(map(len, text.splitlines())) <= 80


def test_names_stay_text_in_markdown():
    names = [
        *HOSTILE,
        "![a](b)",
        "`c`",
        "_d_",
        "&amp;",
        "# e",
        "> f",
        "1. g",
        "- h",
        "~~i~~",
        "j\\",
    ]
    data = users(100).assign(**dict.fromkeys(names, lambda frame: frame.y))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(ab(data, names).to_markdown())
    inline = [each.children for each in tokens if each.type == "inline"]
    assert {part.type for parts in inline for part in parts} == {
        "text",
        "strong_open",
        "strong_close",
    }
    texts = {"".join(part.content for part in parts) for parts in inline}
    assert texts >= {*names, *(f"{name} is the average per unit." for name in names)}


@pytest.mark.parametrize("name", MAKERS)
def test_frames_and_csv_hold_the_same_rows(name):
    found = readout(name)
    pandas, polars = found.to_pandas(), found.to_polars()
    header, *rows = csv.reader(io.StringIO(found.to_csv()))
    assert header == list(pandas.columns) == polars.columns
    assert len(rows) == len(pandas) == len(polars) >= max(len(found.effects), 1)
    assert found.verdict.reason.split()[-1] in found.to_markdown()


def test_a_row_holds_the_effect_as_numbers():
    (row,) = ab(two_arms([1, 2, 3], [2, 4, 6])).to_polars().to_dicts()
    assert (row["metric"], row["arm"], row["n_control"]) == ("y", "new", 3)
    assert (row["baseline"], row["estimate"], row["lift"]) == approx((2, 2, 1))
    assert row["se"] == approx(math.sqrt(1 / 3 + 4 / 3))


def test_rows_carry_a_failed_check_and_an_unbounded_lift():
    assert list(readout("untrustworthy").to_pandas().decision) == ["untrustworthy"]
    row = readout("hostile").to_pandas().set_index("metric").loc["$x_{"].iloc[0]
    assert math.inf in (-row.lift_low, row.lift_high)


def test_a_spreadsheet_runs_nothing_in_the_csv(tmp_path):
    readout("hostile").to_csv(tmp_path / "effects.csv")
    assert (tmp_path / "effects.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "effects.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert cells >= {*HOSTILE, "'=1+1"} - {"=1+1"}
    assert [each for each in cells if re.match(r"[=+@]|-(?![\d.e-]+$)", each)] == []


@pytest.mark.parametrize("method", ["report", "to_csv", "to_markdown", "save_plan", "export_units"])
@pytest.mark.parametrize("name", ["users.csv", "plan.toml"])
def test_no_export_overwrites_the_data_or_the_plan(tmp_path, method, name):
    users(50).to_csv(tmp_path / "users.csv")
    (tmp_path / "plan.toml").write_text('verb="ab"\ndata="users.csv"\narm="arm"\nmetrics=["y"]')
    before = (tmp_path / name).read_bytes()
    with pytest.raises(lw.InputError, match="Cannot write"):
        getattr(lw.run(tmp_path / "plan.toml"), method)(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before
