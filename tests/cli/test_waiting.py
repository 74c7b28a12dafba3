"""Progress and Ctrl-C. The stand-ins for slow work never end, so no test depends on speed."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import liftwise as lw
from liftwise import runs
from liftwise.render import progress
from liftwise.sql.engines.embedded import Embedded

SCRIPT = """
import hashlib, signal
import liftwise as lw, liftwise.verbs.calc, liftwise.render.page
from liftwise.cli import main
from liftwise.sql.engines.embedded import Embedded

signal.signal(signal.SIGINT, signal.default_int_handler)
ENDLESS = "select sum(hash(range)) from range(1000000000000)"
engine = Embedded([])
engine.scratch_file().write_text("a copy of the data")
list(engine.batches("select 1"))

def slow(*_):
    print("working", flush=True)
    {work}

liftwise.{step} = slow
{call}
"""
QUERIES = ["engine.rows(ENDLESS)", "list(engine.batches(ENDLESS))"]
DEAF_LIBRARY = "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"


def interrupted(folder, **parts):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT.format(**parts)],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            assert child.stdout.readline() == "working\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            output = child.communicate(timeout=30)
        finally:
            child.kill()
    return child.returncode, *output


@pytest.mark.parametrize("work", [*QUERIES, DEAF_LIBRARY])
def test_ctrl_c_exits_130_and_leaves_files_as_they_were(work, tmp_path):
    (tmp_path / "r.html").write_text("the last report")
    call = "main('calc 9/90 19/90 --report r.html'.split())"
    ending = interrupted(tmp_path, work=work, step="render.page.render_report", call=call)
    assert ending == (130, "", "")
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
    assert (tmp_path / "r.html").read_text() == "the last report"


@pytest.mark.parametrize("work", QUERIES)
def test_in_python_ctrl_c_stops_a_query_and_the_next_one_works(work, tmp_path):
    call = (
        "try: lw.calc((9, 90), (19, 90))\n"
        "except KeyboardInterrupt: print(Embedded([]).rows('select 7'))"
    )
    ending = interrupted(tmp_path, work=work, step="verbs.calc.analyse", call=call)
    assert ending == (0, "[(7,)]\n", "")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_slow_step_is_shown_and_then_wiped(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.showing("First"):
        runs.step("Reading \x1b[2Jusers.csv")
        for _ in range(3000):
            if "users.csv" in stream.getvalue():
                break
            time.sleep(0.01)
    assert r"Reading \x1b[2Jusers.csv... " in stream.getvalue()
    assert stream.getvalue().endswith("\x1b[2K")  # erases the line


@pytest.mark.parametrize(("kind", "patience"), [(Terminal, 600), (io.StringIO, 0)])
def test_a_quick_step_or_a_log_file_shows_nothing(kind, patience, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    monkeypatch.setattr(progress, "PATIENCE", patience)
    with progress.showing("First"):
        time.sleep(0.25)
    assert stream.getvalue() == ""


ENDLESS = "select sum(hash(range)) from range(1000000000000)"


@pytest.mark.parametrize("read", [Embedded.rows, lambda *query: list(Embedded.batches(*query))])
def test_a_run_on_any_thread_is_cancelled_alone(read):
    endless, other, begun = runs.Run(), runs.Run(), threading.Event()

    def work(run, job):
        with run:
            return job()

    def wait_for_ever():
        runs.step("Waiting")
        begun.set()
        read(Embedded([]), ENDLESS)

    with ThreadPoolExecutor(2) as pool:
        stuck = pool.submit(work, endless, wait_for_ever)
        begun.wait()
        time.sleep(0.1)
        endless.cancel()
        finished = pool.submit(work, other, lambda: lw.calc((9, 90), (18, 90)))
        with pytest.raises(runs.CancelledError):
            stuck.result()
    assert finished.result().effects[0].lift == pytest.approx(1)
    assert (endless.step, other.step) == ("Waiting", "Reading the data")


def test_a_cancelled_run_replaces_no_file(tmp_path):
    readout, path = lw.calc((9, 90), (18, 90)), tmp_path / "kept.md"
    path.write_text("before")
    with runs.Run() as run, pytest.raises(runs.CancelledError):
        run.cancel(), readout.to_markdown(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.md", "before")]
