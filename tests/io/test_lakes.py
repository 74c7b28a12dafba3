"""Delta tables and Arrow datasets."""

import base64
import json
import string
import struct
import sys

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import liftwise as lw

ROWS = pa.table(
    {
        "user": np.arange(400),
        "arm": ["control", "new 1"] * 200,
        "y": np.arange(400.0) % 7,
        "is_bot": np.arange(400) % 5 == 0,
    }
)
PEOPLE = ROWS.filter(~ds.field("is_bot"))


def counts_and_effect(data):
    (effect,) = lw.ab(data, arm="arm", unit="user", metrics="y").effects
    return effect.n_control, effect.n_treated, pytest.approx(effect.estimate)


def by_hand(rows):
    y, is_new = rows["y"].to_numpy(), rows["user"].to_numpy() % 2 == 1
    return sum(~is_new), sum(is_new), y[is_new].mean() - y[~is_new].mean()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lakes") / "our users"
    deltalake.write_deltalake(folder, ROWS, partition_by="arm")
    deltalake.DeltaTable(folder).delete("is_bot")
    return folder


def test_a_delta_table_is_read_at_its_version(lake):
    assert counts_and_effect(lake) == by_hand(PEOPLE)
    assert counts_and_effect(deltalake.DeltaTable(lake, version=0)) == by_hand(ROWS)
    assert counts_and_effect(deltalake.DeltaTable(lake).to_pyarrow_dataset()) == by_hand(PEOPLE)


def test_a_dataset_of_replaced_files_is_refused(lake):
    with pytest.raises(lw.InputError, match="deleted or replaced"):
        counts_and_effect(ds.dataset(lake, partitioning="hive"))


def test_a_dataset_keeps_its_partitions_and_filter(tmp_path):
    ds.write_dataset(
        ROWS, tmp_path, format="parquet", partitioning=["arm"], partitioning_flavor="hive"
    )
    dataset = ds.dataset(tmp_path, partitioning="hive")
    assert counts_and_effect(dataset.filter(~ds.field("is_bot"))) == by_hand(PEOPLE)
    assert lw.ab(dataset, arm="arm", metrics="y").effects[0].n_control == 200


def test_a_delta_table_that_lost_a_file_or_its_log(tmp_path):
    deltalake.write_deltalake(tmp_path, ROWS)
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(lw.InputError, match="not in its folder"):
        counts_and_effect(tmp_path)
    next(tmp_path.glob("_delta_log/*.json")).write_text("{")
    with pytest.raises(lw.InputError, match="Cannot read"):
        counts_and_effect(tmp_path)


def test_the_extra_is_named(lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(lw.InputError, match=r"\.\[delta\]"):
        counts_and_effect(lake)


def test_rows_that_a_deletion_vector_marks_are_gone(tmp_path):
    """The vector is written out by hand, as the Delta protocol lays it out."""
    deltalake.write_deltalake(tmp_path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    [first] = tmp_path.glob("_delta_log/*.json")
    [add] = [
        line["add"] for line in map(json.loads, first.read_text().splitlines()) if "add" in line
    ]
    bots = np.flatnonzero(ROWS["is_bot"]).astype("<u2")
    bitmap = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(bots) - 1, 16)
    bitmap += bots.tobytes()
    letters = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"  # Z85
    inline = "".join(
        letters[code - 33] for code in base64.a85encode(bitmap).replace(b"z", b"!" * 5)
    )
    vector = {"storageType": "i", "pathOrInlineDv": inline}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(bots)}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}]
    actions += [{"add": add | {"deletionVector": vector}}]
    first.with_stem(f"{1:020}").write_text("\n".join(map(json.dumps, actions)))
    assert counts_and_effect(tmp_path) == by_hand(PEOPLE)
