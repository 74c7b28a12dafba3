"""No input is overwritten, no protection is lost, and no copy of the data is left behind."""

import os
import resource
import shlex
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import liftwise as lw
from liftwise.cli import main
from tests.helpers import ab, users

AB = "--arm arm --metric y"
CALC = "calc 900/18000 972/18000"
LIFTWISE = f"{shlex.quote(sys.executable)} -m liftwise"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("data", "temporary"):
        Path(folder).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    users(200).to_csv("data/users.csv", index=False)
    before = Path("data/users.csv").read_bytes()
    yield before
    assert (tmp_path / "data/users.csv").read_bytes() == before


def invoke(command, **options):
    return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False, **options)


def shell(command, **options):
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("data/**/*.csv", "data/users.csv"),
        ("**/*.csv", "data/users.csv"),
        ("data/**", "data/users.csv"),
        ("data/**/*.csv", "data/later.csv"),
        ("~/data/users.csv", "data/users.csv"),
        ("~/d*/u?ers.csv", "~/data/../data/users.csv"),
        ("links/*.csv", "data/users.csv"),
        ("data/users.csv", "links/soft.csv"),
        ("data/users.csv", "links/hard"),
    ],
)
def test_an_input_is_refused_as_an_output_under_any_name(read, written):
    Path("links").mkdir()
    Path("links/soft.csv").symlink_to("../data/users.csv")
    Path("links/hard").hardlink_to("data/users.csv")
    done = invoke(f"ab '{read}' {AB} --csv '{written}' --overwrite")
    assert (done.exit_code, "among the input files" in done.stderr) == (2, True)


def test_a_file_that_the_glob_does_not_match_is_written():
    assert invoke(f"ab 'data/**/*.csv' {AB} --markdown data/r.md --csv ~/r.csv").exit_code == 0
    assert Path("r.csv").exists()


def test_the_file_behind_standard_input_is_an_input(data):
    redirected = shell(f"{LIFTWISE} ab - {AB} --csv data/users.csv < data/users.csv")
    piped = invoke(f"ab - {AB} --csv data/users.csv", input=data)
    assert "among the input files" in redirected.stderr
    assert "among the input files" in piped.stderr


def test_an_input_stays_one_after_a_change_of_folder():
    readout = ab("data/users.csv")
    os.chdir("data")
    with pytest.raises(lw.InputError, match="among the input files"):
        readout.to_csv("users.csv", overwrite=True)


def test_units_are_exported_from_standard_input(data):
    assert invoke(f"ab - {AB} --export-units units.csv", input=data).exit_code == 0
    assert len(Path("units.csv").read_text().splitlines()) == 201


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o400])
def test_a_replaced_file_keeps_its_mode_and_a_read_only_one_needs_leave(mode):
    (path := Path("r.md")).write_text("old")
    path.chmod(mode)
    done = invoke(f"{CALC} --markdown r.md")
    if not mode & 0o200:
        assert "read-only. To replace it, add --overwrite." in done.stderr
        with pytest.raises(lw.InputError, match="overwrite=True"):
            lw.calc((9, 90), (19, 90)).save(path)
        assert path.read_text() == "old"
        invoke(f"{CALC} --markdown r.md --overwrite")
    assert (path.read_text() != "old", stat.S_IMODE(path.stat().st_mode)) == (True, mode)


def test_an_agreed_plan_is_replaced_only_with_leave():
    invoke(f"ab data/users.csv {AB} --save-plan plan.toml")
    agreed = "# Agreed on Monday\n" + (path := Path("plan.toml")).read_text()
    path.write_text(agreed)
    assert invoke(f"ab data/users.csv {AB} --save-plan plan.toml").exit_code == 0
    for slip in ("--confidence 0.9 --save-plan", "--save"):
        assert "--overwrite" in invoke(f"ab data/users.csv {AB} {slip} plan.toml").stderr
    assert path.read_text() == agreed
    ab("data/users.csv", confidence=0.9).save_plan(path, overwrite=True)
    assert "confidence = 0.9" in path.read_text()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_leaves_no_copy_of_the_data(ending, data):
    command = [*shlex.split(LIFTWISE), "ab", "-", *AB.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write(data)
        child.stdin.flush()
        while child.poll() is None and not any(Path("temporary").glob("*/*")):
            time.sleep(0.01)
        child.send_signal(ending)
        assert (child.wait(30), child.stderr.read()) == (128 + ending, b"")
    assert not list(Path("temporary").iterdir())


def test_ctrl_c_while_the_command_loads_is_quiet():
    Path("click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = shell(
        f"exec {LIFTWISE} {CALC}", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        (f"{CALC} > /dev/full", 1, "Cannot print the output: No space left on device"),
        (f"{CALC} >&-", 1, "Cannot print the output: standard output is closed"),
        (f"ab - {AB} <&-", 2, "Standard input is closed, so - names no data"),
    ],
)
def test_a_stream_that_cannot_be_used_is_named(command, status, cause):
    done = shell(f"{LIFTWISE} {command}")
    assert (done.returncode, done.stderr) == (status, f"Error: {cause}.\n")


def test_a_temporary_folder_without_room_is_named(data):
    Path("titled.csv").write_bytes(b"A title\n" + data)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    done = shell(
        f"{LIFTWISE} ab titled.csv {AB}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1])),
    )
    assert (done.returncode, "set TMPDIR" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "content",
    [
        "id,arm,y\n1,a,2\n2,b,3\nhunter2@example.org,a,3,4\n",
        "db.internal:5432:shop:ana:hunter2\nother:5432:shop:bo:hunter2\n",
        "TOKEN=hunter2\nKEY=hunter2\n",
        "hunter2,a,12\nbo,b,13\ncy,b,14\n",
    ],
)
def test_an_error_quotes_no_row(content):
    Path("private").write_text(content)
    for given in ("private", content):
        with pytest.raises(lw.InputError) as caught:
            ab(given)
        assert "hunter2" not in str(caught.value)


def test_a_file_that_is_no_result_is_not_quoted():
    Path("private").write_bytes(b"hunter2 \xe9")
    with pytest.raises(lw.InputError, match="not a result") as caught:
        lw.load("private")
    assert "hunter2" not in str(caught.value)
