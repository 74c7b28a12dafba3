"""A session on offered files reads those, by their given names, and nothing else."""

import pytest

from liftwise import InputError
from liftwise.io.paths import Offered
from liftwise.readout import execute
from liftwise.specs.ab import AbSpec


@pytest.fixture
def offered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stored, values in {"1": "1\n2\n3\n", "2": "4\n5\n9\n", "private.csv": "7\n8\n"}.items():
        (tmp_path / stored).write_text(f"y\n{values}")
    return Offered({"control.csv": tmp_path / "1", "new.csv": tmp_path / "2"})


def test_a_glob_stacks_the_names_that_it_matches(offered):
    readout = execute(AbSpec("*.csv", arm="file", metrics=("y",)), opened=offered)
    assert (readout.effects[0].arm, readout.effects[0].estimate) == ("new", pytest.approx(4))


@pytest.mark.parametrize("data", ["private.csv", "./private.csv", "1", "-", "p*", "{}/private.csv"])
def test_no_other_file_is_opened(offered, tmp_path, data):
    with pytest.raises(InputError, match="not among the files"):
        execute(AbSpec(data.format(tmp_path), arm="file", metrics=("y",)), opened=offered)


def test_no_database_is_opened(offered):
    with pytest.raises(InputError, match="no database"):
        execute(AbSpec("users", db="unknown://", arm="a", metrics=("y",)), opened=offered)
