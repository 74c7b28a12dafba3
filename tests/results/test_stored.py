"""Results are saved whole, open without their data, and hold none."""

import gc
import json
import pickle
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

import liftwise as lw
from liftwise.specs.ab import AbSpec
from liftwise.specs.spelling import detached
from tests.helpers import ab, users
from tests.render.readouts import MAKERS, readout

FORMAT_1 = sorted((Path(__file__).parent / "format_1").glob("*.json"))


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize("name", MAKERS)
def test_a_saved_result_opens_as_it_was(name, tmp_path):
    before = readout(name)
    before.save(path := tmp_path / "result.json")
    assert strict(path.read_text())["format"] == 1
    after = lw.load(path)
    assert after.result == before.result
    assert (str(after), after.to_dict(), after.sql) == (str(before), before.to_dict(), before.sql)
    assert pickle.loads(pickle.dumps(before)).result == before.result


def test_a_loaded_result_plots_and_reports_with_its_data_gone(tmp_path):
    users().to_csv(data := tmp_path / "users.csv", index=False)
    before = ab(data, covariates="x", model=Ridge(alpha=3))
    before.save(tmp_path / "result.json")
    before.report(tmp_path / "before.html")
    data.unlink()
    after = lw.load(tmp_path / "result.json")
    after.report(tmp_path / "after.html")
    assert (tmp_path / "after.html").read_text() == (tmp_path / "before.html").read_text()
    assert after.plot()[0].get_label() == "forest"


@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_a_result_of_format_1_opens_whole(path, tmp_path):
    stored, opened = strict(path.read_text()), lw.load(path)
    assert stored["result"]["verdict"]["reason"] in opened.to_dict()["verdict"]["reason"]
    assert stored["result"]["version"] in str(opened)
    opened.save(tmp_path / "again.json")
    assert holds(strict((tmp_path / "again.json").read_text())["result"], stored["result"])


def holds(whole, part):
    """Later releases may add keys, and may lose none."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(holds(*pair) for pair in zip(whole, part, strict=True))
    return whole == part


def test_every_kind_of_result_has_a_kept_file():
    assert len({type(lw.load(path).result) for path in FORMAT_1}) == 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"verb": "calc"', '"verb": "os"'), "is damaged"),
        (lambda text: text.replace('"n_control": 90', '"n_control": []'), "n_control"),
    ],
)
def test_a_file_that_is_no_result_is_refused(change, message, tmp_path):
    lw.calc((9, 90), (19, 90)).save(path := tmp_path / "result.json")
    path.write_text(change(path.read_text()))
    with pytest.raises(lw.InputError, match=message):
        lw.load(path)


def test_a_result_keeps_no_password():
    spec = AbSpec("users", arm="arm", metrics=["y"], db="postgresql://ana:hunter2@db/shop")
    assert b"hunter2" not in pickle.dumps(detached(spec))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_readout_is_small_and_lets_its_data_go(kind, tmp_path):
    data = kind(users(200_000))
    found, alive = ab(data, covariates="x", unit="user_id"), weakref.ref(data)
    assert len(pickle.dumps(found)) < 100_000
    del data
    gc.collect()
    assert alive() is None
    with pytest.raises(lw.InputError, match="Keep it in a variable"):
        found.export_units(tmp_path / "units.csv")


def swapped(column, first, second):
    def change(data):
        data.loc[[first, second], column] = data.loc[[second, first], column].to_numpy()

    return change


CHANGES = {
    "one value": lambda data: data.__setitem__("y", data.y + 0.01 * (data.index == 7)),
    "a covariate": lambda data: data.__setitem__("x", -data.x),
    "a row": lambda data: data.drop(index=3, inplace=True),
    "ids": lambda data: data.__setitem__("user_id", data.user_id + 1),
    "whose value is whose": swapped("y", 0, 2),
    "arms": swapped("arm", 0, 1),
    "an arm's name": lambda data: data.replace("new", "old", inplace=True),
    "a segment": swapped("group", 0, 2),
}


@pytest.mark.parametrize("what", CHANGES)
def test_data_that_have_changed_are_not_exported(what, tmp_path):
    data = users(300).assign(arm=["control", "new"] * 150, group=list("abc") * 100)
    found = ab(data, covariates="x", unit="user_id", segments="group")
    found.export_units(tmp_path / "before.csv")
    assert pd.read_csv(tmp_path / "before.csv").y.sum() == approx(data.y.sum())
    CHANGES[what](data)
    with pytest.raises(lw.InputError, match="have changed"):
        found.export_units(tmp_path / "after.csv")
    assert not (tmp_path / "after.csv").exists()


def test_a_file_in_another_order_is_exported_and_one_with_other_values_is_not(tmp_path):
    data, path = users(300), tmp_path / "users.csv"
    data.to_csv(path, index=False)
    found = ab(path, ["y", "p90=quantile(y, 0.9)"], cap=0.9)
    data[::-1].to_csv(path, index=False)
    found.export_units(tmp_path / "units.csv")
    assert np.sort(pd.read_csv(tmp_path / "units.csv").p90) == approx(np.sort(data.y))
    data.assign(y=data.y.round(1)).to_csv(path, index=False)
    with pytest.raises(lw.InputError, match="have changed"):
        found.export_units(tmp_path / "units.csv")


def test_a_dict_of_lists_is_exported(tmp_path):
    ab({"arm": ["control", "new"] * 2, "y": [1, 2, 3, 5]}).export_units(tmp_path / "units.csv")
    assert sorted(pd.read_csv(tmp_path / "units.csv").y) == [1, 2, 3, 5]
